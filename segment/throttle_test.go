package segment

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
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

func TestReadsBesideTheWriterTakeHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := &throttle{created: time.Now()}
		threeReads := func() time.Duration {
			began := time.Now()
			for range 3 {
				must(t, th.read(coldReadSize, func() error { time.Sleep(time.Millisecond); return nil }))
			}
			return time.Since(began)
		}
		alone := threeReads()
		th.noteWrite()
		if beside := threeReads(); alone != 3*time.Millisecond || beside != 5*time.Millisecond {
			t.Errorf("three reads took %v alone, and %v beside the writer", alone, beside)
		}
	})
}
