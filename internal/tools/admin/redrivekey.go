package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A dead letter that is sent back out of turn cannot move the bookmark, so its copy is the record of that: it has the
// letter's offset id in propertyRedriven. The key index finds the copy, which follows the letter in the log and so outlasts it.
// uringmq's brokers are also told of the letter, since they count dead letters without reading any message.
const propertyRedriven = "URINGMQ_REDRIVEN"

// DeadLettersWithKey is DeadLetters for those that have a key, a unique key or an offset id.
func (c *Cluster) DeadLettersWithKey(ctx context.Context, group, key string, use func(Message) error) error {
	return c.redriver(group).eachWithKey(ctx, key, func(l deadLetter) error { return use(l.queue.broker.describe(l.Record)) })
}

// RedriveKey is Redrive for those. The others stay as they are, and no later run sends these again.
func (c *Cluster) RedriveKey(ctx context.Context, group, key string, use func(Message) error) error {
	r := c.redriver(group)
	return r.eachWithKey(ctx, key, func(l deadLetter) error {
		ctx := context.WithoutCancel(ctx)
		bookmark, err := l.queue.bookmark(ctx)
		if err != nil {
			return err
		}
		isNext := l.QueueOffset() == bookmark
		if err := r.send(ctx, l, isNext); err != nil {
			return err
		}
		if isNext {
			if err := r.passSent(ctx, l.queue); err != nil {
				c.warn(fmt.Sprintf("the letters that were sent back earlier still count as dead letters: %v", err))
			}
		}
		return use(l.queue.broker.describe(l.Record))
	})
}

func (r *redriver) eachWithKey(ctx context.Context, key string, use func(deadLetter) error) error {
	queues, err := r.queues(ctx)
	if err != nil || queues == nil {
		return err
	}
	return r.find(ctx, Search{Key: key, Topic: queues[0].Topic}, func(b *broker, found record.Record) error {
		at := slices.IndexFunc(queues, func(q Queue) bool { return q.broker == b && q.Queue == int(found.QueueID()) })
		if at < 0 || found.QueueOffset() == record.PendingOffset {
			return nil
		}
		l := deadLetter{queues[at], found}
		if bookmark, err := l.queue.bookmark(ctx); err != nil || l.QueueOffset() < bookmark {
			return err
		}
		if isSent, err := r.isSent(ctx, l); err != nil || isSent {
			return err
		}
		return use(l)
	})
}

// mark tells a letter's broker that it has been sent back out of turn. That has happened either way, so a failure is only a warning.
func (r *redriver) mark(ctx context.Context, l deadLetter) {
	_, err := l.queue.broker.do(ctx, with(l.queue.queue().Request(wire.MarkRedriven), client.Fields{"queueOffset": fmt.Sprint(l.QueueOffset())}))
	if err != nil && !client.HasCode(err, wire.UnknownRequest) {
		r.warn(fmt.Sprintf("dead letter %s has been sent back, but still counts as one: %v", l.id(), err))
	}
	if err != nil && len(l.uniqueKey()) == 0 {
		r.warn(fmt.Sprintf("dead letter %s has no unique key by which to find its copy, so a redrive of all will send it again", l.id()))
	}
}

// isRedriven reports whether the broker knows a letter as sent back out of turn.
func (q Queue) isRedriven(offset int64) bool {
	_, found := slices.BinarySearch(q.redriven, offset)
	return found
}

// passSent moves the bookmark past the letters just beyond it that were sent back out of turn.
func (r *redriver) passSent(ctx context.Context, q Queue) error {
	errWaiting := errors.New("this letter is still to be sent back")
	err := readDeadLetters(ctx, q, func(q Queue, found record.Record) error {
		l := deadLetter{q, found}
		isSent, err := r.isSent(ctx, l)
		if err != nil {
			return err
		}
		if !isSent {
			return errWaiting
		}
		return l.pass(ctx)
	})
	if errors.Is(err, errWaiting) {
		return nil
	}
	return err
}

// isSent reports whether a letter has been sent back out of turn.
func (r *redriver) isSent(ctx context.Context, l deadLetter) (bool, error) {
	if l.queue.isRedriven(l.QueueOffset()) {
		return true, nil
	}
	target, err := r.target(ctx, l)
	// A user who may not see the retry topic can list the letters, and send none.
	if client.HasCode(err, wire.NoTopic) || client.HasCode(err, wire.NoPermission) || len(l.uniqueKey()) == 0 {
		return false, nil
	} else if err != nil {
		return false, err
	}
	topics := []string{record.RetryPrefix + r.group}
	if origin := l.Properties().Get(record.PropertyRetryTopic); len(origin) > 0 {
		topics = append(topics, record.PopRetryTopic(r.group, string(origin)))
	}
	for _, topic := range topics {
		copies, err := r.copiesIn(ctx, target, topic, l)
		if err != nil {
			return false, fmt.Errorf("looking for a copy of the dead letter at offset %d: %w", l.QueueOffset(), err)
		}
		if slices.ContainsFunc(copies, func(c record.Record) bool { return string(c.Properties().Get(propertyRedriven)) == l.id() }) {
			return true, nil
		}
	}
	return false, nil
}

// copiesIn first asks whether the topic exists, since a broker logs a search in one that does not.
func (r *redriver) copiesIn(ctx context.Context, b *broker, topic string, l deadLetter) ([]record.Record, error) {
	at := QueueRef{Topic: topic, Broker: b.name}
	if _, isKnown := r.has[at]; !isKnown && record.CheckTopic(topic) == nil {
		config, err := b.topicConfig(ctx, topic)
		if err != nil {
			return nil, err
		}
		r.has[at] = config != nil
	}
	if !r.has[at] {
		return nil, nil
	}
	// The retries from before the letter need not be read.
	copies, _, err := b.query(ctx, topic, string(l.uniqueKey()), timeOf(l.StoreTime()), math.MaxInt64)
	return copies, err
}
