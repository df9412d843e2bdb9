package broker

import (
	"context"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A group has one retry topic for its pulls, and under POP one for each of its topics. When it goes from the one
// way to the other, the broker forwards what is left in the old retry topic, and what its timers still deliver there.

// forwardInterval is how often the broker looks for such retries.
const forwardInterval = 5 * time.Second

func (s *state) forwardRetries(ctx context.Context) {
	for failing := false; wait.Sleep(ctx, forwardInterval) == nil; {
		var failure error
		for _, t := range s.store.Topics() {
			if err := s.forwardRetriesOf(ctx, t); err != nil && t.Err() == nil && ctx.Err() == nil {
				if !failing && failure == nil {
					s.logger.Warn("cannot forward the retries of a group that has gone from pulls to POP, or back; trying again", "topic", t.Name(), "error", err)
				}
				failure = err
			}
		}
		failing = failure != nil
	}
}

func (s *state) forwardRetriesOf(ctx context.Context, t *store.Topic) error {
	group, origin, isRetry := record.SplitRetryTopic(t.Name())
	if !isRetry {
		return nil
	}
	consumed, find := t, s.findPopRetries
	if origin != "" {
		consumed, _ = s.store.Topic(origin)
		find = func(ctx context.Context, group string, _ record.Record) (*topics.Topic, error) {
			return s.retryTopic(ctx, group)
		}
	}
	forwarder := func(ctx context.Context, retry record.Record, attempts int32, submit pop.SubmitCopy) error {
		to, err := find(ctx, group, retry)
		if err != nil {
			return err
		}
		m := retry.Message()
		m.Reconsumed = attempts
		return fitCopy(&m, func() error { return submit(anyQueue(to), &m) })
	}
	for _, q := range t.Queues() {
		for consumed != nil && s.hasUnread(group, q) && s.isLeftBehind(group, consumed, origin != "") {
			step, cancel := context.WithTimeout(ctx, s.config.StoreTimeout)
			found, err := s.pop.Share(group, consumed).Forward(step, q, forwarder)
			cancel()
			if err != nil {
				return err
			}
			if !found {
				break
			}
		}
	}
	return nil
}

func (s *state) hasUnread(group string, q *store.Queue) bool {
	return q.Visible() > 0 && s.offsets.Position(group, q).Offset < q.Visible()
}

// isLeftBehind reports whether none of a group's consumers reads a retry topic, while some read the other kind.
// Consumed is the topic that POP would have to ask for.
func (s *state) isLeftBehind(group string, consumed *store.Topic, isForPop bool) bool {
	switch {
	case s.pop.HasReceivers(group, consumed):
		return false
	case s.pullsRetries(group):
		return isForPop
	}
	return !isForPop && s.pop.HasAnyReceivers(group)
}

func (s *state) pullsRetries(group string) bool {
	return slices.Contains(s.consumers.Names(record.RetryPrefix+group), group)
}

// findPopRetries returns the topic in which POP finds a retry. One that no receive could ask for is a dead letter.
func (s *state) findPopRetries(ctx context.Context, group string, retry record.Record) (*topics.Topic, error) {
	origin := string(retry.Properties().Get(record.PropertyRetryTopic))
	if s.topics.Find([]byte(origin)) != nil && origin != string(retry.Topic()) && record.CheckTopic(record.PopRetryTopic(group, origin)) == nil {
		return s.ensurePopRetryTopic(ctx, group, origin)
	}
	s.logger.Warn("a retry names no topic that its group could receive it with, so it becomes a dead letter", "group", group, "topic", origin)
	return s.deadLetterTopic(ctx, group)
}

// popRetryTopic returns the topic in which a retry that is sent to the group must be stored for POP to find it, made if need be.
// It returns nil if the group pulls its retries, or has not consumed the message's topic by POP.
func (s *state) popRetryTopic(ctx context.Context, group string, retry *record.Message) (*topics.Topic, error) {
	origin := s.topics.Find(retry.Properties.Get(record.PropertyRetryTopic))
	if origin == nil || !s.pop.Pops(group, origin.Topic) || s.pullsRetries(group) {
		return nil, nil
	}
	return s.ensurePopRetryTopic(ctx, group, origin.Name())
}

func (s *state) ensurePopRetryTopic(ctx context.Context, group, origin string) (*topics.Topic, error) {
	t, err := s.topics.Ensure(ctx, record.PopRetryTopic(group, origin), topics.Plain(1))
	if err == nil {
		err = s.offsets.Advance(group, t.Queues()[0], 0) // Now it shows in the group's lag.
		s.pop.Wake(group)
	}
	return t, err
}
