package pop

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxReads bounds how long one consumer keeps a cursor.
const maxReads = 64

// A Request asks a share for messages.
type Request struct {
	// Queue is nil if any will do.
	Queue     *store.Queue
	Filter    filters.Filter
	Limits    store.ReadLimits
	Invisible time.Duration
	// Holder, unless it is 0, has the leases renewed in place of an invisible time.
	Holder uint32
	// Ordered takes from one queue, and only from one in which no lease is running, unless that was taken under the same AttemptID.
	Ordered   bool
	AttemptID string
	// A message that has been given out MaxAttempts times goes to DeadLetter. If that fails, it is given out again.
	MaxAttempts int32
	DeadLetter  Forwarder
}

// A Handle names one lease of a message. It holds over changes of the invisible time, restarts and changes of leader.
type Handle struct {
	// Retry says that the queue is that of the group's retry topic for the topic.
	Retry            bool
	QueueID          int
	Offset, LeasedAt int64
}

// A Delivery is a message that has been leased.
type Delivery struct {
	Record record.Record
	Handle Handle
	// Attempt is 1 the first time.
	Attempt int32
}

// Deliveries are the result of a Take. They own their records, until they are used again.
type Deliveries struct {
	List []Delivery
	// The times of all the leases are in Unix milliseconds.
	LeasedAt, Deadline int64
	// Backlog estimates the messages that are left.
	Backlog int64
	// Reserve, if set, is told how many bytes the result is about to hold in all. Other consumers wait meanwhile, so it must not.
	// Its error ends the result early.
	Reserve func(bytes int) error

	buffer  []byte
	read    store.Records
	changes []lease.Change
	// from has the cursor of each delivery.
	from    []*Cursor
	receipt store.Receipt
}

// Reset empties the result.
func (d *Deliveries) Reset() {
	clear(d.List)
	clear(d.from)
	d.List, d.from, d.buffer, d.receipt, d.Backlog = d.List[:0], d.from[:0], d.buffer[:0], store.Receipt{}, 0
}

// Size is the size of all the records together.
func (d *Deliveries) Size() int { return len(d.buffer) }

// Memory is what the result keeps for its next use.
func (d *Deliveries) Memory() int { return cap(d.buffer) }

// Receipt covers the leases.
func (d *Deliveries) Receipt() store.Receipt { return d.receipt }

func (d *Deliveries) reserve(bytes int) error {
	if d.Reserve == nil {
		return nil
	}
	return d.Reserve(len(d.buffer) + bytes)
}

// A taker is one call of Take.
type taker struct {
	*Request
	out *Deliveries
}

func (t taker) isFull() bool {
	return len(t.out.List) >= t.Limits.Count || len(t.out.buffer) >= t.Limits.Bytes
}

// Take leases what the share has now, and waits only for the disk. It fails only if it has nothing, so one bad queue holds up no other.
func (s *Share) Take(ctx context.Context, r *Request, out *Deliveries) (failure error) {
	defer s.PassOn()
	defer out.read.Release()
	out.Reset()
	out.read.Reserve, out.LeasedAt = out.reserve, s.table.store.Now().UnixMilli()
	out.Deadline = out.LeasedAt + max(r.Invisible.Milliseconds(), 1)
	if r.Holder != 0 {
		out.Deadline = out.LeasedAt + renewedTime.Milliseconds()
	}
	t := taker{r, out}
	visit := func(c *Cursor) {
		failure = cmp.Or(failure, t.visit(ctx, c))
	}
	if c := s.takenBy(r.AttemptID); c != nil && r.Ordered && (r.Queue == nil || r.Queue == c.queue || c.isRetry()) {
		visit(c)
	}
	if r.Queue == nil {
		for visits, count := 0, math.MaxInt; visits < count && !t.isFull() && (!r.Ordered || len(out.List) == 0); visits++ {
			c, listed := s.nextListed()
			if c == nil {
				break
			}
			if visits == 0 {
				count = listed
			}
			visit(c)
		}
	}
	for _, c := range s.cursorsFor(r.Queue) {
		if !t.isFull() && (!r.Ordered || len(out.List) == 0) {
			visit(c)
		}
	}
	if len(out.List) > 0 {
		return nil
	}
	_ = out.reserve(0) // A wait may follow, and must hold no memory for reads that found nothing.
	return failure
}

func (t taker) visit(ctx context.Context, c *Cursor) error {
	if c.isRetry() && c.queue.Topic().Err() != nil {
		c.close()
		return nil
	}
	if !c.isReadable() && c.share.unlistUnreadable(c) {
		return nil
	}
	before := len(t.out.List)
	receipt, err := c.change(ctx, func() error {
		c.ordered = t.Ordered
		err := t.takeFrom(ctx, c)
		if t.Ordered && len(t.out.List) > before {
			c.share.noteAttempt(c, t.AttemptID)
		}
		return err
	})
	if t.out.receipt.Before(receipt) {
		t.out.receipt = receipt
	}
	if errors.Is(err, errClosed) {
		c.share.remove(c)
	}
	return ignoreClosed(err)
}

// takeFrom gives out the messages whose leases are over, and then new ones.
func (t taker) takeFrom(ctx context.Context, c *Cursor) error {
	if err := c.follow(ctx); err != nil {
		return err
	}
	if t.Ordered {
		return t.takeInOrder(ctx, c)
	}
	for range maxReads {
		// The time is that of the result, so that a message cannot get two leases of the same time.
		r, isDue := c.due(t.out.LeasedAt)
		if !isDue {
			return t.takeNew(ctx, c)
		}
		if err := t.take(ctx, c, r, r.Len()); err != nil || t.isFull() {
			return err
		}
	}
	return nil
}

func (t taker) takeInOrder(ctx context.Context, c *Cursor) error {
	if c.leased.Len() == 0 {
		return t.takeNew(ctx, c)
	}
	_, isDue := c.due(t.out.LeasedAt)
	isRepeat := !isDue && t.AttemptID != "" && t.AttemptID == c.attemptID
	if !isDue && !isRepeat {
		return nil
	}
	for at, reads := int64(0), 0; reads < maxReads && !t.isFull(); reads++ {
		r := c.window.From(at)
		if r.IsTail() {
			break
		}
		if isRepeat { // The client has not seen the last response, so that was no attempt.
			r.Attempts = max(r.Attempts-1, 0)
		}
		if err := t.take(ctx, c, r, r.Len()); err != nil {
			return err
		}
		at = min(t.out.read.Next, r.To)
	}
	return nil
}

func (t taker) takeNew(ctx context.Context, c *Cursor) error {
	tail := c.window.Tail()
	if tail.From >= c.queue.Visible() {
		return nil
	}
	room, err := c.share.room(t.Limits.Count - len(t.out.List))
	if err != nil {
		return err
	}
	return t.take(ctx, c, tail, int64(room))
}

// take makes one read of up to count messages from the start of a range. Those that it does not give out are done:
// the filter has passed over them, they have expired or been lost, or they are dead letters now.
func (t taker) take(ctx context.Context, c *Cursor, r lease.Range, count int64) error {
	out := t.out
	limits := store.ReadLimits{Count: int(min(count, int64(t.Limits.Count-len(out.List)))), Bytes: t.Limits.Bytes - len(out.buffer)}
	err := t.Filter.Read(ctx, c.queue, r.From, limits, &out.read)
	if err != nil && (!errors.Is(err, store.ErrOutOfRange) || out.read.Next < r.From) {
		return err
	}
	listed, buffered := len(out.List), len(out.buffer)
	if err = mapped.Guard(func() { t.copyRecords(c, r) }); err == nil {
		out.read.Release()
		t.dropDeadLetters(ctx, c, r.Lease, listed)
		if r.IsTail() && len(out.List) == listed {
			c.skip(out.read.Next)
		} else {
			err = c.commit(ctx, t.changesFor(r, out.List[listed:])...)
		}
	}
	if err != nil {
		out.List, out.buffer = out.List[:listed], out.buffer[:buffered]
	}
	for len(out.from) < len(out.List) {
		out.from = append(out.from, c)
	}
	return err
}

func (t taker) copyRecords(c *Cursor, r lease.Range) {
	out := t.out
	out.buffer = slices.Grow(out.buffer, out.read.Size())
	for _, found := range out.read.List {
		offset, start := found.QueueOffset(), len(out.buffer)
		if offset >= r.To {
			return
		}
		out.buffer = append(out.buffer, found...)
		handle := Handle{c.isRetry(), c.queue.ID(), offset, out.LeasedAt}
		out.List = append(out.List, Delivery{slices.Clip(out.buffer[start:]), handle, c.attemptsOf(found, r.Lease) + 1})
	}
}

// dropDeadLetters spares a message that has had no lease yet: a consumer that pulled may have had a higher limit of its own.
func (t taker) dropDeadLetters(ctx context.Context, c *Cursor, l lease.Lease, from int) {
	if l.Attempts == 0 {
		return
	}
	kept := slices.DeleteFunc(t.out.List[from:], func(d Delivery) bool {
		r := lease.Range{From: d.Handle.Offset, To: d.Handle.Offset + 1, Lease: l}
		return d.Attempt > t.MaxAttempts && c.forward(ctx, r, d.Record, t.DeadLetter) == nil
	})
	t.out.List = t.out.List[:from+len(kept)]
}

// changesFor leases the runs of messages that are given out, and finishes the rest of what the read has covered.
func (t taker) changesFor(r lease.Range, given []Delivery) []lease.Change {
	out, at := t.out, r.From
	changes := out.changes[:0]
	for _, d := range given {
		offset := d.Handle.Offset
		if offset > at {
			changes = append(changes, lease.Finish(at, offset))
		}
		if last := len(changes) - 1; last >= 0 && changes[last].Op == lease.Set {
			changes[last].To++
		} else {
			l := lease.Lease{LeasedAt: out.LeasedAt, Deadline: out.Deadline, Attempts: min(r.Attempts, math.MaxInt32-1) + 1, Holder: t.Holder}
			changes = append(changes, lease.Change{Op: lease.Set, Range: lease.Range{From: offset, To: offset + 1, Lease: l}})
		}
		at = offset + 1
	}
	if end := min(out.read.Next, r.To); end > at {
		changes = append(changes, lease.Finish(at, end))
	}
	out.changes = changes
	return changes
}

// Release takes back deliveries that have not reached their consumer, and counts no attempt. It needs no room in the log:
// after a crash they are just hidden for as long as their leases say.
func (d *Deliveries) Release() {
	for i, delivery := range d.List {
		c, offset := d.from[i], delivery.Handle.Offset
		_, _ = c.change(context.Background(), func() error { // A cursor that is closed has no lease.
			if r := c.window.From(offset); r.From <= offset && r.LeasedAt == d.LeasedAt {
				l := lease.Lease{LeasedAt: r.LeasedAt, Deadline: r.LeasedAt + 1, Attempts: r.Attempts - 1}
				c.apply([]lease.Change{{Op: lease.Set, Range: lease.Range{From: offset, To: offset + 1, Lease: l}}})
			}
			return nil
		})
	}
	d.Reset()
}
