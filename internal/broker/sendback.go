package broker

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/uringmq/uringmq/internal/broker/retries"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// sendBack stores another copy of a message that a consumer failed on. The
// consumer then moves on, so the answer waits until the copy is acknowledged.
func (s *session) sendBack(request *wire.Command) error {
	args, header, fromGo := wire.Args{Command: request}, request.Header, request.LosesMessagesByError()
	group, logOffset, level := groupIn(&args, "group"), args.Int("offset", 64), args.IntOr("delayLevel", 32, 0)
	maxRetries := s.maxRetries(&args, group, "maxReconsumeTimes")
	// Left to time out, the Go client delivers the message again itself.
	refuse := func(err error) error {
		if err == nil || !fromGo {
			return err
		}
		return unanswered{err}
	}
	if args.Err != nil {
		return refuse(args.Err)
	}
	if err := s.admitSendBack(group); err != nil {
		return refuse(err)
	}
	return s.spawn(header, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		var ticket store.Receipt
		err := s.withResult(func(r *result) (err error) {
			if err = s.store.ReadAt(ctx, logOffset, &r.Records); errors.Is(err, store.ErrNotFound) {
				return wire.Errorf(wire.SystemError, "%v", err)
			} else if err == nil {
				again := retries.Copy(r.List[0], group)
				ticket, err = s.retry(ctx, group, &again, retries.Level(&again, level, maxRetries))
			}
			return err
		})
		if err == nil {
			err = s.awaitSafe(ctx, ticket)
		}
		if err == nil {
			err = s.answer(header, nil)
		}
		return refuse(err)
	})
}

// maxRetries is the consumer's own limit, or else its group's.
func (b *Broker) maxRetries(args *wire.Args, group, field string) int64 {
	if limit := args.IntOr(field, 32, -1); limit >= 0 {
		return limit
	}
	return int64(b.settings.Get(group).RetryMaxTimes)
}

// retry submits a copy of a message for the group: after a delay level or, with 0, as a dead letter.
func (b *Broker) retry(ctx context.Context, group string, again *record.Message, level int64) (ticket store.Receipt, err error) {
	find := b.retryTopic
	// RocketMQ drops the messages of a group without retry queues. Here they are kept.
	if b.settings.Get(group).RetryQueues == 0 || level == 0 {
		find, level = b.deadLetterTopic, 0
	}
	t, err := find(ctx, group)
	if err != nil {
		return ticket, err
	}
	var due int64
	if level > 0 {
		due = b.config.DelayLevels.After(b.store.Now(), level)
	}
	ticket, err = submitCopy(ctx, t.Queues()[rand.IntN(max(t.WriteQueues, 1))], again, due)
	if err == nil {
		size := again.Size(t.Name())
		t.Puts.Count(1, size)
		b.stats.Puts.Count(1, size)
		traffic := b.stats.GroupMeters(string(again.Properties.Get(record.PropertyRetryTopic)), group)
		if traffic.SentBack.Count(1, size); level == 0 {
			traffic.Dead.Add(1)
		}
	}
	return ticket, err
}

// submitCopy stores a retry that is due later or, with 0, any copy at once. It is not refused for a limit that the original kept to.
func submitCopy(ctx context.Context, q *store.Queue, d *record.Message, due int64) (ticket store.Receipt, err error) {
	d.DropSpent()
	d.AsCopy()
	if due > 0 && q.CanSchedule(d) {
		ticket, err = q.Schedule(ctx, d, due)
	} else { // for a retry that is too large to wait, early is better than never
		ticket, err = q.Submit(ctx, []record.Message{*d})
	}
	if errors.Is(err, record.ErrTooLarge) && retries.Compress(d) {
		return submitCopy(ctx, q, d, due)
	}
	return ticket, err
}

func (b *Broker) deadLetterTopic(ctx context.Context, group string) (*topics.Topic, error) {
	return b.topics.Ensure(ctx, record.DeadLetterPrefix+group, topics.Plain(1))
}

// deadLetterQueueIfSpent returns nil for a retry, sent as a plain message, that the group may have again.
func (s *session) deadLetterQueueIfSpent(request *wire.Command, group string, retry *record.Message) (*store.Queue, error) {
	args, field := wire.Args{Command: request}, "l"
	if request.Code == wire.SendMessage {
		field = "maxReconsumeTimes"
	}
	if !retries.IsDead(retry, s.maxRetries(&args, group, field), s.locks.HoldsAny(group, time.Now())) || args.Err != nil {
		return nil, args.Err
	}
	t, err := s.deadLetterTopic(&s.patience, group)
	if err != nil {
		return nil, err
	}
	s.stats.GroupMeters(record.RetryPrefix+group, group).Dead.Add(1)
	return t.Queues()[0], nil
}
