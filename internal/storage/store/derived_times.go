package store

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/segment"
)

// maxTimeSteps bounds the steps back that a search takes into account.
const maxTimeSteps = 64

// timeline is the derived structure that relates store times to log offsets,
// for a search by time and for the age of segments.
type timeline struct {
	memoryOnly
	*core
	clock *storeClock

	// latest is the store time of the newest record.
	latest int64
	steps  atomic.Pointer[[]timeStep]
	// segments has an element for each segment with records, and segmentEnd is where the last of them ends.
	segments   []segmentTime
	segmentEnd int64
	// savedClock is the checkpoint's, or nil.
	savedClock *clock.State
}

// A timeStep is a position in the log at which store time goes back.
type timeStep struct{ LogOffset, From, To int64 }

// A segmentTime is the last store time in the segment that begins at Start.
type segmentTime struct {
	Start, StoreTime int64
	// Once Dated is set, Elapsed is a reading of the monotonic clock from after that record was written.
	Elapsed time.Duration
	Dated   bool
}

func (*timeline) kinds() []segment.Kind {
	return []segment.Kind{kindTimer, kindHalf, kindCounters}
}

func (t *timeline) apply(f *frame) error {
	if f.Kind() == kindCounters {
		_, storeTime, err := parseCounters(f.Payload())
		t.latest = max(t.latest, storeTime)
		return err
	}
	t.note(f)
	return nil
}

func (t *timeline) applyMessages(messages []frame) {
	t.note(&messages[0])
	for i := 1; i < len(messages); i++ {
		// These are of one batch, and so of one segment. Most have the time of the one before.
		if f := &messages[i]; f.StoreTime != t.latest {
			t.note(f)
		}
	}
}

func (t *timeline) note(f *frame) {
	if f.StoreTime >= t.latest {
		t.latest = f.StoreTime
	} else if f.StoreTime < t.latest-toleranceMillis {
		steps := append(slices.Clip(t.stepsBack()), timeStep{f.offset, t.latest, f.StoreTime})
		t.steps.Store(new(steps[max(len(steps)-maxTimeSteps, 0):]))
		t.latest = f.StoreTime
	}
	if f.offset >= t.segmentEnd {
		var start int64
		start, t.segmentEnd, _ = t.log.Bounds(f.offset)
		if len(t.segments) == 0 || t.segments[len(t.segments)-1].Start != start {
			t.segments = append(t.segments, segmentTime{Start: start})
		}
	}
	last := &t.segments[len(t.segments)-1]
	last.StoreTime, last.Dated = t.latest, false
}

func (*timeline) dropTopic(*Topic) {}

func (t *timeline) checkpoint(c *checkpoint) func() error {
	c.Clock = new(t.dateSegments())
	c.StoreTime, c.Newest, c.TimeSteps = t.latest, slices.Clone(t.segments), t.stepsBack()
	return nil
}

func (t *timeline) restore(c *checkpoint) {
	t.latest, t.segments, t.savedClock = c.StoreTime, c.Newest, c.Clock
	t.steps.Store(new(c.TimeSteps))
}

// stepsBack is safe for any goroutine.
func (t *timeline) stepsBack() []timeStep {
	if steps := t.steps.Load(); steps != nil {
		return *steps
	}
	return nil
}

// startClock follows the replay. Without a saved clock, segments are only as old as the log itself shows.
func (t *timeline) startClock() {
	t.clock.start(clock.Start(t.options.Clock, t.savedClock), t.latest, t.logger)
	if t.savedClock != nil {
		return
	}
	latest := min(t.latest, t.clock.nowMillis())
	for i := range t.segments {
		s := &t.segments[i]
		s.Dated, s.Elapsed = true, -time.Duration(max(latest-s.StoreTime, 0))*time.Millisecond
	}
}

// dateSegments starts the age of the segments that were written since its last call. It must run while no frame is applied.
func (t *timeline) dateSegments() clock.State {
	now := t.clock.Tick()
	for i := range t.segments {
		if s := &t.segments[i]; !s.Dated {
			s.Dated, s.Elapsed = true, now.Elapsed
		}
	}
	return now
}

// firstYoung returns the start of the first segment that has a record within the retention age,
// or else the end of the written log. It returns that end too, and forgets the segments below logStart.
func (t *timeline) firstYoung(logStart int64) (young, written int64) {
	t.pipeline.Committer.WithApplyLock(func(applied int64) {
		young, written = applied, applied
		t.segments = slices.DeleteFunc(t.segments, func(s segmentTime) bool { return s.Start < logStart })
		now, age := t.dateSegments().Elapsed, t.options.Retention().Age
		if age == 0 {
			young = logStart
		} else if i := slices.IndexFunc(t.segments, func(s segmentTime) bool { return now-s.Elapsed <= age }); i >= 0 {
			young = t.segments[i].Start
		}
	})
	return young, written
}
