package pop

import (
	"bytes"
	"context"
	"errors"
	"math"

	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Forwarder makes the copy of a message that has been given out so many times, and passes it to submit.
type Forwarder func(ctx context.Context, original record.Record, attempts int32, submit SubmitCopy) error

// SubmitCopy appends a copy to a queue, and has the group be done with its original. A crash keeps both or neither.
type SubmitCopy func(to *store.Queue, m *record.Message) error

// forward finishes a range, whose only message is original, by the copy that f makes.
func (c *Cursor) forward(ctx context.Context, r lease.Range, original record.Record, f Forwarder) error {
	return f(ctx, original, c.attemptsOf(original, r.Lease), func(to *store.Queue, m *record.Message) error {
		changes := c.withSkipped([]lease.Change{lease.Finish(r.From, r.To)})
		receipt, err := c.share.table.store.Leases().SubmitWithMessage(ctx, c.share.group, c.queue, changes, to, m)
		if err == nil {
			c.noteSubmitted(receipt, changes)
		}
		return err
	})
}

// attemptsOf counts how often the group has been given a message. A retry has had attempts before it came into its queue.
func (c *Cursor) attemptsOf(r record.Record, l lease.Lease) int32 {
	attempts := int64(l.Attempts)
	if c.hasRetries {
		attempts += int64(max(r.Reconsumed(), 0))
	}
	return int32(min(attempts, math.MaxInt32-1))
}

// Forward takes the next message that no lease hides out of a queue of the group's retries. It reports false if there is none.
func (s *Share) Forward(ctx context.Context, q *store.Queue, f Forwarder) (found bool, _ error) {
	if err := s.table.checkRoom(s, []*store.Queue{q}); err != nil {
		return false, err
	}
	c := s.table.cursorIn(s, q)
	if c == nil {
		return false, nil
	}
	_, err := c.change(ctx, func() error {
		if err := c.begin(func(*store.Queue) (int64, error) { return 0, nil }); err != nil {
			return err
		}
		if err := c.follow(ctx); err != nil {
			return err
		}
		r, isDue := c.due(c.now())
		if !isDue {
			r = c.window.Tail()
		}
		if found = r.From < q.Visible(); !found {
			return nil
		}
		return c.forwardFirst(ctx, r, f)
	})
	return found, ignoreClosed(err)
}

// forwardFirst also finishes the messages before it, which have expired or been lost.
func (c *Cursor) forwardFirst(ctx context.Context, r lease.Range, f Forwarder) error {
	var read store.Records
	defer read.Release()
	if err := c.queue.Read(ctx, r.From, store.ReadLimits{Count: 1}, nil, &read); err != nil && !errors.Is(err, store.ErrOutOfRange) {
		return err
	}
	var first record.Record
	err := mapped.Guard(func() {
		if len(read.List) > 0 && read.List[0].QueueOffset() < r.To {
			first = bytes.Clone(read.List[0])
		}
	})
	switch {
	case err != nil:
		return err
	case first == nil:
		return c.commit(ctx, lease.Finish(r.From, min(read.Next, r.To)))
	}
	r.To = first.QueueOffset() + 1
	return c.forward(ctx, r, first, f)
}
