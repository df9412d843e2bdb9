package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func (f *fixture) httpSocket(says string) net.Conn {
	socket := f.socketTo(f.at.HTTP)
	_, err := io.WriteString(socket, says)
	must(f.t, err)
	return socket
}

func TestProbesDisplaceIdleHTTPClients(t *testing.T) {
	t.Parallel()
	for name, says := range map[string]string{
		"silent":       "",
		"in a header":  "GET /healthz HTTP/1.1\r\nHost:",
		"in a body":    "GET /healthz HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n",
		"after a page": "GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Options{})
			for range 300 {
				f.httpSocket(says)
			}
			if got := f.health() + f.get("/readyz"); got != "200 ok\n200 ok\n" {
				t.Errorf("got %q", got)
			}
			f.shows(`uringmq_refusals_total{.*cause="connections"} \d{3}`) // so they were not waited out
		})
	}
}

func TestScrapersThatDoNotReadKeepNoOtherOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for i := range 10 {
		topic := fmt.Sprint(strings.Repeat("t", 100), i)
		must(t, f.CreateTopic(t.Context(), topic, 1))
		f.sendWith(client.Queue{Topic: topic}, "b", "")
		for group := range 200 {
			f.do(with(commit(fmt.Sprint(strings.Repeat("g", 200), group), 0), "topic", topic))
		}
	}
	for range 6 {
		status := make([]byte, len("HTTP/1.1 200"))
		_, err := io.ReadFull(f.httpSocket("GET /metrics HTTP/1.1\r\nHost: h\r\n\r\n"), status)
		must(t, err)
		if string(status) != "HTTP/1.1 200" {
			t.Fatalf("got %s", status)
		}
	}
	if page := f.get("/metrics"); !strings.HasPrefix(page, "200 ") || len(page) < 4<<20 {
		t.Errorf("got %d bytes: %.100s", len(page), page)
	}
}

func TestAHandshakeHasALimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withMutualTLS(harness.NewCertificates(t)))
	// Three full records of a ClientHello that announces 65,535 bytes.
	hello := bytes.Repeat(append([]byte{0x16, 3, 1, 0x40, 0, 1, 0, 0xff, 0xff}, make([]byte, 16<<10-4)...), 3)
	_, _ = f.socket().Write(hello) // it may be closed before the end
	harness.Eventually(t, "it is rejected", func() bool { return f.log.has("the TLS handshake has failed") })
	if !f.log.has("32768 bytes, which is the limit") {
		t.Error("the error names no limit")
	}
}

func TestTLSBuffersCountTowardTheConnectionLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withLeastMemory, withMutualTLS(harness.NewCertificates(t)))
	for range 350 {
		f.socket()
	}
	harness.Eventually(t, "a connection is rejected", func() bool { return f.log.has("341 connections are open") })
}

func TestAHandshakeHasATimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, withMutualTLS(harness.NewCertificates(t)))
	f.config.HandshakeTimeout = 250 * time.Millisecond // only now, since the fixture's own first handshake must succeed
	f.restart()
	if _, err := f.socket().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a silent client got %v", err)
	}
}
