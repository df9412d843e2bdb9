package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// Search returns the first offset whose message was stored at or after a time
// in Unix milliseconds, or the queue's end.
func (q *Queue) Search(ctx context.Context, storeTime int64) (int64, error) {
	s, from := q.topic.store, int64(0)
	isLate := func(r record.Record) bool { return r.LogOffset() >= from && r.StoreTime() >= storeTime }
	// Store times rise only between two steps back, so each such range is searched by itself.
	for _, step := range s.derived.times.stepsBack() {
		// A range that is dated in the future was written under a wrong clock. Its messages are really older than the step.
		if storeTime <= step.To || step.From <= s.clock.nowMillis() {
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
