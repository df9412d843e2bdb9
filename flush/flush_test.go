package flush

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/segment"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

const interval = time.Second

// These are sizes of appends. In a rig, two large ones can be in flight at once.
const small, large = 1000, 10_000

type noSink struct{}

func (noSink) Apply([]byte, int64) bool { return false }
func (noSink) Stage(int64)              {}
func (noSink) Publish(int64)            {}

// A rig is a pipeline with 128 KiB of buffer, on a simulated device and clock.
type rig struct {
	*Pipeline
	t      *testing.T
	mode   Mode
	device *simdisk.Device
}

func eachMode(t *testing.T, test func(*testing.T, *rig)) {
	for _, mode := range Modes {
		t.Run(string(mode), func(t *testing.T) { withRig(t, Config{Mode: mode, Interval: interval}, test) })
	}
}

func withRig(t *testing.T, config Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		device := simdisk.New(1)
		log, err := segment.Open(device.Boot().Disk(), "/", segment.MinSize, true)
		must(t, err)
		p, err := Start(log, segment.Tail{}, config, noSink{})
		must(t, err)
		defer func() { _, _ = p.Drain(), p.Close() }()
		for range 8 {
			must(t, log.Allocator.Preallocate())
		}
		test(t, &rig{p, t, config.Mode, device})
	})
}

func (r *rig) append(ctx context.Context, class Class) (end int64, err error) {
	reservation, err := r.Reserve(ctx, small, class, anyOrder)
	if err != nil {
		return 0, err
	}
	return r.fill(reservation), nil
}

func anyOrder(int64) error { return nil }

func (r *rig) fill(reservation Reservation) (end int64) {
	r.log.Secrets().Seal(reservation.Bytes, reservation.Offset, 2, 0)
	reservation.Done()
	return reservation.End()
}

func (r *rig) mustAppend() int64 {
	end, err := r.append(r.t.Context(), Message)
	must(r.t, err)
	return end
}

// onLog runs hook in each call that writes or syncs the log.
func (r *rig) onLog(hook func(op string) error) {
	r.device.SetFaults(simdisk.Faults{Hook: func(c simdisk.Call) error {
		if strings.Contains(c.Path, segment.DirName) && (c.Op == "write" || c.Op == "sync") {
			return hook(c.Op)
		}
		return nil
	}})
}

func TestEachModeAcknowledgesAtItsOwnStage(t *testing.T) {
	eachMode(t, func(t *testing.T, r *rig) {
		r.onLog(func(string) error { time.Sleep(time.Millisecond); return nil })
		began, end := time.Now(), r.mustAppend()
		must(t, r.Await(t.Context(), end))
		type stage struct {
			waited  time.Duration
			durable bool
		}
		want := map[Mode]stage{Sync: {time.Millisecond, true}, Each: {time.Millisecond, true}, Async: {time.Millisecond, false}, Memory: {0, false}}[r.mode]
		if got := (stage{time.Since(began), r.Committer.Durable() >= end}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		time.Sleep(interval + 2*time.Millisecond)
		if r.Committer.Durable() < end {
			t.Error("it is not durable after one interval")
		}
		time.Sleep(10 * interval)
		if r.Counters().Batches != 2 {
			t.Errorf("an idle log must get one empty batch and no more: %+v", r.Counters())
		}
		if peak := r.Counters().PeakUnsyncedBytes; (peak == 0) != want.durable || peak > end {
			t.Errorf("%d bytes were acknowledged and unsynced at the peak", peak)
		}
	})
}

func TestAFullCacheIsSyncedBeforeTheIntervalEnds(t *testing.T) {
	withRig(t, Config{Mode: Async, Interval: interval}, func(t *testing.T, r *rig) {
		const rounds = 2
		for range (rounds + 1) * syncBytes / segment.MinSize {
			must(t, r.log.Allocator.Preallocate())
		}
		for end := int64(0); end < rounds*syncBytes+syncBytes/2; {
			end = r.mustAppend()
			synctest.Wait()
		}
		if c := r.Counters(); c.Syncs != rounds || c.PeakUnsyncedBytes > syncBytes+segment.MinSize {
			t.Errorf("got %+v", c)
		}
	})
}

func TestCommitWaitGathersFromTheFirstAppend(t *testing.T) {
	const wait = 10 * time.Millisecond
	withRig(t, Config{Mode: Sync, CommitWait: wait}, func(t *testing.T, r *rig) {
		began := time.Now()
		r.mustAppend()
		time.Sleep(wait / 2)
		must(t, r.Await(t.Context(), r.mustAppend()))
		if time.Since(began) != wait || r.Counters().Syncs != 1 {
			t.Errorf("two appends took %v and %+v", time.Since(began), r.Counters())
		}
		end := r.mustAppend()
		must(t, r.Drain())
		if time.Since(began) != wait || r.Committer.Durable() < end {
			t.Error("a stop must write the open batch at once")
		}
	})
}

func TestAStalledDiskAppliesBackpressureAndThenSharesWrites(t *testing.T) {
	eachMode(t, func(t *testing.T, r *rig) {
		resume := make(chan struct{})
		r.onLog(func(string) error { <-resume; return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		accepted := 0
		_, err := r.append(ctx, Message)
		for ; err == nil; accepted++ {
			_, err = r.append(ctx, Message)
		}
		if !errors.Is(err, context.DeadlineExceeded) || accepted < 100 || accepted > 131 {
			t.Errorf("the buffer took %d appends, and then: %v", accepted, err)
		}
		close(resume)
		must(t, r.Sync(t.Context(), r.mustAppend()))
		if (r.Counters().Batches > 10) != (r.mode == Each) {
			t.Errorf("%d appends took %+v", accepted, r.Counters())
		}
	})
}

func TestNothingIsAcknowledgedAfterAFailure(t *testing.T) {
	eachMode(t, func(t *testing.T, r *rig) {
		safe := r.mustAppend()
		must(t, r.Sync(t.Context(), safe))
		var failed atomic.Bool
		r.onLog(func(op string) error {
			if (op == "sync" || r.mode.Durable()) && !failed.Swap(true) { // only once
				return syscall.EIO
			}
			return nil
		})
		doomed := r.mustAppend()
		time.Sleep(3 * interval)
		_, rejected := r.append(t.Context(), Emergency)
		for _, err := range []error{r.Await(t.Context(), doomed), r.Sync(t.Context(), doomed), rejected, r.Drain()} {
			if !errors.Is(err, ErrFailed) || !errors.Is(err, syscall.EIO) {
				t.Errorf("got %v", err)
			}
		}
		if r.Acknowledged(doomed) || r.Await(t.Context(), safe) != nil {
			t.Error("exactly what was durable before the failure must stay acknowledged")
		}
	})
}

func TestAFullDiskLeavesEmergencySpaceForEachClass(t *testing.T) {
	eachMode(t, func(t *testing.T, r *rig) {
		r.device.SetFaults(simdisk.Faults{Full: true})
		if err := r.log.Allocator.Preallocate(); !errors.Is(err, segment.ErrFull) {
			t.Fatalf("got %v", err)
		}
		for _, class := range []Class{Message, Control, Emergency} {
			accepted := 0
			_, err := r.append(t.Context(), class)
			for ; err == nil; accepted++ {
				_, err = r.append(t.Context(), class)
			}
			if accepted < 4 || !errors.Is(err, segment.ErrFull) {
				t.Errorf("class %d took %d appends, and then: %v", class, accepted, err)
			}
		}
		r.device.SetFaults(simdisk.Faults{})
		must(t, r.log.Allocator.Preallocate())
		must(t, r.Sync(t.Context(), r.mustAppend()))
	})
}
