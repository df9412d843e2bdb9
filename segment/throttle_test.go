package segment

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

func TestTheThrottleChargesReadsOfAnySize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate = 1_000_000
		th := &throttle{created: time.Now()}
		th.setRate(rate)
		read := func(size int) { must(t, th.read(size, func() error { return nil })) }
		wantDebt := func(want time.Duration) {
			t.Helper()
			if got := th.debt().Round(time.Microsecond); got != want {
				t.Fatalf("the debt is %v, want %v", got, want)
			}
		}
		time.Sleep(time.Hour) // only coldReadBurst of this is saved up
		read(3 * rate)
		wantDebt(3*time.Second - coldReadBurst)
		var lease Lease
		if err := th.admit(&lease); !errors.Is(err, ErrColdLimit) {
			t.Fatalf("a read beyond the timeout got %v", err)
		}
		time.Sleep(time.Second)
		must(t, th.admit(&lease))
		wantDebt(0)
		read(5 * rate)
		must(t, th.admit(&lease)) // a lease is held up only once
		wantDebt(5 * time.Second)
		if allocations := testing.AllocsPerRun(10, func() { read(rate) }); allocations != 0 {
			t.Errorf("a read made %v allocations", allocations)
		}
	})
}

// A device serves one request at a time, unless it is parallel. Reads and commits follow each other without a break.
func TestReadsTakeAsMuchOfTheTimeAsCommitsCanBear(t *testing.T) {
	const commitTime, span = 200 * time.Microsecond, 2 * time.Second
	for name, c := range map[string]struct {
		readTime    time.Duration
		parallel    bool
		least, most float64
	}{
		"commits do not notice": {time.Millisecond, true, 0.85, 0.95},
		"commits wait a little": {600 * time.Microsecond, false, 0.25, 0.6},
		"commits wait long":     {10 * time.Millisecond, false, 0.2, 0.3},
	} {
		synctest.Test(t, func(t *testing.T) {
			th := &throttle{created: time.Now()}
			var device wait.SlowLock
			occupy := func(d time.Duration) {
				if !c.parallel {
					device.Lock()
					defer device.Unlock()
				}
				time.Sleep(d)
			}
			var writer sync.WaitGroup
			defer writer.Wait()
			th.noteWrite()
			writer.Go(func() {
				for began := th.now(); began < span; began = th.now() {
					th.noteWrite()
					occupy(commitTime)
					th.noteCommit(th.now() - began)
				}
			})
			var busy time.Duration
			for ; th.now() < span; busy += c.readTime {
				must(t, th.read(coldReadSize, func() error { occupy(c.readTime); return nil }))
			}
			if share := float64(busy) / float64(span); share < c.least || share > c.most {
				t.Errorf("where %s, reads had %.2f of the time, want %v to %v", name, share, c.least, c.most)
			}
		})
	}
}

func TestReadsPauseOnlyBesideTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := &throttle{created: time.Now()}
		threeReads := func() time.Duration {
			began := time.Now()
			for range 3 {
				must(t, th.read(coldReadSize, func() error { time.Sleep(time.Millisecond); return nil }))
			}
			return time.Since(began)
		}
		time.Sleep(time.Second)
		alone := threeReads()
		th.noteWrite()
		// No commit has been timed, so each read owes its own time. The idle time before them pays for one.
		if beside := threeReads(); alone != 3*time.Millisecond || beside != 4*time.Millisecond {
			t.Errorf("three reads took %v alone, and %v beside the writer", alone, beside)
		}
	})
}
