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

type place struct {
	queue  int
	offset int64
}

// A witness remembers what a broker has promised, across its restarts.
type witness struct {
	t  *testing.T
	mu sync.Mutex
	// acked and seen map places to the labels of their messages.
	acked, seen map[place]string
	rounds      int
	// deaf ignores what a broker says, from a moment when it should no longer exist.
	deaf bool
}

func newWitness(t *testing.T) *witness {
	return &witness{t: t, acked: map[place]string{}, seen: map[place]string{}}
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

func (w *witness) note(list map[place]string, at place, label string) (size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deaf {
		return -1
	}
	list[at] = label
	return len(list)
}

// load sends, and tails one queue, until the broker fails. After more messages
// have been acknowledged it calls strike, which must bring that about.
func (w *witness) load(broker *child.Process, more int, strike func()) {
	w.rounds++
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	conns := []*client.Conn{dial(w.t, broker.Broker), dial(w.t, broker.Broker)}
	must(w.t, conns[0].CreateTopic(ctx, "t", loadQueues))
	goal, struck := len(w.acked)+more, false
	var senders, consumer sync.WaitGroup
	for sender := range loadSenders {
		senders.Go(func() {
			for n := range 100 * more {
				label, queue := fmt.Sprintf("%d-%d-%d", w.rounds, sender, n), (sender+n)%loadQueues
				sent, err := conns[sender%2].Send(ctx, client.Queue{Topic: "t", ID: queue}, nil, bodyOf(label))
				if err != nil {
					return
				}
				if w.note(w.acked, place{queue, sent.Offset}, label) == goal {
					struck = true
					strike()
				}
			}
		})
	}
	if w.rounds%2 == 0 { // a consumer brings syncs forward, so not always
		consumer.Go(func() { w.read(ctx, conns[0], 0, w.seen, true) })
	}
	senders.Wait()
	cancel()
	if consumer.Wait(); !struck {
		w.t.Fatalf("the broker failed by itself:\n%s", broker.Log())
	}
}

func (w *witness) read(ctx context.Context, conn *client.Conn, queue int, into map[place]string, follow bool) {
	for from := int64(0); ; {
		request := client.Queue{Topic: "t", ID: queue}.PullRequest(from, 1000, "*", 0)
		if follow {
			request = client.Queue{Topic: "t", ID: queue}.PullRequest(from, 1000, "*", time.Second)
		}
		pulled, err := conn.Pull(ctx, request)
		for _, r := range pulled.Records {
			w.note(into, place{queue, r.QueueOffset()}, labelOf(r))
		}
		if from = pulled.Next; err != nil || !follow && pulled.Code == wire.NothingNew {
			return
		}
	}
}

// check finds all that was seen at its offset, and all that was acknowledged unless it may be lost.
func (w *witness) check(broker *child.Process, mayLoseAcked bool) {
	conn, stored := dial(w.t, broker.Broker), map[place]string{}
	defer conn.Close()
	for queue := range loadQueues {
		w.read(w.t.Context(), conn, queue, stored, false)
	}
	for at, label := range w.acked {
		if stored[at] != label && !mayLoseAcked {
			w.t.Fatalf("the acknowledged message %s is not at %+v, which has %q:\n%s", label, at, stored[at], broker.Log())
		}
	}
	for at, label := range w.seen {
		if stored[at] != label {
			w.t.Fatalf("a consumer saw %s at %+v, which now has %q:\n%s", label, at, stored[at], broker.Log())
		}
	}
	for at, label := range stored {
		if _, before := stored[place{at.queue, at.offset - 1}]; label == "garbage" || !before && at.offset > 0 {
			w.t.Fatalf("there is garbage or a gap at %+v", at)
		}
	}
	w.acked, w.seen = maps.Clone(stored), stored
}

func TestKillUnderLoad(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		for _, mode := range []string{"sync", "async", "memory"} {
			t.Run(mode, func(t *testing.T) {
				dir, w := t.TempDir(), newWitness(t)
				serve := func() *child.Process {
					return start(t, serveCommandOn(dir, "--io", string(backend), "--flush", mode, "--segment-size", "1MiB", "--compress", []string{"off", "s2"}[w.rounds/2]))
				}
				broker := serve()
				for round := range 3 {
					w.load(broker, 2000+round*337, broker.Kill)
					broker = serve()
					w.check(broker, mode == "memory")
				}
				if first, _, _ := strings.Cut(broker.Log(), "\n"); !strings.Contains(first, "backend="+string(backend)) {
					t.Errorf("the first line does not name the backend: %s", first)
				}
			})
		}
	})
}

func TestSIGTERMUnderLoadAnswersAllThatItStores(t *testing.T) {
	dir, w := t.TempDir(), newWitness(t)
	broker := start(t, serveCommandOn(dir, "--flush", "memory"))
	var stopErr error
	w.load(broker, 2000, func() { stopErr = broker.Stop() })
	must(t, stopErr)
	acked := len(w.acked)
	if w.check(start(t, serveCommandOn(dir)), false); len(w.acked) != acked {
		t.Errorf("%d messages were stored, but %d acknowledged", len(w.acked), acked)
	}
}
