package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Store times rise with the log, which lets a search bisect it. They stand still
// while the clock is up to clock.Tolerance behind the last one. Beyond that they
// step back, or one start under a wrong clock would misdate days of messages.

const (
	toleranceMillis = int64(clock.Tolerance / time.Millisecond)
	// maxTimeSteps bounds the steps back that a search takes into account.
	maxTimeSteps = 64
)

// A timeStep is a place in the log where store time goes back.
type timeStep struct{ LogOffset, From, To int64 }

// Now is the time by which the store dates messages. Timers must go by it too.
func (s *Store) Now() time.Time { return s.clock.Now() }

// startClock follows the replay. Without a saved state, segments are as old as the log itself shows.
func (s *Store) startClock(saved *clock.State) {
	s.clock = clock.Start(s.options.Clock, saved)
	s.lastStoreTime.Store(s.views.storeTime)
	if saved == nil {
		latest := min(s.views.storeTime, s.Now().UnixMilli())
		for i := range s.views.newest {
			t := &s.views.newest[i]
			t.Dated, t.Elapsed = true, -time.Duration(max(latest-t.StoreTime, 0))*time.Millisecond
		}
	}
	s.tick()
}

// tick is the keeper's look at the clock.
func (s *Store) tick() {
	ignored := s.clock.Tick().Ignored()
	s.clockIgnored.Store(int64(ignored))
	if ignored != 0 && !s.keeper.clockDoubted {
		s.logger.Warn("the system clock has jumped; the store keeps its own time unless the jump lasts", "by", ignored.Round(time.Second), "for", clock.Stepout)
	} else if ignored == 0 && s.keeper.clockDoubted {
		s.logger.Info("the store follows the system clock again")
	}
	s.keeper.clockDoubted = ignored != 0
	if now, last := s.Now().UnixMilli(), s.lastStoreTime.Load(); last > now+toleranceMillis {
		s.logger.Warn("the newest message is dated in the future; store times go back to the present", "its_time", time.UnixMilli(last))
		s.lastStoreTime.Store(now)
	}
}

// nextStoreTime runs under the pipeline's lock.
func (s *Store) nextStoreTime(now int64) int64 {
	if last := s.lastStoreTime.Load(); last >= now {
		return last
	}
	s.lastStoreTime.Store(now)
	return now
}

func (v *views) noteStoreTime(offset, storeTime int64) {
	if storeTime >= v.storeTime {
		v.storeTime = storeTime
	} else if storeTime < v.storeTime-toleranceMillis {
		steps := append(slices.Clip(v.timeSteps()), timeStep{offset, v.storeTime, storeTime})
		v.steps.Store(new(steps[max(len(steps)-maxTimeSteps, 0):]))
		v.storeTime = storeTime
	}
	if offset >= v.segmentEnd {
		var start int64
		start, v.segmentEnd, _ = v.store.log.Bounds(offset)
		if len(v.newest) == 0 || v.newest[len(v.newest)-1].Start != start {
			v.newest = append(v.newest, segmentTime{Start: start})
		}
	}
	last := &v.newest[len(v.newest)-1]
	last.StoreTime, last.Dated = v.storeTime, false
}

func (v *views) timeSteps() []timeStep {
	if steps := v.steps.Load(); steps != nil {
		return *steps
	}
	return nil
}

// Search returns the first offset whose message was stored at or after a time
// in Unix milliseconds, or the queue's end.
func (q *Queue) Search(ctx context.Context, storeTime int64) (int64, error) {
	s, from := q.topic.store, int64(0)
	isLate := func(r record.Record) bool { return r.LogOffset() >= from && r.StoreTime() >= storeTime }
	for _, step := range s.views.timeSteps() {
		// Times that are still in the future were wrong, and their messages came before the step.
		if storeTime <= step.To || step.From <= s.Now().UnixMilli() {
			offset, err := q.bisect(ctx, func(r record.Record) bool { return r.LogOffset() >= step.LogOffset || isLate(r) })
			if err != nil {
				return 0, err
			}
			if _, logOffset, err := q.Locate(offset); err != nil || logOffset < step.LogOffset {
				return offset, err
			}
		}
		from = step.LogOffset
	}
	return q.bisect(ctx, isLate)
}

// bisect returns the first offset from which on every message is wanted.
func (q *Queue) bisect(ctx context.Context, wanted func(record.Record) bool) (int64, error) {
	low, high, err := q.Bounds(ctx)
	var probe Records
	defer probe.Release()
	for err == nil && low < high {
		middle := low + (high-low)/2
		err = q.Read(ctx, middle, ReadLimits{Count: 1}, nil, &probe)
		for err == nil && len(probe.List) == 0 && probe.Next < high {
			err = q.Read(ctx, probe.Next, ReadLimits{Count: 1}, nil, &probe)
		}
		switch {
		case errors.Is(err, ErrOutOfRange):
			low, err = probe.Next, nil
		case len(probe.List) > 0 && !wanted(probe.List[0]):
			low = probe.Next
		default:
			high = middle
		}
	}
	return low, err
}

// redateHeld copies the pending messages forward if some are dated in the future, which corrects when they are due.
func (s *Store) redateHeld() error {
	latest := s.views.heldTime.Load()
	if latest <= s.Now().UnixMilli()+toleranceMillis || s.options.Follows {
		return nil
	}
	if _, err := s.carry(s.pipeline.Applied()); err != nil {
		return err
	}
	s.views.heldTime.CompareAndSwap(latest, 0)
	return nil
}

// correctedDue starts a delay again that was counted from a time in the future.
// A copy has a later store time than its delay's start, and a time of delivery is no delay.
func correctedDue(r record.Record, h hold, now int64) int64 {
	isAbsolute := string(r.Properties().Get("TIMER_DELIVER_MS")) == strconv.FormatInt(h.due, 10)
	if r.StoreTime() <= now+toleranceMillis || h.handle != r.LogOffset() || isAbsolute {
		return h.due
	}
	return now + max(h.due-r.StoreTime(), 0)
}
