package broker

import (
	"maps"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A QueueLag is where a group stands in one queue. The metrics, and the offsets that tools read, come from it.
type QueueLag struct {
	Queue *store.Queue
	// Committed is 0 unless HasCommitted. Pulled is the offset after the group's last fetch, and not below Committed.
	Committed, Pulled int64
	HasCommitted      bool
	// IsPop says that the group consumes the queue by POP, and Acked counts the messages beyond Committed that it is done with.
	IsPop bool
	Acked int64
	// Oldest and End are the queue's bounds.
	Oldest, End int64
}

// FirstUncommitted is the offset of the first message that the group can still get. Expired ones are no part of a lag.
func (l *QueueLag) FirstUncommitted() int64 { return max(l.Committed, l.Oldest) }

// FirstUnpulled is the offset of the first message that no member has.
func (l *QueueLag) FirstUnpulled() int64 { return max(l.Pulled, l.Oldest) }

// Lag counts the messages that the group has yet to commit, or to acknowledge.
func (l *QueueLag) Lag() int64 { return max(l.End-l.FirstUncommitted()-l.Acked, l.Ready()) }

// Ready counts those of them that it has not pulled.
func (l *QueueLag) Ready() int64 { return max(l.End-l.FirstUnpulled(), 0) }

// InFlight counts the rest.
func (l *QueueLag) InFlight() int64 { return l.Lag() - l.Ready() }

// queueLag leaves the bounds to its caller. They must be read afterwards, so that a busy group never seems to be beyond the end.
func (g Groups) queueLag(group string, q *store.Queue) QueueLag {
	l := QueueLag{Queue: q}
	l.Committed, l.HasCommitted = g.offsets.Get(group, q)
	l.Pulled = max(l.Committed, g.stats.Pulled(q.Topic().Name(), group, q.ID()))
	if p, isPop := g.pop.Progress(group, q); isPop {
		l.IsPop, l.Pulled, l.Acked = true, max(l.Committed, p.Next), max(p.Next-l.Committed-p.InFlight, 0)
	}
	return l
}

// A TopicLag is where a group stands in the queues of a topic's route.
type TopicLag struct {
	stats.Pair
	Queues []QueueLag
	// Conflict says that the group's members subscribe to the topic differently.
	Conflict bool
	// IsOnline says that the group has a consumer of the topic here.
	IsOnline bool
}

// committedLags covers the queues in which a listed or an online group has committed, even if it is offline now.
// It causes no sync and reads no message, so it works while the disk hangs.
func (g Groups) committedLags(listed []string, online []OnlineGroup) (lags []TopicLag) {
	conflicts, subscribed := map[stats.Pair]bool{}, map[stats.Pair]bool{}
	for _, group := range listed {
		for _, topic := range g.offsets.Topics(group) {
			conflicts[stats.Pair{Topic: topic, Group: group}] = false
		}
	}
	for _, group := range online {
		for _, s := range group.Subscriptions {
			pair := stats.Pair{Topic: s.Topic, Group: group.Group}
			_, conflicts[pair] = slices.BinarySearch(group.Conflicts, s.Topic)
			subscribed[pair] = true
		}
	}
	for _, pair := range slices.SortedFunc(maps.Keys(conflicts), stats.Pair.Compare) {
		t := g.topics.Find([]byte(pair.Topic))
		if t == nil || pair.Group == record.RedriveGroup {
			continue
		}
		lag := TopicLag{Pair: pair, Conflict: conflicts[pair], IsOnline: subscribed[pair] || g.pop.HasGuests(pair.Group, t.Topic)}
		for _, q := range t.Queues()[:t.ReadQueues] {
			// A group that keeps its own offsets, or has not begun, has no lag to show.
			if l := g.queueLag(pair.Group, q); l.HasCommitted {
				l.Oldest, _ = q.Oldest() // Without it, expired messages count too.
				l.End = q.Visible()
				lag.Queues = append(lag.Queues, l)
			}
		}
		lags = append(lags, lag)
	}
	return lags
}
