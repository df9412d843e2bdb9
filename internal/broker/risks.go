package broker

import (
	"context"
	"slices"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// risks covers the named topics and, with all, the others that bear on the group: its own two, and those in conflict.
func (b *Broker) risks(group string, names []string, all bool) (risks []wire.QueueRisk, err error) {
	conflicts := b.consumers.Conflicts(group)
	if all {
		names = slices.Concat(names, conflicts, []string{record.RetryPrefix + group, record.DeadLetterPrefix + group})
		slices.Sort(names)
	}
	held := b.store.HeldBack().Unread[group]
	aged := make(map[*store.Queue]int64, len(held))
	for _, u := range held {
		aged[u.Queue] = u.To
	}
	for _, name := range slices.Compact(names) {
		t := b.topics.Find([]byte(name))
		if t == nil {
			continue
		}
		for id, q := range t.Queues() {
			committed, known := b.offsets.Get(group, q)
			if !known && name == record.DeadLetterPrefix+group {
				committed, known = b.offsets.Get(record.RedriveGroup, q)
			}
			oldest, end, err := q.Bounds(context.Background())
			if err != nil {
				return nil, err
			}
			first := max(committed, oldest)
			r := wire.QueueRisk{Topic: name, Queue: id, Committed: committed, End: end, Held: max(aged[q]-first, 0), Lost: q.Lost(group)}
			if known { // a crash can come between an expiry and its count
				r.Lost = max(r.Lost, first-committed)
			}
			_, r.Conflict = slices.BinarySearch(conflicts, name)
			// A lowered count of queues leaves their messages where no consumer looks.
			if isStranded := id >= t.ReadQueues && first < end; r.Held+r.Lost > 0 || r.Conflict || isStranded {
				risks = append(risks, r)
			}
		}
	}
	return risks, nil
}
