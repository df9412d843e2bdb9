package broker

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A GroupTopic is a consumer group in one topic.
type GroupTopic struct{ Group, Topic string }

// Ack says that the group is done with a message that the client has received. A repeat succeeds.
// Any goroutine may call it, and the methods that follow.
func (c *Consumer) Ack(ctx context.Context, user *auth.Principal, at GroupTopic, h Handle) (Receipt, error) {
	cursor, _, err := c.findCursor(user, at, h)
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := cursor.Ack(ctx, h)
	return Receipt{write: receipt}, err
}

// ChangeInvisible hides a message for a time from now on, and returns the end of that in Unix milliseconds. The handle stays the same.
func (c *Consumer) ChangeInvisible(ctx context.Context, user *auth.Principal, at GroupTopic, h Handle, invisible time.Duration) (deadline int64, _ Receipt, _ error) {
	cursor, _, err := c.findCursor(user, at, h)
	if err != nil {
		return 0, Receipt{}, err
	}
	if invisible < 0 || invisible > pop.MaxInvisible {
		return 0, Receipt{}, errs.Invalid.Errorf("the invisible time is %v: it must be from 0 to %v", invisible, pop.MaxInvisible)
	}
	deadline, receipt, err := cursor.ChangeInvisible(ctx, h, invisible)
	return deadline, Receipt{write: receipt}, err
}

// DeadLetter is Ack that also stores a copy of the message in the group's dead-letter queue.
func (c *Consumer) DeadLetter(ctx context.Context, user *auth.Principal, at GroupTopic, h Handle, buffers ReadBuffers) (Receipt, error) {
	cursor, q, err := c.findCursor(user, at, h)
	if err != nil {
		return Receipt{}, err
	}
	var receipt store.Receipt
	err = buffers(func(failed *store.Records) error {
		// A message that has expired or is lost leaves nothing to copy. Ack rejects an offset beyond the end.
		if err := q.Read(ctx, h.Offset, store.ReadLimits{Count: 1}, nil, failed); err != nil && !errors.Is(err, store.ErrOutOfRange) {
			return err
		}
		var original record.Record
		if len(failed.List) > 0 && failed.List[0].QueueOffset() == h.Offset {
			original = failed.List[0]
		}
		receipt, err = cursor.Forward(ctx, h, original, func(ctx context.Context, failed record.Record, attempts int32, submit pop.SubmitCopy) error {
			return c.submitDeadLetter(ctx, at.Group, failed, attempts, submit)
		})
		return err
	})
	return Receipt{write: receipt}, err
}

func (c *Consumer) findCursor(user *auth.Principal, at GroupTopic, h Handle) (*pop.Cursor, *store.Queue, error) {
	if err := checkGroup(user, at.Group); err != nil {
		return nil, nil, err
	}
	if c.config.isSlave() {
		return nil, nil, errs.ErrIsSlave
	}
	t, err := c.findTopic(user, auth.Subscribe, []byte(at.Topic))
	if err != nil {
		return nil, nil, err
	}
	if h.Retry && !record.IsPopRetryTopic(at.Topic) {
		if t = c.topics.Find([]byte(record.PopRetryTopic(at.Group, at.Topic))); t == nil {
			return nil, nil, pop.ErrStaleHandle
		}
	}
	q, err := t.Queue(int64(h.QueueID))
	if err != nil {
		return nil, nil, err
	}
	if cursor := c.pop.Cursor(at.Group, q); cursor != nil {
		return cursor, q, nil
	}
	return nil, nil, pop.ErrStaleHandle
}

func (s *state) submitDeadLetter(ctx context.Context, group string, failed record.Record, attempts int32, submit pop.SubmitCopy) error {
	if err := s.admitRetries(group); err != nil {
		return err
	}
	t, err := s.deadLetterTopic(ctx, group)
	if err != nil {
		return err
	}
	letter := copyForRetry(failed, group)
	letter.Reconsumed = attempts
	if err := fitCopy(&letter, func() error { return submit(anyQueue(t), &letter) }); err != nil {
		return err
	}
	s.countRetry(t, group, &letter, true)
	return nil
}
