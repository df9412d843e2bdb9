package e2e

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	must  = harness.Must
	queue = client.Queue{Topic: "t", ID: 0}
)

// A fixture is a node in this process, with topic t of 4 queues, and a connection to its broker.
type fixture struct {
	*client.Conn
	t      *testing.T
	config node.Config
	at     node.Addresses
	stop   func() error
	// id is who the test is at the node, and log what the node has logged.
	id  *identity.Identity
	log *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBuffer) has(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), words)
}

func newFixture(t *testing.T, options store.Options, changes ...func(*fixture)) *fixture {
	if options.SegmentSize == 0 {
		options.SegmentSize = 16 << 20
	}
	f := &fixture{t: t, log: new(logBuffer), config: node.OnFreePorts("/", options)}
	f.config.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), f.log), nil))
	if options.Disk == nil {
		f.config.Dir = t.TempDir()
	}
	for _, change := range changes {
		change(f)
	}
	t.Cleanup(func() { _ = f.stop() }) // The tests that care have called it.
	f.start()
	must(t, f.CreateTopic(t.Context(), queue.Topic, 4))
	return f
}

func (f *fixture) start() {
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan node.Addresses, 1), make(chan struct{})
	f.config.Ready = func(at node.Addresses) { ready <- at }
	var result error
	go func() {
		defer close(done)
		result = node.Run(ctx, f.config)
	}()
	f.stop = func() error {
		cancel()
		<-done
		return result
	}
	select {
	case f.at = <-ready:
	case <-done:
		f.t.Fatal(result)
	}
	f.Conn = f.dial(f.at.Broker)
}

func (f *fixture) restart() {
	f.Close()
	must(f.t, f.stop())
	f.start()
}

func (f *fixture) dial(address fmt.Stringer) *client.Conn {
	var conn *client.Conn
	var err error
	harness.Eventually(f.t, "the handshake succeeds, as it does on a new slave once that has caught up", func() bool {
		conn, err = client.DialAs(f.t.Context(), f.id, address.String())
		return !errors.Is(err, identity.ErrHandshake)
	})
	must(f.t, err)
	f.t.Cleanup(conn.Close)
	return conn
}

// socket is a bare connection to the broker.
func (f *fixture) socket() *net.TCPConn {
	socket, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(f.at.Broker))
	must(f.t, err)
	f.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (f *fixture) send(tag, body string) client.Sent {
	f.t.Helper()
	sent, err := f.Send(f.t.Context(), queue, record.AppendLabels(nil, tag, nil), []byte(body))
	must(f.t, err)
	return sent
}

func (f *fixture) do(request client.Request) *wire.Command {
	f.t.Helper()
	response, err := f.Do(f.t.Context(), request)
	must(f.t, err)
	return response
}

func (f *fixture) pull(request client.Request) client.Pulled {
	f.t.Helper()
	pulled, err := f.Pull(f.t.Context(), request)
	must(f.t, err)
	return pulled
}

func (f *fixture) offset(request client.Request) int64 {
	f.t.Helper()
	offset, err := f.Offset(f.t.Context(), request)
	must(f.t, err)
	return offset
}

// rejects checks that a request gets an error code, with a remark that has the given words.
func (f *fixture) rejects(request client.Request, code int, words string) {
	f.t.Helper()
	response, err := f.RoundTrip(f.t.Context(), request)
	must(f.t, err)
	if response.Code != code || !strings.Contains(string(response.Remark), words) {
		f.t.Errorf("request %d: got %d %q; want %d with %q", request.Code, response.Code, response.Remark, code, words)
	}
}

func (f *fixture) health() string { return f.get("/healthz") }

// get returns the status and the body of a page.
func (f *fixture) get(path string) string {
	httpClient := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := httpClient.Get("http://" + f.at.HTTP.String() + path)
	must(f.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(f.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// with returns a copy of a request in which pairs of name and value are set.
func with(r client.Request, pairs ...string) client.Request {
	fields := client.Fields{}
	maps.Copy(fields, r.Fields)
	for i := 0; i < len(pairs); i += 2 {
		fields[pairs[i]] = pairs[i+1]
	}
	r.Fields = fields
	return r
}

func request(code int, body string, pairs ...string) client.Request {
	return with(client.Request{Header: wire.Header{Code: code}, Body: []byte(body)}, pairs...)
}

func batchRequest(body []byte) client.Request {
	r := with(queue.SendRequest(nil, body), "m", "true")
	r.Code = wire.SendBatch
	return r
}

func batchEntry(flag uint32, body, properties string) []byte {
	be := binary.BigEndian
	b := be.AppendUint64(be.AppendUint32(nil, uint32(22+len(body)+len(properties))), 0)
	b = append(be.AppendUint32(be.AppendUint32(b, flag), uint32(len(body))), body...)
	return append(be.AppendUint16(b, uint16(len(properties))), properties...)
}

func bodies(records []record.Record) string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Body()))
	}
	return strings.Join(all, " ")
}
