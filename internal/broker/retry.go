package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A RetryRequest hands back a message that a consumer has failed on.
type RetryRequest struct {
	Group     string
	LogOffset int64
	// Level is a delay level, 0 for the next one, or negative for the dead-letter queue.
	Level int64
	// MaxRetries is negative if the group's own limit applies.
	MaxRetries int64
}

// Retry stores another copy of the message for its group. The consumer moves on afterwards, so Retry waits until the copy is acknowledged.
func (m Messages) Retry(ctx context.Context, user *auth.Principal, r RetryRequest, buffers ReadBuffers) error {
	if err := checkGroup(user, r.Group); err != nil {
		return err
	}
	if err := cmp.Or(m.admitRetries(r.Group), m.config.checkReplicas()); err != nil {
		return err
	}
	var receipt store.Receipt
	err := buffers(func(failed *store.Records) (err error) {
		if err := m.readAt(ctx, user, r.LogOffset, m.store.Reader().ReadAt, failed); err != nil {
			return err
		}
		again := copyForRetry(failed.List[0], r.Group)
		receipt, err = m.submitRetry(ctx, r.Group, &again, retryLevel(&again, r.Level, m.maxRetries(r.Group, r.MaxRetries)))
		return err
	})
	if err == nil {
		err = m.await(ctx, Receipt{receipt, true})
	}
	if err != nil && errs.KindOf(err).IsStored() {
		return nil
	}
	return err
}

// submitRetry submits a copy of a message for the group: after a delay level or, with 0, as a dead letter.
func (m Messages) submitRetry(ctx context.Context, group string, again *record.Message, level int64) (store.Receipt, error) {
	find := m.retryTopic
	// RocketMQ drops the messages of a group without retry queues. Here they are kept.
	if m.settings.Get(group).RetryQueues == 0 || level == 0 {
		find, level = m.deadLetterTopic, 0
	}
	t, err := find(ctx, group)
	if err != nil {
		return store.Receipt{}, err
	}
	var due int64
	if level > 0 {
		due = m.config.DelayLevels.After(m.store.Now(), level)
	}
	receipt, err := submitCopy(ctx, anyQueue(t), again, due)
	if err == nil {
		m.countRetry(t, group, again, level == 0)
	}
	return receipt, err
}

func anyQueue(t *topics.Topic) *store.Queue { return t.Queues()[rand.IntN(max(t.WriteQueues, 1))] }

func (s *state) countRetry(t *topics.Topic, group string, again *record.Message, isDead bool) {
	size := again.Size(t.Name())
	t.Puts.Count(1, size)
	s.stats.Puts.Count(1, size)
	meters := s.stats.GroupMeters(string(again.Properties.Get(record.PropertyRetryTopic)), group)
	meters.SentBack.Count(1, size)
	if isDead {
		meters.Dead.Add(1)
	}
}

// submitCopy stores a retry that is due later or, with 0, any copy at once.
func submitCopy(ctx context.Context, q *store.Queue, m *record.Message, due int64) (receipt store.Receipt, err error) {
	err = fitCopy(m, func() (err error) {
		if due > 0 && q.CanSchedule(m) {
			receipt, err = q.Schedule(ctx, m, due)
		} else { // For a retry that is too large to wait, early is better than never.
			receipt, err = q.Submit(ctx, []record.Message{*m})
		}
		return err
	})
	return receipt, err
}

// fitCopy calls submit with the message changed so that no limit that its original kept to rejects it.
func fitCopy(m *record.Message, submit func() error) error {
	m.DropSpent()
	m.AsCopy()
	err := submit()
	if errors.Is(err, record.ErrTooLarge) && compressCopy(m) {
		return submit()
	}
	return err
}

// maxRetries is the consumer's own limit or, if that is negative, its group's.
func (s *state) maxRetries(group string, own int64) int64 {
	if own >= 0 {
		return own
	}
	return int64(s.settings.Get(group).RetryMaxTimes)
}

// retryTopic returns a group's retry topic, made if need be. It has only one queue if there is no memory for more.
func (s *state) retryTopic(ctx context.Context, group string) (*topics.Topic, error) {
	queues := max(s.settings.Get(group).RetryQueues, 1)
	if !s.memory.stored.Fits(int64(queues-1)*topics.QueueCost, quota.Normal) {
		queues = 1
	}
	return s.topics.Ensure(ctx, record.RetryPrefix+group, topics.Plain(queues))
}

func (s *state) deadLetterTopic(ctx context.Context, group string) (*topics.Topic, error) {
	return s.topics.Ensure(ctx, record.DeadLetterPrefix+group, topics.Plain(1))
}
