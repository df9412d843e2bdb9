package broker

import (
	"context"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// sendSlow is the rest of a send that may not go straight to its queue: a
// timer, a half message, a consumer's own retry, or a duplicate.
func (p *Producer) sendSlow(ctx context.Context, s *send, q *store.Queue) (sent Sent, err error) {
	if s.toGroupTopic {
		p.permission.sealing.RLock()
		defer p.permission.sealing.RUnlock()
		if p.permission.sealed {
			return Sent{}, p.errNotWritable(s.Topic)
		}
	}
	if first := &s.Messages[0]; s.isHalf && !s.isBatch() {
		s.kind, first.Properties = stats.Transaction, p.session.sender.appendClientID(first.Properties)
	}
	var due, checkAt int64
	if s.delayed || s.isHalf {
		if due, checkAt, err = p.schedule(s, p.store.Now()); err != nil {
			return Sent{}, err
		}
	}
	if group, isRetry := strings.CutPrefix(s.topic.Name(), record.RetryPrefix); isRetry {
		dead, err := p.admitRetry(ctx, s, group)
		if err != nil {
			return Sent{}, err
		}
		if dead != nil {
			q, due = dead, 0
		} else if popped, err := p.popRetryTopic(ctx, group, &s.Messages[0]); err != nil {
			return Sent{}, err
		} else if popped != nil {
			q = popped.Queues()[0]
		}
	}
	submit := func() (store.Receipt, error) {
		switch first := &s.Messages[0]; {
		case checkAt > 0:
			return p.submitHalf(ctx, q, first, checkAt)
		case s.toGroupTopic:
			return submitCopy(ctx, q, first, due)
		case due > 0:
			return q.Schedule(ctx, first, due)
		default:
			return q.Submit(ctx, s.Messages)
		}
	}
	var receipt store.Receipt
	var originals []store.Original
	if p.dedup == nil || record.IsGroupTopic(s.Topic) {
		receipt, err = submit()
	} else {
		candidate := store.Send{Queue: q, Messages: s.Messages, IsHalf: checkAt > 0, IsTimer: due > 0, Ordered: s.ordered || s.topic.Order}
		receipt, originals, err = p.dedup.Admit(ctx, candidate, submit)
	}
	switch {
	case err != nil:
		return Sent{}, err
	case originals != nil:
		sent, due = p.sentBefore(s, originals), originals[0].Due
	default:
		sent = p.sent(s, q, receipt)
	}
	if due > 0 && !s.toGroupTopic {
		sent.RecallHandle = RecallHandle{s.topic.Name(), p.config.Name, due, string(s.uniqueKey)}.String()
	}
	return sent, nil
}

// schedule returns when a timer is due, or when to check a half message, or neither.
func (p *Producer) schedule(s *send, now time.Time) (due, checkAt int64, err error) {
	// A batch's own properties must not ask for a delay either.
	due, err = p.config.DelayLevels.Due(s.BatchProperties, now, p.config.TimerMaxDelay)
	for i := 0; i < len(s.Messages) && due == 0 && err == nil; i++ {
		due, err = p.config.DelayLevels.Due(s.Messages[i].Properties, now, p.config.TimerMaxDelay)
	}
	switch first := &s.Messages[0]; {
	case err != nil:
	case s.isBatch() && (s.isHalf || due > 0):
		err = errs.InvalidMessage.Errorf("a batch cannot hold a delayed message or a transaction's")
	case s.isHalf && due > 0 && first.Reconsumed == 0:
		err = errs.InvalidMessage.Errorf("a transaction's message cannot be delayed")
	case s.isHalf && due == 0:
		checkAt, err = p.config.Transactions.FirstCheck(first.Properties, now)
	case due == 0:
		for i := range s.Messages {
			timers.DropElapsed(&s.Messages[i])
		}
		if !s.isBatch() { // The key may have moved.
			s.uniqueKey = first.Properties.Get(record.PropertyUniqueKey)
		}
	}
	return due, checkAt, err
}

// admitRetry checks a retry that a consumer sent as a plain message. If the group may not have it again, it returns the dead-letter queue.
func (p *Producer) admitRetry(ctx context.Context, s *send, group string) (dead *store.Queue, err error) {
	if s.isBatch() {
		return nil, errs.InvalidMessage.Errorf("a retry topic takes no batch")
	}
	if err := p.admitRetries(group); err != nil {
		return nil, err
	}
	if !isDeadLetter(&s.Messages[0], p.maxRetries(group, s.MaxRetries), p.locks.HoldsAny(group, time.Now())) {
		return nil, nil
	}
	t, err := p.deadLetterTopic(ctx, group)
	if err != nil {
		return nil, err
	}
	p.stats.GroupMeters(record.RetryPrefix+group, group).Dead.Add(1)
	return t.Queues()[0], nil
}

// submitHalf also notes this client as the one to ask about the transaction.
func (p *Producer) submitHalf(ctx context.Context, q *store.Queue, half *record.Message, checkAt int64) (store.Receipt, error) {
	if err := p.admitHalf(); err != nil {
		return store.Receipt{}, err
	}
	receipt, err := q.Prepare(ctx, half, checkAt)
	if err == nil {
		p.senders.sent(p.session, half.Properties.Get(record.PropertyProducerGroup), receipt.LogOffset)
	}
	return receipt, err
}

// sentBefore repeats what the first send of a duplicate was told.
func (p *Producer) sentBefore(s *send, originals []store.Original) Sent {
	p.ids = p.ids[:0]
	for _, o := range originals {
		p.ids = append(p.ids, MessageID{o.StoreHost, o.LogOffset})
	}
	first := originals[0]
	return Sent{Receipt{first.Receipt, true}, first.QueueID, first.QueueOffset, p.ids, s.uniqueKey, ""}
}
