package pop

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// clockTolerance is how far in the future a lease may have begun. One that is further is from a clock that has been set back, and is over.
const clockTolerance = time.Minute

// A Cursor is a group in a queue.
type Cursor struct {
	share *Share
	queue *store.Queue
	// hasRetries says that the queue is of one of the group's retry topics.
	hasRetries bool
	// isStored says that the log has a window. Next and inFlight are its Progress, and held counts its ranges that have holders.
	isStored             atomic.Bool
	next, inFlight, held atomic.Int64
	readiness

	// lock guards the rest, and is held while the queue is read and the log appended to.
	lock   wait.SlowLock
	window lease.Window
	// leased has the window's ranges but for its tail, the earliest deadline first.
	leased *btree.BTreeG[lease.Range]
	// skipped is the one change that the log may lack. It ends where the tail begins.
	skipped lease.Change
	// last covers every change that the log has.
	last store.Receipt
	// ordered is as the last consumer asked, and attemptID is that consumer's.
	ordered   bool
	attemptID string
	// unsavedOffset says that the committed offset must be in the log before the next lease is.
	unsavedOffset bool
	closed        bool
}

func newCursor(s *Share, q *store.Queue) *Cursor {
	owner, _, _ := record.SplitRetryTopic(q.Topic().Name())
	c := &Cursor{share: s, queue: q, hasRetries: owner == s.group, window: lease.NewWindow()}
	c.leased = btree.NewBTreeGOptions(func(a, b lease.Range) bool {
		return a.Deadline < b.Deadline || a.Deadline == b.Deadline && a.From < b.From
	}, btree.Options{NoLocks: true, Degree: 16})
	c.watcher = store.NewWatcher(func(error) { s.noteMessage(c) })
	return c
}

func costOfCursor(group string) int64 { return int64(cursorCost + len(group)) }

func (c *Cursor) cost() int64 { return costOfCursor(c.share.group) }

// leaseIndex keeps a cursor's deadlines and counts in step with its window.
type leaseIndex Cursor

func (x *leaseIndex) Add(r lease.Range) {
	if !r.IsTail() {
		x.leased.Set(r)
		x.count(r, 1)
	}
}

func (x *leaseIndex) Remove(r lease.Range) {
	if !r.IsTail() {
		x.leased.Delete(r)
		x.count(r, -1)
	}
}

func (x *leaseIndex) count(r lease.Range, sign int64) {
	x.inFlight.Add(sign * r.Len())
	x.share.inFlight.Add(sign * r.Len())
	x.share.table.live.Add(sign * min(r.Len(), MaxInFlight) * leaseCost)
	if r.Holder != 0 {
		x.held.Add(sign)
		x.share.held.Add(sign)
	}
}

// apply changes the window alone.
func (c *Cursor) apply(changes []lease.Change) {
	for _, change := range changes {
		c.window.Apply(change, (*leaseIndex)(c))
		c.isStored.Store(change.Op != lease.Drop)
	}
	c.next.Store(c.window.Tail().From)
}

// commit puts changes into the log and the window, and has the committed offset follow.
func (c *Cursor) commit(ctx context.Context, changes ...lease.Change) error {
	if len(changes) == 0 {
		return nil
	}
	changes = c.withSkipped(changes)
	receipt, err := c.share.table.store.Leases().Submit(ctx, c.share.group, c.queue, changes...)
	if err == nil {
		c.noteSubmitted(receipt, changes)
	}
	return err
}

func (c *Cursor) withSkipped(changes []lease.Change) []lease.Change {
	if c.skipped.Len() > 0 {
		return append([]lease.Change{c.skipped}, changes...)
	}
	return changes
}

func (c *Cursor) noteSubmitted(receipt store.Receipt, changes []lease.Change) {
	start := c.window.First().From
	c.last, c.skipped = receipt, lease.Change{}
	c.apply(changes)
	c.advanceOffset(start)
}

// skip moves the tail past messages that the filter has passed over. The log hears of that with the next change,
// or a consumer that waits for a rare tag would cause an fsync after each one of the producers'.
func (c *Cursor) skip(to int64) {
	start := c.window.First().From
	if c.skipped.Len() == 0 {
		c.skipped = lease.Finish(c.window.Tail().From, to)
	}
	c.skipped.To = to
	c.window.Apply(c.skipped, (*leaseIndex)(c))
	c.next.Store(to)
	c.advanceOffset(start)
}

// advanceOffset has the committed offset follow, if the window no longer begins at start.
func (c *Cursor) advanceOffset(start int64) {
	if first := c.window.First().From; first > start {
		_ = c.share.table.offsets.Advance(c.share.group, c.queue, first) // It has an offset, so only a deleted topic fails.
	}
}

// change runs do under the lock, and then lists the cursor by what it has to give.
func (c *Cursor) change(ctx context.Context, do func() error) (store.Receipt, error) {
	if err := c.lock.LockContext(ctx); err != nil {
		return store.Receipt{}, err
	}
	defer c.lock.Unlock()
	if c.closed {
		return store.Receipt{}, errClosed
	}
	err := do()
	c.arm()
	return c.last, err
}

func (c *Cursor) now() int64 { return c.share.table.store.Now().UnixMilli() }

// follow goes to the group's committed offset if that has been reset, or is ahead.
func (c *Cursor) follow(ctx context.Context) error {
	table, group := c.share.table.offsets, c.share.group
	switch at, start := table.Position(group, c.queue), c.window.First().From; {
	case at.IsRedirect:
		if err := c.commit(ctx, lease.Restart(at.Offset)...); err != nil {
			return err
		}
		c.unsavedOffset = true // After a crash, the redirect would undo acknowledgements.
		if err := table.Arrive(group, c.queue, at.Offset); err != nil {
			return err
		}
	case at.Offset > start:
		if err := c.commit(ctx, lease.Finish(start, at.Offset)); err != nil {
			return err
		}
	}
	if c.unsavedOffset {
		if _, err := table.Save(ctx); err != nil {
			return err
		}
		c.unsavedOffset = false
	}
	return nil
}

// isOver reports whether a lease no longer hides its messages.
func isOver(l lease.Lease, now int64) bool {
	return l.Deadline <= now || l.LeasedAt > now+clockTolerance.Milliseconds()
}

// due returns a range that can be given out again. In an ordered queue that is the first, once no lease at all is running.
func (c *Cursor) due(now int64) (r lease.Range, ok bool) {
	earliest, ok := c.leased.Min()
	switch {
	case !ok:
		return r, false
	case c.ordered:
		return c.window.First(), c.hiddenUntil(now) == now
	case isOver(earliest.Lease, now):
		return earliest, true
	}
	latest, _ := c.leased.Max() // Those from before the clock was set back sort last.
	return latest, isOver(latest.Lease, now)
}

// hiddenUntil returns the end of the last lease that is running, or now if none is.
func (c *Cursor) hiddenUntil(now int64) int64 {
	for r := range c.leased.Reverse {
		if r.Deadline <= now {
			break
		}
		if !isOver(r.Lease, now) {
			return r.Deadline
		}
	}
	return now
}

// arm has the share list the cursor now, or when a message arrives or a lease ends.
func (c *Cursor) arm() {
	now, tail := c.now(), c.window.Tail().From
	_, isDue := c.due(now)
	first, hasLeases := c.leased.Min()
	isBlocked := c.ordered && hasLeases
	if isDue || !isBlocked && tail < c.queue.Visible() {
		c.share.list(c)
		return
	}
	wakeAt := now
	if isBlocked {
		wakeAt = c.hiddenUntil(now)
	} else if hasLeases {
		wakeAt = first.Deadline
	}
	if c.share.unlist(c, time.Duration(wakeAt-now)*time.Millisecond, !isBlocked) {
		c.watcher.Watch(c.queue, tail)
	}
}

// isBlank reports whether the window is as a new one, here and in the log.
func (c *Cursor) isBlank() bool { return !c.isStored.Load() && c.skipped.Len() == 0 }

// Move runs commit, which sets and saves the group's offset, and has the cursor go there. If the group now pulls, it drops the window instead.
func (c *Cursor) Move(ctx context.Context, offset int64, pulls bool, commit func() (store.Receipt, error)) (store.Receipt, error) {
	receipt, err := c.change(ctx, func() error {
		saved, err := commit()
		if c.last.Before(saved) {
			c.last = saved
		}
		switch {
		case err != nil || c.isBlank():
			return err
		case pulls:
			return c.commit(ctx, lease.Change{Op: lease.Drop})
		}
		return c.commit(ctx, lease.Restart(offset)...)
	})
	if errors.Is(err, errClosed) {
		return commit()
	}
	return receipt, err
}

// Reset ends the leases from before a reset of the group's offset. It leaves the redirect to whichever kind of consumer comes first.
func (c *Cursor) Reset(ctx context.Context) (store.Receipt, error) {
	receipt, err := c.change(ctx, func() error {
		if at := c.share.table.offsets.Position(c.share.group, c.queue); at.IsRedirect && !c.isBlank() {
			return c.commit(ctx, lease.Restart(at.Offset)...)
		}
		return nil
	})
	return receipt, ignoreClosed(err)
}

// forget drops the window from the log, and closes the cursor before anybody can make another.
func (c *Cursor) forget(ctx context.Context) error {
	_, err := c.change(ctx, func() error {
		if c.isStored.Load() {
			if err := c.commit(ctx, lease.Change{Op: lease.Drop}); err != nil && c.queue.Topic().Err() == nil {
				return err
			}
		}
		c.closed = true
		return nil
	})
	return ignoreClosed(err)
}

// reopen undoes the closing by forget, for a group that is not deleted after all.
func (c *Cursor) reopen() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.closed = false
	c.arm()
}

func (c *Cursor) close() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.closed = true
	c.apply([]lease.Change{{Op: lease.Drop}})
	if c.share.remove(c) {
		c.watcher.Cancel()
	}
}

// errClosed is what a cursor says once its topic or its group has been deleted.
var errClosed = errors.New("the cursor is closed")

func ignoreClosed(err error) error {
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}
