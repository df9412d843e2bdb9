package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	loadQueues  = 4
	loadSenders = 64
)

type position struct {
	queue  int
	offset int64
}

// An oracle remembers what a broker has promised, across its restarts.
type oracle struct {
	t  *testing.T
	mu sync.Mutex
	// acked and seen map positions to the labels of their messages.
	acked, seen map[position]string
	rounds      int
	// ignoring drops a broker's responses, from the moment of a simulated power cut.
	ignoring bool
}

func newOracle(t *testing.T) *oracle {
	return &oracle{t: t, acked: map[position]string{}, seen: map[position]string{}}
}

func bodyOf(label string) []byte {
	return bytes.Repeat([]byte(label+" "), 20+len(label)*int(label[len(label)-1]%4)*3)
}

func labelOf(r record.Record) string {
	label, _, _ := strings.Cut(string(r.Body()), " ")
	if label == "" || !bytes.Equal(r.Body(), bodyOf(label)) {
		return "garbage"
	}
	return label
}

func (o *oracle) note(list map[position]string, at position, label string) (size int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ignoring {
		return -1
	}
	list[at] = label
	return len(list)
}

// load sends, and tails one queue, until the broker fails. After more messages
// have been acknowledged it calls crash, which must bring that about.
func (o *oracle) load(broker *child.Process, more int, crash func()) {
	o.rounds++
	ctx, cancel := context.WithCancel(o.t.Context())
	defer cancel()
	conns := []*client.Conn{dial(o.t, broker.Broker), dial(o.t, broker.Broker)}
	must(o.t, conns[0].CreateTopic(ctx, "t", loadQueues))
	goal, crashed := len(o.acked)+more, false
	var senders, consumer sync.WaitGroup
	for sender := range loadSenders {
		senders.Go(func() {
			for n := range 100 * more {
				label, queue := fmt.Sprintf("%d-%d-%d", o.rounds, sender, n), (sender+n)%loadQueues
				sent, err := conns[sender%2].Send(ctx, client.Queue{Topic: "t", ID: queue}, nil, bodyOf(label))
				if err != nil {
					return
				}
				if o.note(o.acked, position{queue, sent.Offset}, label) == goal {
					crashed = true
					crash()
				}
			}
		})
	}
	if o.rounds%2 == 0 { // a consumer brings syncs forward, so not always
		consumer.Go(func() { o.read(ctx, conns[0], 0, o.seen, true) })
	}
	senders.Wait()
	cancel()
	consumer.Wait()
	if !crashed {
		o.t.Fatalf("the broker failed by itself:\n%s", broker.Log())
	}
}

func (o *oracle) read(ctx context.Context, conn *client.Conn, queue int, into map[position]string, follow bool) {
	for from := int64(0); ; {
		request := client.Queue{Topic: "t", ID: queue}.PullRequest(from, 1000, "*", 0)
		if follow {
			request = client.Queue{Topic: "t", ID: queue}.PullRequest(from, 1000, "*", time.Second)
		}
		pulled, err := conn.Pull(ctx, request)
		for _, r := range pulled.Records {
			o.note(into, position{queue, r.QueueOffset()}, labelOf(r))
		}
		from = pulled.Next
		if err != nil || !follow && pulled.Code == wire.NothingNew {
			return
		}
	}
}

// check finds all that was seen at its offset, and all that was acknowledged unless it may be lost.
func (o *oracle) check(broker *child.Process, mayLoseAcked bool) {
	conn, stored := dial(o.t, broker.Broker), map[position]string{}
	defer conn.Close()
	for queue := range loadQueues {
		o.read(o.t.Context(), conn, queue, stored, false)
	}
	for at, label := range o.acked {
		if stored[at] != label && !mayLoseAcked {
			o.t.Fatalf("the acknowledged message %s is not at %+v, which has %q:\n%s", label, at, stored[at], broker.Log())
		}
	}
	for at, label := range o.seen {
		if stored[at] != label {
			o.t.Fatalf("a consumer saw %s at %+v, which now has %q:\n%s", label, at, stored[at], broker.Log())
		}
	}
	for at, label := range stored {
		if _, before := stored[position{at.queue, at.offset - 1}]; label == "garbage" || !before && at.offset > 0 {
			o.t.Fatalf("there is garbage or a gap at %+v", at)
		}
	}
	o.acked, o.seen = maps.Clone(stored), stored
}

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		for _, mode := range []string{"sync", "async", "memory"} {
			t.Run(mode, func(t *testing.T) {
				t.Parallel()
				dir, o := t.TempDir(), newOracle(t)
				serve := func() *child.Process {
					return start(t, serveCommandOn(dir, "--io", string(backend), "--flush", mode, "--segment-size", "1MiB", "--compress", []string{"off", "s2"}[o.rounds/2]))
				}
				broker := serve()
				for round := range 3 {
					o.load(broker, 2000+round*337, broker.Kill)
					broker = serve()
					o.check(broker, mode == "memory")
				}
				if first, _, _ := strings.Cut(broker.Log(), "\n"); !strings.Contains(first, "backend="+string(backend)) {
					t.Errorf("the first line does not name the backend: %s", first)
				}
			})
		}
	})
}

func TestSIGTERMUnderLoadAnswersAllThatItStores(t *testing.T) {
	t.Parallel()
	dir, o := t.TempDir(), newOracle(t)
	broker := start(t, serveCommandOn(dir, "--flush", "memory"))
	var stopErr error
	o.load(broker, 2000, func() { stopErr = broker.Stop() })
	must(t, stopErr)
	acked := len(o.acked)
	o.check(start(t, serveCommandOn(dir)), false)
	if len(o.acked) != acked {
		t.Errorf("%d messages were stored, but %d acknowledged", len(o.acked), acked)
	}
}
