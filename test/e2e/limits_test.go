package e2e

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestEachLimitRejectsByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) {
		c := &f.config
		c.MaxConnections, c.MaxFrameSize, c.MaxParkedPulls, c.MaxTopics, c.MaxGroups = 2, 64<<10, 1, 2, 1
	})
	f.rejects(queue.SendRequest(nil, make([]byte, 1<<20)), wire.IllegalMessage, "--max-frame-size")

	parked := f.park(clustering, pushPull(0, 0)) // which also makes the group, and its retry topic
	f.shows(`uringmq_parked_pulls{.*} 1`)
	f.do(clustering)
	f.rejects(pushPull(0, 0), wire.Busy, "--max-parked-pulls")
	f.rejects(with(pushPull(0, 0), "consumerGroup", "h"), wire.NoGroup, "--max-groups")
	f.rejects(with(queue.SendRequest(nil, []byte("b")), "b", "u"), wire.NoPermission, "--max-topics")

	third := &fixture{t: t, Conn: f.dial(f.at.Broker)}
	third.rejects(queue.SendRequest(nil, []byte("b")), wire.Busy, "--max-connections")
	f.send("", "first")
	if !strings.HasSuffix(parked(), "first") {
		t.Error("the rejections disturbed the other connections")
	}
	for _, cause := range []string{"frame_size", "parked_pulls", "groups", "topics", "connections"} {
		f.shows(`uringmq_refusals_total{.*cause="` + cause + `"} 1`)
	}
}

func TestOnlyASilentConnectionIsIdle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	f.config.IdleTimeout = 500 * time.Millisecond
	f.restart()
	silent := f.socket()
	if pulled := f.pull(queue.PullRequest(0, 1, "*", 3*f.config.IdleTimeout)); pulled.Code != wire.NothingNew {
		t.Errorf("the parked pull got %+v", pulled)
	}
	if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the silent connection got %v", err)
	}
}

// Together these clients ask for many times the memory that there is.
func TestStuckClientsGiveWayToOthers(t *testing.T) {
	t.Parallel()
	// The healthy client must neither count as slow nor give up on memory when the host stalls.
	f := newFixture(t, store.Options{}, withLeastMemory, func(f *fixture) { f.config.MemoryTimeout = time.Minute })
	large := strings.Repeat("x", 4<<20)
	f.send("", large)
	var pulls []byte
	for range 200 {
		pulls = queue.PullRequest(0, 1, "*", 0).Encode(pulls)
	}
	unfinished := queue.SendRequest(nil, []byte(large)).Encode(nil)[:3<<20]
	for _, frames := range [][]byte{pulls, pulls, unfinished, unfinished} {
		socket := f.socket()
		go func() { _, _ = socket.Write(frames) }() // until the broker closes it
	}
	small := client.Queue{Topic: "t", ID: 1}
	harness.Eventually(t, "a stuck sender is closed", func() bool {
		sent := f.sendWith(small, "small", "")
		if got := bodies(f.pull(small.PullRequest(sent.Offset, 1, "*", 0)).Records); got != "small" {
			t.Fatalf("got %q", got)
		}
		if bodies(f.pull(queue.PullRequest(0, 1, "*", 0)).Records) != large {
			t.Fatal("the large message has changed")
		}
		return f.log.has("too slow in sending a frame")
	})
	if sent := f.send("", large); bodies(f.pull(queue.PullRequest(sent.Offset, 1, "*", 0)).Records) != large {
		t.Error("the large message has changed")
	}
}

func TestAClientThatWouldMisreadAnErrorGetsNone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.MaxConnections = 1 })
	for header, wantsResponse := range map[string]bool{
		`"code":14,"language":"JAVA","version":409`: false,
		`"code":36,"language":"GO","version":317`:   false,
		`"code":14,"language":"JAVA","version":479`: true,
	} {
		text, socket := "{"+header+"}", f.socket()
		frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(text))), uint32(len(text)))
		_, err := socket.Write(append(frame, text...))
		must(t, err)
		response, err := io.ReadAll(socket)
		if err != nil || len(response) > 0 != wantsResponse {
			t.Errorf("%s: got %q, %v", header, response, err)
		}
	}
}

func TestANameServerAloneHasLimits(t *testing.T) {
	t.Parallel()
	limits, logger := node.Defaults().Limits, slog.New(slog.DiscardHandler)
	limits.Memory = 1 << 20
	if err := node.CheckNamesrv("127.0.0.1:0", node.Security{}, limits, logger); err == nil || !strings.Contains(err.Error(), "--memory") {
		t.Errorf("too little memory gave %v", err)
	}
	limits.Memory, limits.MaxConnections = leastMemory, 1
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ready, done := make(chan netip.AddrPort, 1), make(chan error, 1)
	go func() {
		defer close(ready)
		done <- node.RunNamesrv(ctx, "127.0.0.1:0", node.Security{}, limits, logger, func(at netip.AddrPort) { ready <- at })
	}()
	f, at := &fixture{t: t}, <-ready
	first, second := f.on(at), f.on(at)
	second.rejects(request(wire.GetClusterInfo, ""), wire.Busy, "--max-connections")
	first.do(request(wire.GetClusterInfo, ""))
	first.Close()
	second.Close()
	stop()
	must(t, <-done)
}
