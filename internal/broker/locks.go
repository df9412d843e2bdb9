package broker

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A QueueName names a queue that need not exist.
type QueueName struct {
	Topic string
	ID    int64
}

// A LockRequest is about the queues that a client consumes in order.
type LockRequest struct {
	Group, ClientID string
	Queues          []QueueName
}

// A Grant is the locks that a client has got.
type Grant struct {
	// Indexes point into the request's queues.
	Indexes []int
	// Confirm is set if a lock would not outlast a crash yet. The client must not hear of the grant before it has returned nil.
	Confirm func(context.Context) error
}

// Lock takes or renews locks. A queue that does not exist is not granted.
func (c *Consumer) Lock(ctx context.Context, user *auth.Principal, r *LockRequest) (grant Grant, err error) {
	if err := r.check(user); err != nil {
		return Grant{}, err
	}
	var held []*store.Queue
	var noRoom error
	now := time.Now()
	for i, q := range c.existing(r.Queues) {
		priority := quota.Normal
		if _, isMember := c.consumers.Membership(c.session, r.Group, q.Topic().Name()); isMember {
			priority = quota.High
		}
		granted, err := c.locks.Lock(r.Group, q, r.ClientID, now, priority)
		noRoom = cmp.Or(noRoom, err)
		if granted {
			grant.Indexes, held = append(grant.Indexes, i), append(held, q)
		}
	}
	// An error would take from the client the locks that it has renewed.
	if noRoom != nil && len(held) == 0 {
		return Grant{}, errs.NoMemory.Errorf("there is no room for another lock of group %s: %v", r.Group, noRoom)
	}
	// A renewal must not wait for the disk, or a stall would stop every orderly consumer.
	if !slices.ContainsFunc(held, func(q *store.Queue) bool { return !c.locks.IsConfirmed(r.Group, q) }) {
		return grant, nil
	}
	// Consumers must be able to drain a store that is full or has failed, so then the lock is in memory alone.
	receipt, err := c.locks.Save(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return Grant{}, err
	}
	if group, clientID := r.Group, r.ClientID; err == nil {
		grant.Confirm = func(ctx context.Context) error {
			if err := c.await(ctx, Receipt{write: receipt}); err != nil && ctx.Err() != nil {
				return err
			}
			c.locks.Confirm(group, held, clientID)
			return nil
		}
	}
	return grant, nil
}

// Unlock frees those of the locks that are the client's.
func (c *Consumer) Unlock(ctx context.Context, user *auth.Principal, r *LockRequest) error {
	if err := r.check(user); err != nil {
		return err
	}
	for _, q := range c.existing(r.Queues) {
		c.locks.Unlock(r.Group, q, r.ClientID)
	}
	_, _ = c.locks.Save(ctx) // Losing the change only delays the next holder.
	return nil
}

func (r *LockRequest) check(user *auth.Principal) error {
	err := checkGroup(user, r.Group)
	for _, q := range r.Queues {
		err = cmp.Or(err, user.Allow(auth.Subscribe, []byte(q.Topic)))
	}
	return cmp.Or(err, checkClientID(r.ClientID))
}

// existing yields the named queues that exist, each with its index.
func (c *Consumer) existing(names []QueueName) iter.Seq2[int, *store.Queue] {
	return func(yield func(int, *store.Queue) bool) {
		for i, name := range names {
			t := c.topics.Find([]byte(name.Topic))
			if t == nil {
				continue
			}
			if q, err := t.Queue(name.ID); err == nil && !yield(i, q) {
				return
			}
		}
	}
}
