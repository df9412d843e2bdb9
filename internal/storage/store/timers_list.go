package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
)

// maxTimersScanned bounds the work for one page, among other topics' timers and recalled ones.
const maxTimersScanned = 1 << 18

// A TimerKey orders the timers: by their due time in Unix milliseconds, and then by their handle.
type TimerKey = timerindex.Key

// A TimerPage is some of the pending timers, the earliest first. One that HasMore can be empty.
type TimerPage struct {
	// LogOffsets are where Reader.ReadWithPendingAt finds them.
	LogOffsets []int64
	// Next is where the next page starts, if HasMore.
	Next    TimerKey
	HasMore bool
}

// List returns the pending timers of a topic or, if that is nil, of all topics, from a key on. It reads no message.
func (t *Timers) List(ctx context.Context, topic *Topic, from TimerKey, limits ReadLimits) (page TimerPage, err error) {
	if err := t.enter(); err != nil {
		return page, err
	}
	defer t.leave()
	if _, err := t.readableEnd(ctx); err != nil {
		return page, err
	}
	if topic != nil && t.table.countOf(topic.id) == 0 {
		return page, nil
	}
	list := func() (err error) {
		page, err = t.list(topic, from, limits)
		return err
	}
	// Only a rebuild needs the lock, which holds up deliveries.
	err = list()
	if _, isDamaged := errors.AsType[*runfile.DamagedError](err); isDamaged {
		err = t.withLock(ctx, &t.mu, func() error { return runfile.Retry(list, t.table.rebuild) })
	}
	return page, err
}

func (t *Timers) list(topic *Topic, from TimerKey, limits ReadLimits) (page TimerPage, err error) {
	scanned, bytes := 0, 0
	err = t.table.index.Ascend(from, func(e timerindex.Entry) bool {
		if len(page.LogOffsets) >= limits.Count || bytes >= limits.Bytes || scanned == maxTimersScanned {
			page.Next, page.HasMore = e.Key, true
			return false
		}
		scanned++
		if (topic == nil || e.Topic == topic.id) && t.catalog.topicByID(e.Topic) != nil && !t.table.recalls.has(e) {
			page.LogOffsets, bytes = append(page.LogOffsets, e.LogOffset), bytes+int(e.Size)
		}
		return true
	})
	return page, err
}
