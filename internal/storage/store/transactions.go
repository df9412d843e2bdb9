package store

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// Prepare submits a half message, which enters no queue until Settle says so. The
// receipt's LogOffset is its handle. From checkAt on, Overdue lists it.
func (q *Queue) Prepare(ctx context.Context, message *record.Message, checkAt int64) (Receipt, error) {
	return q.submitHalf(ctx, message, trailer{due: checkAt})
}

// Reopen makes a half message of one that was settled, under the handle that it had, and returns once
// Settle can find it. The caller must make sure that the handle is not undecided, and was never committed.
func (q *Queue) Reopen(ctx context.Context, handle int64, message *record.Message, checkAt int64) error {
	receipt, err := q.submitHalf(ctx, message, trailer{handle, checkAt})
	if err != nil {
		return err
	}
	return q.topic.store.pipeline.Sync(ctx, receipt.end)
}

func (q *Queue) submitHalf(ctx context.Context, message *record.Message, t trailer) (Receipt, error) {
	return q.topic.store.appender.submit(ctx, []outgoing{newOutgoing(q, kindHalf, []record.Message{*message}, t)})
}

// Transactions commits half messages or rolls them back.
type Transactions struct {
	*pendingMover
	table *halfTable
	state *Catalog
	// mu keeps a half message from being settled twice, or relocated after it was settled.
	mu wait.SlowLock
	// prunedAt is where the log started when the rollback keys of expired transactions were last deleted.
	prunedAt atomic.Int64
}

// Overdue returns the handles of the half messages whose checkAt has come, in order.
func (t *Transactions) Overdue(now int64) []int64 {
	handles := t.table.dueBy(now)
	slices.Sort(handles)
	return handles
}

// An Outcome is what becomes of a half message. The zero value leaves it undecided.
type Outcome struct {
	Decided bool
	// Queue is the one that Message enters, or nil for a rollback.
	Queue   *Queue
	Message record.Message
}

// Settle calls decide with the undecided half message that has the handle, and with its
// queue. It then submits the outcome. The record is valid until Settle returns. For a handle
// that is settled, or was never one, it returns ErrNotFound.
func (t *Transactions) Settle(ctx context.Context, handle int64, decide func(record.Record, *Queue) (Outcome, error)) (receipt Receipt, err error) {
	// In the flush mode memory, a producer can have its response before the frame is applied.
	if handle >= t.pipeline.Committer.Applied() {
		if _, err := t.readableEnd(ctx); err != nil {
			return Receipt{}, err
		}
	}
	if err := t.enterToAppend(ctx); err != nil {
		return Receipt{}, err
	}
	defer t.leave()
	var out Records
	defer out.Release()
	err = t.withLock(ctx, &t.mu, func() error {
		h, entry := t.table.find(handle)
		if h == nil || h.settled {
			return fmt.Errorf("%w: no undecided transaction has the log offset %d", ErrNotFound, handle)
		}
		loaded, err := t.load([]timerindex.Entry{entry}, kindHalf, &out)
		if err != nil {
			return err
		}
		// A half message that cannot be read is rolled back.
		outcome, lost := Outcome{Decided: true}, len(loaded) == 0
		if !lost {
			outcome, err = decide(loaded[0].record, loaded[0].queue)
		}
		if err != nil || !outcome.Decided {
			return err
		}
		if receipt, err = t.appendOutcome(ctx, handle, outcome); err != nil {
			return err
		}
		h.settled = true
		if lost {
			return fmt.Errorf("%w: the half message at log offset %d is damaged, or its topic deleted", ErrNotFound, handle)
		}
		return nil
	})
	return receipt, err
}

func (t *Transactions) appendOutcome(ctx context.Context, handle int64, outcome Outcome) (Receipt, error) {
	if outcome.Queue == nil {
		return t.appender.append(ctx, priorityLocked, nil, new(rollbackFrame(handle)))
	}
	if err := outcome.Message.Check(); err != nil {
		return Receipt{}, err
	}
	committed := pendingMessage{queue: outcome.Queue, trailer: trailer{handle: handle}, message: [1]record.Message{outcome.Message}}
	return t.appender.append(ctx, priorityLocked, []outgoing{committed.release()}, nil)
}

// isUnsettled needs the lock.
func (t *Transactions) isUnsettled(handle int64) bool {
	h, _ := t.table.find(handle)
	return h != nil && !h.settled
}

// isUndecided returns false only once the key index shows the outcome.
func (t *Transactions) isUndecided(ctx context.Context, handle int64) (bool, error) {
	if err := t.mu.LockContext(ctx); err != nil {
		return false, err
	}
	undecided := t.isUnsettled(handle)
	t.mu.Unlock()
	if undecided {
		return true, nil
	}
	return false, t.syncAll(ctx)
}

// relocate copies the half messages below a log offset to the log's end, and reports whether there were any.
func (t *Transactions) relocate(below int64) (found bool, err error) {
	entries := t.table.below(below)
	slices.SortFunc(entries, timerindex.ByLogOffset)
	return len(entries) > 0, t.relocateAll(entries, kindHalf, &t.mu, func(e timerindex.Entry) bool { return t.isUnsettled(e.Handle) })
}
