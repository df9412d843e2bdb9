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
		if !isNext && len(l.uniqueKey()) == 0 {
			c.warn(fmt.Sprintf("dead letter %s has no unique key by which to find its copy, so a redrive of all will send it again", l.id()))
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
		if r.lacks[QueueRef{Topic: topic, Broker: target.name}] || record.CheckTopic(topic) != nil {
			continue
		}
		// The retries from before the letter need not be read.
		copies, _, err := target.query(ctx, topic, string(l.uniqueKey()), timeOf(l.StoreTime()), math.MaxInt64)
		if client.HasCode(err, wire.NoTopic) {
			r.lacks[QueueRef{Topic: topic, Broker: target.name}] = true
		} else if err != nil {
			return false, fmt.Errorf("looking for a copy of the dead letter at offset %d: %w", l.QueueOffset(), err)
		}
		if slices.ContainsFunc(copies, func(c record.Record) bool { return string(c.Properties().Get(propertyRedriven)) == l.id() }) {
			return true, nil
		}
	}
	return false, nil
}
