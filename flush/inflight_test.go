package flush

import (
	"errors"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/uringmq/uringmq/segment"
)

// twoInFlight has the workers begin two writes. Each ends with what its channel gets, or when that is closed.
func (r *rig) twoInFlight() (ends [2]int64, outcomes [2]chan error) {
	for i := range ends {
		outcome := make(chan error)
		r.onLog(func(string) error { return <-outcome })
		reservation, err := r.Reserve(r.t.Context(), large, Message, anyOrder)
		must(r.t, err)
		ends[i], outcomes[i] = r.fill(reservation), outcome
		synctest.Wait()
	}
	r.onLog(func(string) error { return nil })
	if r.device.Counts().Overlapped != 1 {
		r.t.Error("the second write did not begin beside the first")
	}
	return ends, outcomes
}

// afterHeavyLoad runs a test in a new segment, once Async has turned to direct writes.
func afterHeavyLoad(t *testing.T, mode Mode, test func(*testing.T, *rig)) {
	withRig(t, Config{Mode: mode, Interval: interval}, func(t *testing.T, r *rig) {
		for range 6 {
			reservation, err := r.Reserve(t.Context(), large, Message, anyOrder)
			must(t, err)
			must(t, r.Sync(t.Context(), r.fill(reservation)))
		}
		synctest.Wait()
		test(t, r)
	})
}

func TestNothingIsAcknowledgedPastAHole(t *testing.T) {
	for _, mode := range []Mode{Sync, Async} {
		for name, outcome := range map[string]error{"stalls": nil, "fails": syscall.EIO} {
			t.Run(string(mode)+"/the first write "+name, func(t *testing.T) {
				afterHeavyLoad(t, mode, func(t *testing.T, r *rig) {
					before := r.Committer.Applied()
					ends, outcomes := r.twoInFlight()
					close(outcomes[1])
					r.RequestSync(ends[1])
					synctest.Wait()
					if r.Acknowledged(ends[0]) || r.Committer.Applied() != before || r.Committer.Durable() != before {
						t.Error("a watermark has passed the hole")
					}
					outcomes[0] <- outcome
					for _, err := range []error{r.Await(t.Context(), ends[1]), r.Drain()} {
						if !errors.Is(err, outcome) {
							t.Errorf("got %v, want %v", err, outcome)
						}
					}
					if got := r.Acknowledged(ends[0]); got != (outcome == nil) {
						t.Errorf("the first write is acknowledged: %v", got)
					}
				})
			})
		}
	}
}

func TestADurableWriteDoesNotCountOnceAnotherHasFailed(t *testing.T) {
	afterHeavyLoad(t, Sync, func(t *testing.T, r *rig) {
		ends, outcomes := r.twoInFlight()
		outcomes[1] <- syscall.EIO
		synctest.Wait()
		close(outcomes[0])
		if err := r.Drain(); !errors.Is(err, syscall.EIO) || r.Acknowledged(ends[0]) {
			t.Errorf("got %v, and the earlier write is acknowledged: %v", err, r.Acknowledged(ends[0]))
		}
	})
}

func TestAWriteBesideAnotherIsDirectUnderAnyLoad(t *testing.T) {
	withRig(t, Config{Mode: Async, Interval: interval}, func(t *testing.T, r *rig) {
		r.writer.startMu.Lock()
		defer r.writer.startMu.Unlock()
		if r.writer.kindOf(new(batch), true) != segment.WriteBuffered || r.writer.kindOf(new(batch), false) != segment.WriteDirect {
			t.Error("a light load's write must be buffered exactly if it is alone")
		}
	})
}
