package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// One page of timers has up to maxListedTimers, and ends with the one that passes maxListedBytes.
const maxListedTimers, maxListedBytes = 256, 1 << 20

// A TimerList is one page of the pending timers, the earliest first. One that HasMore can be empty.
type TimerList struct {
	// Records are as FindByKey shows timers, one after the other.
	Records []byte
	// Next is where the next page starts, if HasMore.
	Next    store.TimerKey
	HasMore bool
	// Pending counts the timers of all pages.
	Pending int64
}

// ListTimers reads up to count pending timers of a topic or, if that is empty, of all topics.
func (m Messages) ListTimers(ctx context.Context, user *auth.Principal, topic string, from store.TimerKey, count int, buffers ReadBuffers) (TimerList, error) {
	var only *store.Topic
	if topic != "" {
		t, err := m.findTopic(user, auth.Subscribe, []byte(topic))
		if err != nil {
			return TimerList{}, err
		}
		only = t.Topic
	} else if err := user.Allow(auth.AccessAnyTopic, nil); err != nil {
		return TimerList{}, err
	}
	if count < 1 {
		return TimerList{}, errs.Invalid.Errorf("count is %d: it must be at least 1", count)
	}
	page, err := m.store.Timers().List(ctx, only, from, store.ReadLimits{Count: min(count, maxListedTimers), Bytes: maxListedBytes})
	if err != nil {
		return TimerList{}, err
	}
	all, _ := m.store.Pending()
	list := TimerList{Next: page.Next, HasMore: page.HasMore, Pending: all.Count}
	if only != nil {
		list.Pending, _ = only.Pending()
	}
	for _, logOffset := range page.LogOffsets {
		if list.Records, err = m.appendTimer(ctx, list.Records, logOffset, buffers); err != nil {
			return TimerList{}, err
		}
	}
	return list, nil
}

// appendTimer appends nothing for a timer that has just ended.
func (m Messages) appendTimer(ctx context.Context, dst []byte, logOffset int64, buffers ReadBuffers) ([]byte, error) {
	err := buffers(func(found *store.Records) error {
		if err := cmp.Or(ctx.Err(), m.store.Reader().ReadWithPendingAt(ctx, logOffset, found)); err != nil {
			return err
		}
		return mapped.Guard(func() {
			if timer := found.List[0]; timer.QueueOffset() == record.PendingOffset {
				dst = append(dst, timer...)
			}
		})
	})
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return dst, err
}
