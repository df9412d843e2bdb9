package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// TopicProgress is how far a group has come in a topic.
type TopicProgress struct {
	Topic string
	// Queues are those of the topic's route, by id.
	Queues []QueueProgress
	// Rate is the messages a second that the group pulled in the last minute.
	Rate float64
}

// QueueProgress is a lag with the store time of the message before Committed, or 0.
type QueueProgress struct {
	QueueLag
	LastConsumed int64
}

// A Risk is a queue in which a group has lost messages, or may.
type Risk struct {
	QueueLag
	// Overdue counts the uncommitted messages that are past their retention age, and Lost those that were deleted.
	Overdue, Lost int64
	// Conflict says that the group's members subscribe to the topic differently.
	Conflict bool
}

// Progress covers the named topics that exist or, given none, those in which the group has offsets.
func (g Groups) Progress(ctx context.Context, user *auth.Principal, group string, named []string, buffers ReadBuffers) (progress []TopicProgress, risks []Risk, err error) {
	err = checkGroup(user, group)
	for _, name := range named {
		err = cmp.Or(err, user.Allow(auth.Subscribe, []byte(name)))
	}
	if err != nil {
		return nil, nil, err
	}
	conflicts, atRisk := g.consumers.Conflicts(group), named
	if len(named) == 0 {
		named = g.offsets.Topics(group)
		atRisk = slices.Concat(named, conflicts, []string{record.RetryPrefix + group, record.DeadLetterPrefix + group})
	}
	for _, t := range g.findAll(named) {
		p, err := g.progress(ctx, group, t, buffers)
		if err != nil {
			return nil, nil, err
		}
		progress = append(progress, p)
	}
	risks, err = g.risks(ctx, group, g.findAll(atRisk), conflicts)
	return progress, risks, err
}

// EachProgress shows use every listed group, by name, in the topics in which it has offsets.
func (g Groups) EachProgress(ctx context.Context, user *auth.Principal, onlyOrdered bool, buffers ReadBuffers, use func(group string, progress []TopicProgress) error) error {
	listed, err := g.List(user)
	delete(listed, record.RedriveGroup)
	for _, group := range slices.Sorted(maps.Keys(listed)) {
		var progress []TopicProgress
		for _, t := range g.findAll(g.offsets.Topics(group)) {
			if onlyOrdered && !t.Order {
				continue
			}
			p, err := g.progress(ctx, group, t, buffers)
			if err != nil {
				return err
			}
			progress = append(progress, p)
		}
		if err := use(group, progress); err != nil {
			return err
		}
	}
	return err
}

// findAll returns the named topics that exist, each once, by name.
func (g Groups) findAll(names []string) (found []*topics.Topic) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if t := g.topics.Find([]byte(name)); t != nil {
			found = append(found, t)
		}
	}
	return found
}

func (g Groups) progress(ctx context.Context, group string, t *topics.Topic, buffers ReadBuffers) (p TopicProgress, err error) {
	p.Topic = t.Name()
	if meters := g.stats.Find(t.Name(), group); meters != nil {
		p.Rate = meters.Gets.MessageRate(stats.Minute, time.Now())
	}
	for _, q := range t.Queues()[:t.ReadQueues] {
		l := QueueProgress{QueueLag: g.queueLag(group, q)}
		if l.Oldest, l.End, err = q.Bounds(ctx); err != nil {
			return p, err
		}
		if l.LastConsumed, err = storeTimeAt(ctx, q, l.Committed-1, buffers); err != nil {
			return p, err
		}
		p.Queues = append(p.Queues, l)
	}
	return p, nil
}

func (g Groups) risks(ctx context.Context, group string, among []*topics.Topic, conflicts []string) (risks []Risk, err error) {
	overdueUntil := map[*store.Queue]int64{}
	for _, unread := range g.store.Retained().Unread[group] {
		overdueUntil[unread.Queue] = unread.To
	}
	for _, t := range among {
		_, conflict := slices.BinarySearch(conflicts, t.Name())
		for _, q := range t.Queues() {
			r := Risk{QueueLag: g.queueLag(group, q), Lost: q.Lost(group), Conflict: conflict}
			if !r.HasCommitted && t.Name() == record.DeadLetterPrefix+group {
				r.QueueLag = g.queueLag(record.RedriveGroup, q)
			}
			if r.Oldest, r.End, err = q.Bounds(ctx); err != nil {
				return nil, err
			}
			r.Overdue = max(overdueUntil[q]-r.FirstUncommitted(), 0)
			if r.HasCommitted { // A crash can come between an expiry and its count.
				r.Lost = max(r.Lost, r.Oldest-r.Committed)
			}
			// A lowered count of queues leaves their messages where no consumer looks.
			if isStranded := q.ID() >= t.ReadQueues && r.Lag() > 0; r.Overdue+r.Lost > 0 || r.Conflict || isStranded {
				risks = append(risks, r)
			}
		}
	}
	return risks, nil
}
