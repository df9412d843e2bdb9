package store

import (
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// Schedule submits a message that enters the queue once the clock has reached
// due, in Unix milliseconds. The receipt's LogOffset is its handle.
func (q *Queue) Schedule(ctx context.Context, message *record.Message, due int64) (Receipt, error) {
	s := q.topic.store
	// A due time in the past would need a delivered watermark of its own.
	due = max(due, s.clock.nowMillis())
	return s.appender.submit(ctx, []outgoing{newOutgoing(q, kindTimer, []record.Message{*message}, trailer{due: due})})
}

// CanSchedule reports whether the store could hold the message as a timer, if nothing else were pending.
func (q *Queue) CanSchedule(message *record.Message) bool {
	a, size := q.topic.store.appender, frameOverhead(kindTimer)+message.Size(q.topic.name)
	return a.checkFits(size+releaseMargin) == nil && int64(size) <= a.pending.byteLimit()
}

// Timers releases scheduled messages into their queues. The caller decides when.
type Timers struct {
	*pendingMover
	table *timerTable
	// mu keeps a timer from being delivered twice, or relocated or recalled after its delivery.
	mu wait.SlowLock
}

// A Delivery is a timer that has been submitted to its queue.
type Delivery struct {
	Handle int64
	Receipt
}

// Sooner signals a new timer that is due before the time that DeliverDue last returned.
func (t *Timers) Sooner() <-chan struct{} { return t.table.index.Sooner() }

// DeliverDue submits some of the timers that are due at now, the earliest first,
// and waits for their write. Next is when to call it again. Even with an error,
// the deliveries that it returns are in the pipeline.
func (t *Timers) DeliverDue(ctx context.Context, now int64) (deliveries []Delivery, next int64, err error) {
	if err := t.enterToAppend(ctx); err != nil {
		return nil, 0, err
	}
	defer t.leave()
	err = t.withLock(ctx, &t.mu, func() error {
		due, err := t.table.due(now, maxMoveCount)
		if err != nil || len(due.Entries) == 0 {
			next = due.Next
			return err
		}
		next = now
		deliveries, err = t.deliver(ctx, t.fit(due.Entries), due.Below)
		return err
	})
	if errors.Is(err, ErrNotFound) { // a topic was deleted meanwhile
		err = nil
	}
	return deliveries, next, err
}

func (t *Timers) deliver(ctx context.Context, entries []timerindex.Entry, below int64) ([]Delivery, error) {
	var out Records
	defer out.Release()
	wanted, err := t.table.withoutRecalled(entries)
	if err != nil {
		return nil, err
	}
	loaded, err := t.load(wanted, kindTimer, &out)
	if err != nil {
		return nil, err
	}
	released := make([]outgoing, len(loaded))
	for i := range loaded {
		released[i] = loaded[i].release()
	}
	watermark := deliveredFrame(timerindex.Watermark{Below: below, Through: entries[len(entries)-1].Key}, wanted)
	receipt, err := t.appender.append(ctx, priorityLocked, released, &watermark)
	if err != nil {
		return nil, err
	}
	deliveries := make([]Delivery, len(released))
	for i, o := range released {
		deliveries[i] = Delivery{loaded[i].handle, Receipt{o.position.QueueOffset, o.position.LogOffset, receipt.end}}
	}
	return deliveries, t.pipeline.Committer.AwaitApplied(receipt.end)
}

// relocate copies the timers below a log offset to the log's end, and reports whether there were any.
func (t *Timers) relocate(below int64) (found bool, err error) {
	for {
		t.mu.Lock()
		entries, err := t.table.inRange(0, below)
		t.mu.Unlock()
		if err == nil {
			err = t.relocateAll(entries, kindTimer, &t.mu, t.table.index.IsPending)
		}
		if err != nil || len(entries) == 0 {
			return found, err
		}
		found = true
	}
}
