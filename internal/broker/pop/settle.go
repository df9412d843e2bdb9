package pop

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// MaxInvisible is RocketMQ's limit on an invisible time.
const MaxInvisible = 12 * time.Hour

// ErrStaleHandle is about a message that has been given out again, or whose group has been reset or deleted.
var ErrStaleHandle = errs.StaleHandle.Errorf("the receipt handle has expired: the message has been given out again, or its group has been reset")

// settle runs do on the handle's message, unless that is done. A lease that is over counts until there is another.
func (c *Cursor) settle(ctx context.Context, h Handle, do func(lease.Range) error) (receipt store.Receipt, wasDone bool, err error) {
	if h.Offset < 0 || h.Offset >= c.queue.Visible() {
		return receipt, false, errs.OutOfRange.Errorf("queue %d of topic %s has no offset %d", c.queue.ID(), c.queue.Topic().Name(), h.Offset)
	}
	receipt, err = c.change(ctx, func() error {
		switch r := c.window.From(h.Offset); {
		case r.From > h.Offset:
			wasDone = true
			return nil
		case r.Attempts == 0 || r.LeasedAt != h.LeasedAt:
			return ErrStaleHandle
		default:
			return do(lease.Range{From: h.Offset, To: h.Offset + 1, Lease: r.Lease})
		}
	})
	if errors.Is(err, errClosed) {
		err = ErrStaleHandle
	}
	return receipt, wasDone, err
}

// Ack says that a message is done. A repeat succeeds, and its receipt covers the first.
func (c *Cursor) Ack(ctx context.Context, h Handle) (store.Receipt, error) {
	receipt, _, err := c.settle(ctx, h, func(r lease.Range) error { return c.commit(ctx, lease.Finish(r.From, r.To)) })
	return receipt, err
}

// Forward is Ack that stores a copy of the message in the same step. Original is nil if the queue no longer has it.
func (c *Cursor) Forward(ctx context.Context, h Handle, original record.Record, f Forwarder) (receipt store.Receipt, err error) {
	receipt, _, err = c.settle(ctx, h, func(r lease.Range) error {
		if original == nil {
			return errs.MessageNotFound.Errorf("the message at offset %d of queue %d has expired", h.Offset, c.queue.ID())
		}
		return c.forward(ctx, r, original, f)
	})
	return receipt, err
}

// ChangeInvisible hides a message for a time from now on, and ends the renewals of its lease.
func (c *Cursor) ChangeInvisible(ctx context.Context, h Handle, invisible time.Duration) (deadline int64, receipt store.Receipt, err error) {
	receipt, wasDone, err := c.settle(ctx, h, func(r lease.Range) error {
		deadline = max(c.now()+invisible.Milliseconds(), r.LeasedAt+1) // The next lease must have another time.
		r.Deadline, r.Holder = deadline, 0
		return c.commit(ctx, lease.Change{Op: lease.Set, Range: r})
	})
	if wasDone {
		err = errs.StaleHandle.Errorf("the receipt handle has expired: the group is done with the message")
	}
	return deadline, receipt, err
}
