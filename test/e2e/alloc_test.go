//go:build !race

package e2e

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"runtime"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// allocationsPer is what the whole process allocates for each request, with depth of them in flight. The client allocates nothing.
func (f *fixture) allocationsPer(r client.Request, depth, rounds int) float64 {
	socket, frames := f.socket(), bytes.Repeat(r.Encode(nil), depth)
	responses := bufio.NewReaderSize(socket, 64<<10)
	run := func(rounds int) {
		for range rounds {
			_, err := socket.Write(frames)
			must(f.t, err)
			for range depth {
				length, err := responses.Peek(4)
				must(f.t, err)
				frame, err := responses.Peek(4 + int(binary.BigEndian.Uint32(length)))
				if err != nil || !bytes.Contains(frame, []byte(`"code":0,`)) {
					f.t.Fatalf("got %q, %v", frame, err)
				}
				_, _ = responses.Discard(len(frame)) // It is all in the buffer.
			}
		}
	}
	run(rounds / 5) // This grows the buffers.
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run(rounds)
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(depth*rounds)
}

func TestSendsAndPullsKeepToTheirAllocations(t *testing.T) {
	f := newFixture(t, store.Options{})
	send := queue.SendRequest(properties("TAGS=a UNIQ_KEY=k WAIT=true"), []byte("body"))
	for _, c := range []struct {
		name          string
		request       client.Request
		depth, rounds int
		most          float64
	}{
		// The fractions leave room for the node's background work.
		{"pipelined send", send, 256, 50, 0.5},
		{"lone send", send, 1, 200, 0.5},
		{"pull", queue.PullRequest(0, 32, "*", 0), 1, 1000, 6.5},
		{"pull that commits", with(queue.PullRequest(0, 32, "*", time.Minute), "consumerGroup", "g", "sysFlag", "7"), 1, 1000, 5.5},
	} {
		if got := f.allocationsPer(c.request, c.depth, c.rounds); got > c.most {
			t.Errorf("a %s takes %.2f allocations, more than %v", c.name, got, c.most)
		}
	}
}
