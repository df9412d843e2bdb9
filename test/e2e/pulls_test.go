package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func TestAPullThatWaitsForTheDiskHoldsUpNoOtherRequest(t *testing.T) {
	f, device := simulated(t)
	f.send("", "cold")
	f.restart()
	reading, resumed := make(chan struct{}), make(chan struct{})
	began, resume := sync.OnceFunc(func() { close(reading) }), sync.OnceFunc(func() { close(resumed) })
	defer resume()
	device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
		if c.Op == "read" && strings.Contains(c.Path, "commitlog") {
			began()
			<-resumed
		}
		return nil
	}})
	cold := make(chan client.Pulled)
	go func() { cold <- f.pull(queue.PullRequest(0, 1, "*", 0)) }()
	<-reading
	f.send("", "warm")
	f.pulls(queue.PullRequest(1, 1, "*", 0), "0 next 2 of 2: warm")
	resume()
	if got := bodies((<-cold).Records); got != "cold" {
		t.Errorf("the cold pull got %q", got)
	}
}

func TestAResponseThatIsNotReadHoldsUpNoSend(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.SlowTimeout, f.config.StuckTimeout = time.Hour, time.Hour })
	f.send("", noise(4<<20))
	pull, other := queue.PullRequest(0, 1, "*", 0), client.Queue{Topic: queue.Topic, ID: 1}
	stuck := f.stuckAfter(pull, pull, pull, pull, other.SendRequest(nil, []byte("stored")))
	defer func() { _ = stuck.Close() }()
	f.await(other, 1)
}

// The small responses fill several writes, and each large one is written by itself.
func TestOneCommitAnswersAllTheParkedPullsOfAConnection(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*fixture){"plain": func(*fixture) {}, "TLS": withMutualTLS(harness.NewCertificates(t))} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Options{}, change)
			const pulls = 100
			small, large := noise(1000), noise(100_000)
			socket, err := f.id.Dial(t.Context(), f.at.Broker.String())
			must(t, err)
			defer func() { _ = socket.Close() }()
			var frames []byte
			want := map[int32]string{}
			for i := range int32(pulls) {
				r := queue.PullRequest(0, 1, "*", time.Minute)
				want[i] = small
				if i%25 == 0 {
					r, want[i] = with(r, "subscription", "large"), large
				}
				r.Opaque = i
				frames = r.Encode(frames)
			}
			frames = queue.SendRequest(nil, []byte(small)).Encode(frames)
			_, err = socket.Write(queue.SendRequest(properties("TAGS=large"), []byte(large)).Encode(frames))
			must(t, err)
			for reader := wire.NewReader(socket); len(want) > 0; {
				var response wire.Command
				must(t, reader.Read(&response))
				if response.Field("msgId") != nil {
					continue
				}
				records, err := record.ParseAll(response.Body)
				if err != nil || len(records) != 1 || bodies(records) != want[response.Opaque] {
					t.Fatalf("pull %d got code %d with %d records, %v", response.Opaque, response.Code, len(records), err)
				}
				delete(want, response.Opaque)
			}
		})
	}
}
