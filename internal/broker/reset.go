package broker

import (
	"context"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A ResetRequest moves a group in a topic.
type ResetRequest struct {
	Group, Topic string
	// QueueID is negative for all the queues.
	QueueID int64
	// Offset, unless it is -1, is the target in one queue. Otherwise Time is, in Unix milliseconds. A negative time is the end.
	Offset, Time int64
	// OnlyBack skips no message: a committed offset that has not passed the target stays.
	OnlyBack bool
}

// A QueueOffset is an offset in one queue of a topic.
type QueueOffset struct {
	QueueID int
	Offset  int64
}

// Reset moves a group, live members included, and returns where it stands now. It waits for the disk.
func (g Groups) Reset(ctx context.Context, user *auth.Principal, r *ResetRequest) ([]QueueOffset, error) {
	queues, err := g.queuesToReset(user, r)
	if err != nil {
		return nil, err
	}
	var targets []offsets.Target
	var result []QueueOffset
	for _, q := range queues {
		offset, err := r.target(ctx, q)
		if err != nil {
			return nil, err
		}
		hasPassed := true
		if at := g.queueLag(r.Group, q); r.OnlyBack && at.HasCommitted && at.Committed <= offset {
			// Under POP a group can be done with messages beyond its offset.
			hasPassed, offset = at.IsPop && at.Pulled > offset, at.Committed
		}
		if hasPassed {
			targets = append(targets, offsets.Target{Queue: q, Offset: offset})
		}
		result = append(result, QueueOffset{q.ID(), offset})
	}
	ctx, cancel := context.WithTimeout(ctx, g.config.StoreTimeout)
	defer cancel()
	_ = g.settings.Ensure(ctx, r.Group) // Retention goes by listed groups. The save fails for the same reasons.

	if g.consumers.Mode(r.Group).IsBroadcast() { // Each member keeps its own offsets.
		return result, g.resetMembers(r, result)
	}
	return result, g.resetOffsets(ctx, r, targets)
}

func (g Groups) queuesToReset(user *auth.Principal, r *ResetRequest) ([]*store.Queue, error) {
	if err := checkGroup(user, r.Group); err != nil {
		return nil, err
	}
	if g.config.isSlave() {
		return nil, errs.ErrIsSlave
	}
	t, err := g.findTopic(user, auth.Subscribe, []byte(r.Topic))
	if err != nil {
		return nil, err
	}
	queues := t.Queues()[:t.ReadQueues]
	if r.QueueID >= 0 {
		q, err := t.Queue(r.QueueID)
		if err != nil {
			return nil, err
		}
		queues = []*store.Queue{q}
	}
	if !isSystemGroup(r.Group) && !g.groupExists(r.Group) && g.consumers.Members(r.Group) == nil {
		return nil, errs.GroupNotFound.Errorf("group %s does not exist", r.Group)
	}
	return queues, nil
}

func (r *ResetRequest) target(ctx context.Context, q *store.Queue) (int64, error) {
	oldest, end, err := q.Bounds(ctx)
	switch byTime := r.QueueID < 0 || r.Offset == -1; {
	case err != nil:
		return 0, err
	case byTime && r.Time < 0:
		return end, nil
	case byTime:
		return q.Search(ctx, r.Time)
	case r.Offset < oldest || r.Offset > end:
		return 0, errs.OutOfRange.Errorf("offset %d is not between %d and %d", r.Offset, oldest, end)
	}
	return r.Offset, nil
}

func (g Groups) resetOffsets(ctx context.Context, r *ResetRequest, targets []offsets.Target) error {
	if err := g.offsets.Reset(r.Group, targets); err != nil {
		return err
	}
	for _, target := range targets {
		g.stats.ForgetPulled(r.Topic, r.Group, target.Queue.ID())
	}
	g.invalidate(r.Group)
	receipt, err := g.offsets.Save(ctx)
	for _, target := range targets {
		if cursor := g.pop.Cursor(r.Group, target.Queue); cursor != nil && err == nil {
			var restarted store.Receipt
			if restarted, err = cursor.Reset(ctx); receipt.Before(restarted) {
				receipt = restarted
			}
		}
	}
	if err == nil {
		err = g.store.Await(ctx, receipt)
	}
	if err != nil {
		return errs.DiskSlow.Errorf("the reset is in effect, but the disk has not confirmed it: %v", err)
	}
	return nil
}

// resetMembers waits for none of them to read, and names the first that cannot be told.
func (g Groups) resetMembers(r *ResetRequest, to []QueueOffset) (failure error) {
	for _, m := range g.consumers.Members(r.Group) {
		if err := m.Conn.client.ResetOffsets(m.Library, r, to); err != nil && failure == nil {
			failure = errs.Unreachable.Errorf("the reset has not reached every member: %q has missed it: %v", m.ID, err)
		}
	}
	return failure
}
