package broker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const maxAttemptIDLength = 128

// The names of package pop that front ends need.
type (
	// Deliveries are the result of a Receive.
	Deliveries = pop.Deliveries
	// A Delivery is a message that has been leased.
	Delivery = pop.Delivery
	// A Handle names one lease of a message.
	Handle = pop.Handle
)

// A ReceiveRequest asks for any messages of a topic that no other member of the group has.
type ReceiveRequest struct {
	Group, Topic string
	// QueueID is negative if any queue will do.
	QueueID int64
	Filter  groups.Subscription
	// Limits that are 0 take the defaults.
	Limits             store.ReadLimits
	Invisible, MaxWait time.Duration
	// Renew, in place of an invisible time, hides the messages until they are acknowledged, their time is changed, or the session closes.
	Renew bool
	// Ordered, which the group's settings can imply, gives out nothing of a queue while earlier messages of it are hidden.
	// A request with the AttemptID of the one that took those gets them again.
	Ordered   bool
	AttemptID string
	// FromOldest starts a group that has no offset at the oldest message, even in a queue that is not young.
	FromOldest bool
}

func (r *ReceiveRequest) check() error {
	switch {
	case record.IsPopRetryTopic(r.Topic):
		return errs.Invalid.Errorf("the messages of %s come with those of their own topic", r.Topic)
	case len(r.AttemptID) > maxAttemptIDLength:
		return errs.Invalid.Errorf("the attempt id has %d bytes, more than the limit of %d", len(r.AttemptID), maxAttemptIDLength)
	case !r.Renew && (r.Invisible <= 0 || r.Invisible > pop.MaxInvisible):
		return errs.Invalid.Errorf("the invisible time is %v: it must be above 0, and at most %v", r.Invisible, pop.MaxInvisible)
	}
	return nil
}

// Receive leases messages to the client, and returns once the leases are acknowledged as a message would be.
// If there are none it waits for up to MaxWait, and then leaves out empty. Any goroutine may call it.
// If the messages then cannot be sent to the client, the caller should Release them.
func (c *Consumer) Receive(ctx context.Context, user *auth.Principal, r *ReceiveRequest, out *Deliveries) (err error) {
	out.Reset()
	if err := cmp.Or(checkGroup(user, r.Group), r.check()); err != nil {
		return err
	}
	request := pop.Request{
		Invisible: r.Invisible, AttemptID: r.AttemptID,
		Limits: store.ReadLimits{
			Count: min(cmp.Or(max(r.Limits.Count, 0), store.DefaultReadCount), c.config.MaxPullMessages),
			Bytes: min(cmp.Or(max(r.Limits.Bytes, 0), store.DefaultReadBytes), store.DefaultReadBytes),
		},
		DeadLetter: func(ctx context.Context, failed record.Record, attempts int32, submit pop.SubmitCopy) error {
			err := c.submitDeadLetter(ctx, r.Group, failed, attempts, submit)
			if err != nil {
				c.logger.Warn("cannot store a dead letter, so the message is given out again", "group", r.Group, "topic", r.Topic, "error", err)
			}
			return err
		},
	}
	if request.Filter, err = c.filters.CompileExact(&r.Filter); err != nil {
		return err
	}
	if r.Renew {
		request.Holder = c.holder.get(c.pop)
	}
	until := time.Now().Add(min(r.MaxWait, maxFetchWait))
	share, err := c.take(ctx, user, r, &request, out)
	switch {
	case err != nil || len(out.List) > 0:
	case r.MaxWait > 0:
		err = c.takeUntil(ctx, until, share, user, r, &request, out)
	case !c.store.Options().Flush.Durable():
		// What has been acknowledged can be received, so it must be made durable first.
		if err = c.sync(ctx); err == nil {
			_, err = c.take(ctx, user, r, &request, out)
		}
	}
	if err == nil && len(out.List) == 0 {
		c.stats.Misses.Add(stats.Totals{Requests: 1})
	}
	return err
}

func (c *Consumer) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.config.StoreTimeout)
	defer cancel()
	return c.store.Sync(ctx)
}

func (c *Consumer) takeUntil(ctx context.Context, until time.Time, share *pop.Share, user *auth.Principal, r *ReceiveRequest, request *pop.Request, out *Deliveries) error {
	if err := c.parked.add(request.Filter); err != nil {
		return err
	}
	defer c.parked.remove(request.Filter)
	waiting, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for share.Wait(waiting, request) == nil {
		next, err := c.take(ctx, user, r, request, out)
		if err != nil {
			share.PassOn()
		}
		if err != nil || len(out.List) > 0 {
			return err
		}
		share = next
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return nil
}

// take makes one try. It looks everything up anew, since anything may have changed during a wait.
func (c *Consumer) take(ctx context.Context, user *auth.Principal, r *ReceiveRequest, request *pop.Request, out *Deliveries) (*pop.Share, error) {
	t, settings, err := c.admitReceive(user, r)
	if err != nil {
		return nil, err
	}
	if r.QueueID >= int64(t.ReadQueues) {
		return nil, topics.UnknownQueue(t.Name(), r.QueueID, t.ReadQueues)
	} else if r.QueueID >= 0 {
		request.Queue = t.Queues()[r.QueueID]
	}
	request.Ordered, request.MaxAttempts = r.Ordered || settings.Orderly, maxAttempts(settings)
	ctx, cancel := context.WithTimeout(ctx, c.config.StoreTimeout)
	defer cancel()
	share := c.pop.Share(r.Group, t.Topic)
	if err := c.attach(ctx, share, t, r); err != nil {
		return nil, err
	}
	meters := c.stats.GroupMeters(t.Name(), r.Group)
	meters.NoteFilter(stats.Filter{Type: r.Filter.Type, Expression: r.Filter.Expression})
	_, isMember := c.consumers.Membership(c.session, r.Group, r.Topic)
	share.NoteReceiver(min(r.MaxWait, maxFetchWait), !isMember)
	if err := share.Take(ctx, request, out); err != nil || len(out.List) == 0 {
		return share, err
	}
	if err := c.await(ctx, Receipt{write: out.Receipt()}); err != nil {
		out.Release()
		return nil, err
	}
	out.Backlog = share.Backlog()
	c.stats.Gets.Count(len(out.List), out.Size())
	meters.Gets.Count(len(out.List), out.Size())
	return share, nil
}

func maxAttempts(settings *groups.Config) int32 {
	return min(max(settings.RetryMaxTimes, 0), math.MaxInt32-1) + 1
}

func (c *Consumer) admitReceive(user *auth.Principal, r *ReceiveRequest) (*topics.Topic, *groups.Config, error) {
	if c.config.isSlave() {
		return nil, nil, errs.ErrIsSlave
	}
	t, err := c.admitRead(user, r.Group, []byte(r.Topic))
	if err != nil {
		return nil, nil, err
	}
	settings := c.settings.Get(r.Group)
	return t, settings, cmp.Or(checkReadable(t), checkMayConsume(settings), c.store.Err())
}

func (c *Consumer) attach(ctx context.Context, share *pop.Share, t *topics.Topic, r *ReceiveRequest) error {
	// Retention waits only for listed groups, and a redrive needs the retry topic's route. Behind a proxy no heartbeat sees to them.
	if !isSystemGroup(r.Group) && (!share.IsAttached() || !c.settings.Has(r.Group)) {
		if err := c.settings.Ensure(ctx, r.Group); err != nil {
			return err
		}
		_, _ = c.retryTopic(ctx, r.Group)
	}
	var retries *store.Queue
	if found := c.topics.Find(share.RetryTopic()); found != nil {
		retries = found.Queues()[0]
	}
	return share.Attach(ctx, t.ReadQueues, retries, func(q *store.Queue) (int64, error) {
		oldest, end, err := q.Bounds(ctx)
		if err != nil || r.FromOldest || oldest == end {
			return oldest, err
		}
		young, err := c.isYoung(ctx, q, func(use func(*store.Records) error) error {
			var first store.Records
			defer first.Release()
			return use(&first)
		})
		if young {
			return 0, err
		}
		return end, err
	})
}

// A holder is a session's number among those whose leases are renewed. It is given out at its first use.
type holder struct {
	once sync.Once
	id   uint32
}

// get returns 0 if the session has closed without one.
func (h *holder) get(table *pop.Table) uint32 {
	h.once.Do(func() { h.id = table.NewHolder() })
	return h.id
}

func (h *holder) drop(table *pop.Table) {
	h.once.Do(func() {})
	if h.id != 0 {
		table.DropHolder(h.id)
	}
}
