package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A new group starts at the first message of a young queue, unless it asks for a time. RocketMQ does so
// while that message is likely in memory, and send-then-subscribe programs rely on it.
const (
	youngQueueBytes = 4 << 30
	// youngQueueAge is for a log that grows by those bytes before clients have refreshed their routes.
	youngQueueAge = 5 * time.Minute
)

// Commit sets the next offset that a group will consume from a queue.
func (c *Consumer) Commit(ctx context.Context, user *auth.Principal, at *GroupQueue, offset int64) (Receipt, error) {
	_, q, err := c.findQueue(user, at)
	if err != nil {
		return Receipt{}, err
	}
	if offset < 0 {
		return Receipt{}, errs.Invalid.Errorf("commitOffset is %d: it cannot be negative", offset)
	}
	if err := c.admitGroup(at.Group); err != nil {
		return Receipt{}, err
	}
	if err := c.checkWithin(ctx, q, offset); err != nil {
		return Receipt{}, err
	}
	commit := func() (store.Receipt, error) {
		if err := c.offsets.Set(at.Group, q, offset); err != nil {
			return store.Receipt{}, err
		}
		_ = c.settings.Ensure(ctx, at.Group) // The save fails for the same reasons.
		return c.offsets.Save(ctx)
	}
	var receipt store.Receipt
	if cursor := c.pop.Cursor(at.Group, q); cursor != nil {
		_, isMember := c.consumers.Membership(c.session, at.Group, q.Topic().Name())
		receipt, err = cursor.Move(ctx, offset, isMember, commit)
	} else {
		receipt, err = commit()
	}
	return Receipt{write: receipt}, err
}

// checkWithin rejects an offset from which a group would skip the messages that get the next offsets.
// A slave cannot tell, since the consumer may have had more from the master.
func (c *Consumer) checkWithin(ctx context.Context, q *store.Queue, offset int64) error {
	if offset <= q.Visible() || c.config.isSlave() {
		return nil
	}
	_, end, err := q.Bounds(ctx)
	if err == nil && offset > end {
		return errs.Invalid.Errorf("commitOffset is %d, but queue %d of topic %s ends at %d", offset, q.ID(), q.Topic().Name(), end)
	}
	return err
}

// Committed returns a group's offset in a queue, for a tool that only looks.
func (g Groups) Committed(user *auth.Principal, at *GroupQueue) (int64, error) {
	_, q, err := g.findQueue(user, at)
	if err != nil {
		return 0, err
	}
	if offset, known := g.offsets.Get(at.Group, q); known {
		return offset, nil
	}
	return 0, noOffset(at.Group)
}

// StartOffset returns the offset from which the client is about to consume a queue. With OffsetNotFound, that is the client's choice.
// It may read the disk, and any goroutine may call it.
func (c *Consumer) StartOffset(ctx context.Context, user *auth.Principal, at *GroupQueue, buffers ReadBuffers) (int64, error) {
	t, q, err := c.findQueue(user, at)
	if err != nil {
		return 0, err
	}
	member, _ := c.consumers.Membership(c.session, at.Group, t.Name())
	offset, known := c.offsets.Begin(at.Group, member.PushID(), q)
	// A group has seen none of its retries. Left to itself, Java starts them at their end if it starts at a time.
	known = known || strings.HasPrefix(t.Name(), record.RetryPrefix)
	if !known && !c.consumers.Mode(at.Group).StartsAtTime() {
		if known, err = c.isYoung(ctx, q, buffers); err != nil {
			return 0, err
		}
	}
	if !known {
		return 0, noOffset(at.Group)
	}
	return offset, nil
}

func noOffset(group string) error {
	return errs.OffsetNotFound.Errorf("group %s has no offset in this queue", group)
}

func (c *Consumer) isYoung(ctx context.Context, q *store.Queue, buffers ReadBuffers) (young bool, err error) {
	err = buffers(func(first *store.Records) error {
		err := q.Read(ctx, 0, store.ReadLimits{Count: 1}, nil, first)
		if errors.Is(err, store.ErrOutOfRange) {
			return nil
		}
		young = len(first.List) == 0 || c.store.Stats().LogEnd-first.List[0].LogOffset() <= youngQueueBytes ||
			c.store.Now().Sub(time.UnixMilli(first.List[0].StoreTime())) <= youngQueueAge
		return err
	})
	return young, err
}
