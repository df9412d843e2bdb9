package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/uringmq/uringmq/flush"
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
	frames, err := l.framesFor(group, q, changes)
	if err != nil {
		return Receipt{}, err
	}
	for _, frame := range frames {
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

// SubmitWithMessage is Submit for a few changes that also appends a message to a queue. A crash keeps all of that or none.
func (l *Leases) SubmitWithMessage(ctx context.Context, group string, q *Queue, changes []lease.Change, to *Queue, m *record.Message) (receipt Receipt, err error) {
	frames, err := l.framesFor(group, q, changes)
	if err != nil {
		return Receipt{}, err
	}
	one := []outgoing{newOutgoing(to, kindMessage, []record.Message{*m}, trailer{})}
	if err := cmp.Or(m.Check(), l.appender.checkFits(reservationSize(one, frames)-min(m.Allowance(), flush.AppendSlack))); err != nil {
		return Receipt{}, err
	}
	if err := l.appender.checkpointer.awaitRoom(ctx); err != nil {
		return Receipt{}, err
	}
	err = l.withLock(ctx, &l.mu, func() (err error) {
		receipt, err = l.appender.appendIf(ctx, priorityLocked, one, frames, q.topic.Err)
		return err
	})
	return receipt, err
}

// framesFor fails unless the changes are valid, and the log may get them now.
func (l *Leases) framesFor(group string, q *Queue, changes []lease.Change) ([]control, error) {
	if len(group) > record.MaxNameLength {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, record.CheckGroup(group))
	}
	for _, change := range changes {
		if !change.IsValid() {
			return nil, invalid("the change %+v of the leases of group %s is malformed", change, group)
		}
	}
	// A window that was replayed across damage may lack acks that a replica has. A new lease would outlast their repair.
	if err := l.damage.checkDerived(backgroundTimeout); err != nil {
		return nil, err
	}
	if err := l.useExtendedFrames(); err != nil {
		return nil, err
	}
	return leaseFrames(windowKey{q.topic.id, uint32(q.id), group}, changes), nil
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
