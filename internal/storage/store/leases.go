package store

import (
	"context"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// Leases records what the groups that consume by POP have been given, and are done with. The caller decides all of that.
type Leases struct {
	*core
	damage   *damageTracker
	table    *leaseTable
	catalog  *catalogTable
	appender *appender
	// mu keeps changes out of a snapshot that is being written. It is taken after the Catalog's.
	mu wait.SlowLock
}

// Submit appends changes to a group's window in a queue. A crash or an error may keep only the first of them, but never parts the first two.
func (l *Leases) Submit(ctx context.Context, group string, q *Queue, changes ...lease.Change) (receipt Receipt, err error) {
	if len(group) > record.MaxNameLength {
		return Receipt{}, fmt.Errorf("%w: %w", ErrInvalid, record.CheckGroup(group))
	}
	for _, change := range changes {
		if !change.IsValid() {
			return Receipt{}, invalid("the change %+v of the leases of group %s is malformed", change, group)
		}
	}
	// A window that was replayed across damage may lack acks that a replica has. A new lease would outlast their repair.
	if err := l.damage.checkDerived(backgroundTimeout); err != nil {
		return Receipt{}, err
	}
	if err := l.useExtendedFrames(); err != nil {
		return Receipt{}, err
	}
	for _, frame := range leaseFrames(windowKey{q.topic.id, uint32(q.id), group}, changes) {
		err = l.withLock(ctx, &l.mu, func() (err error) {
			receipt.end, err = l.appender.appendControl(ctx, priorityControl, frame, q.topic.Err)
			return err
		})
		if err != nil {
			return Receipt{}, err
		}
	}
	return receipt, nil
}

// A GroupWindow is the window of a group in a queue.
type GroupWindow struct {
	Group string
	Queue *Queue
	// Changes make a new window into it.
	Changes []lease.Change
}

// Windows returns all that the applied log has, by topic id, queue and group.
func (l *Leases) Windows() (all []GroupWindow) {
	for w := range l.table.copy().Scan {
		if t := l.catalog.topicByID(w.topic); t != nil && int(w.queue) < len(t.Queues()) {
			all = append(all, GroupWindow{w.group, t.Queues()[w.queue], w.Changes()})
		}
	}
	return all
}
