//go:build !race

package e2e

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// allocationsPer is what the whole process allocates for each request. Each round sends the frames of depth requests,
// and awaits their responses. The client allocates nothing.
func (f *fixture) allocationsPer(depth, rounds int, framesOf func(round int) []byte) float64 {
	socket, all := f.socket(), make([][]byte, rounds/5+rounds)
	for round := range all {
		all[round] = framesOf(round)
	}
	responses := bufio.NewReaderSize(socket, 64<<10)
	run := func(rounds [][]byte) {
		for _, frames := range rounds {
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
	run(all[:rounds/5]) // This grows the buffers.
	// Background work only adds to the count, and more so on a busy host, so the lowest of five parts is the truest.
	lowest := math.Inf(1)
	for part := range slices.Chunk(all[rounds/5:], rounds/5) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(part)
		runtime.ReadMemStats(&after)
		lowest = min(lowest, float64(after.Mallocs-before.Mallocs)/float64(depth*len(part)))
	}
	return lowest
}

func TestSendsAndPullsAllocateNothing(t *testing.T) {
	f := newFixture(t, store.Options{})
	send := queue.SendRequest(properties("TAGS=a UNIQ_KEY=k WAIT=true"), []byte("body"))
	repeating := func(r client.Request, depth int) func(int) []byte {
		frames := bytes.Repeat(r.Encode(nil), depth)
		return func(int) []byte { return frames }
	}
	tail := client.Queue{Topic: queue.Topic, ID: 1}
	for _, c := range []struct {
		name          string
		depth, rounds int
		framesOf      func(round int) []byte
	}{
		{"pipelined send", 256, 50, repeating(send, 256)},
		{"lone send", 1, 200, repeating(send, 1)},
		{"pull", 1, 1000, repeating(queue.PullRequest(0, 32, "*", 0), 1)},
		{"pull by tags", 1, 1000, repeating(queue.PullRequest(0, 32, "a || b", 0), 1)},
		{"pull that commits", 1, 1000, repeating(with(queue.PullRequest(0, 32, "*", time.Minute), "consumerGroup", "g", "sysFlag", "7"), 1)},
		{"parked pull or its send", 2, 200, func(round int) []byte {
			return tail.SendRequest(nil, []byte("body")).Encode(tail.PullRequest(int64(round), 32, "*", time.Minute).Encode(nil))
		}},
	} {
		// The fraction leaves room for the node's background work.
		if got := f.allocationsPer(c.depth, c.rounds, c.framesOf); got > 0.45 {
			t.Errorf("a %s takes %.2f allocations", c.name, got)
		}
	}
}
