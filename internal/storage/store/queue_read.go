package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/queue"
)

// maxExamined bounds the entries that a filtered read passes over.
const maxExamined = 16 << 10

// Read returns the messages from an offset on, without waiting for new ones.
// With tagCodes it passes over the entries that have none of them. With
// ErrOutOfRange, Next is the nearest offset inside the queue.
//
// Damaged messages are reported and stepped over, so Next can advance with no records.
// A strict read ends before them instead. One that begins at them fails with
// ErrDamaged, and Next is past them. While a replica may have them, any read
// fails with ErrRepairing instead.
func (q *Queue) Read(ctx context.Context, from int64, limits ReadLimits, tagCodes []int32, out *Records) error {
	r := q.topic.store.reader
	limits = limits.complete()
	err := q.retryBy(r.gateOf(out), !out.NoWait, func() (err error) {
		out.Release()
		if err := q.findBounds(ctx, min(from, 1<<62)+int64(limits.Count), out); err != nil {
			return err
		}
		out.Next = min(max(from, out.Min), out.Max)
		if out.Next != from {
			return fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, from, out.Min, out.Max)
		}
		if out.Strict {
			if err := r.crossGaps(ctx, q, out); err != nil {
				return err
			}
		}
		if err := r.choose(q, limits, tagCodes, out); err != nil {
			return err
		}
		out.lease.Throttled = true
		if err := r.fetch(out); err != nil {
			return err
		}
		return r.confirm(ctx, q, out)
	})
	if err != nil {
		out.Release()
	}
	return err
}

// findBounds sets the result's Min and Max, for a read that would like to end at wanted.
func (q *Queue) findBounds(ctx context.Context, wanted int64, out *Records) (err error) {
	logStart := q.topic.store.log.Start()
	if out.NoWait {
		out.Min, err = q.entries.TryOldest(logStart)
		out.Max = q.visible.Load()
	} else if out.Min, err = q.entries.Oldest(logStart); err == nil {
		out.Max, err = q.end(ctx, wanted)
	}
	return err
}

// choose turns the entries from out.Next on into slots.
func (r *Reader) choose(q *Queue, limits ReadLimits, tagCodes []int32, out *Records) error {
	bytes := 0
	first, incomplete := out.Next, r.damage.checkDerived(noTimeout)
	visit := func(offset int64, e queue.Entry) bool {
		if e.IsGap() && (out.Strict || incomplete != nil) {
			return false
		}
		if !e.IsGap() && (tagCodes == nil || slices.Contains(tagCodes, e.TagCode)) {
			bytes += int(e.Size)
			if bytes > limits.Bytes && len(out.slots) > 0 {
				return false
			}
			out.want(e.LogOffset, int(e.Size))
			out.offsets = append(out.offsets, offset)
		}
		out.Next = offset + 1
		return len(out.slots) < limits.Count
	}
	var err error
	if end := min(out.Max, first+maxExamined); out.NoWait {
		err = q.entries.TryScan(first, end, visit)
	} else {
		err = q.entries.Scan(first, end, visit)
	}
	if err == nil && out.Next == first && first < out.Max {
		return incomplete // the gap may be a message that a replica has
	}
	return err
}

// confirm lists the records that are what their entries promised. An entry that
// leads nowhere means a damaged message only if the entry's own file proves sound.
func (r *Reader) confirm(ctx context.Context, q *Queue, out *Records) (err error) {
	var rechecked int64
	for i, offset := range out.offsets {
		slot := &out.slots[i]
		if m := messageIn(slot, q.topic.id); m != nil && int(m.QueueID()) == q.id && m.QueueOffset() == offset {
			out.List = append(out.List, m)
			continue
		}
		if out.NoWait {
			return ErrWouldBlock
		}
		if r.hasPeers() && slot.Frame == nil && len(out.List) > 0 {
			out.Next = offset // the sound records do not wait for the repair
			return nil
		}
		if damage := r.log.Locate(slot.Offset, int64(slot.Size)); !r.damage.reported.has(damage) {
			if offset >= rechecked {
				if rechecked, err = q.entries.Recheck(offset); err != nil {
					return err
				}
			}
			if slot.Offset < r.log.Start() {
				return queue.ErrTrimmed
			}
			r.damage.reported.add(damage)
		}
		if err := r.repairSlots(ctx, out.slots[i:i+1], noTimeout); err != nil {
			return err
		}
		switch {
		case !out.Strict:
		case len(out.List) > 0:
			out.Next = offset
			return nil
		default:
			out.Next = offset + 1
			return lostMessages(q, offset, out.Next)
		}
	}
	return nil
}

// end returns the offset after the last readable message. If that is below
// wanted, it first has the queue's acknowledged messages fsynced.
func (q *Queue) end(ctx context.Context, wanted int64) (int64, error) {
	c := q.topic.store.core
	if !c.options.Flush.Durable() && q.visible.Load() < wanted {
		// A store that has stopped writing still serves what is durable.
		if err := c.pipeline.Sync(ctx, q.reservedEnd.Load()); err != nil && !errors.Is(err, ErrFailed) {
			return 0, err
		}
	}
	return q.visible.Load(), q.topic.Err()
}

// retry repeats a read of the queue's entries that met a damaged file, a repair or retention.
func (q *Queue) retry(read func() error) error {
	return q.retryBy(&q.topic.store.gates[0], true, read)
}

func (q *Queue) retryBy(g *gate, mayWait bool, read func() error) (err error) {
	r := q.topic.store.reader
	if err := r.enterBy(g); err != nil {
		return err
	}
	defer g.RUnlock()
	for range maxAttempts {
		err = read()
		switch {
		case q.topic.Err() != nil:
			return q.topic.Err()
		case errors.Is(err, queue.ErrDamaged) && !mayWait:
			return ErrWouldBlock
		case errors.Is(err, queue.ErrDamaged):
			if err := r.queues.rebuild(func(*Topic) bool { return true }); err != nil {
				return fmt.Errorf("rebuild the files of topic %s: %w", q.topic.name, err)
			}
		case !errors.Is(err, queue.ErrTrimmed) && !errors.Is(err, errRepaired):
			return err
		}
	}
	return err
}

// Oldest returns the oldest offset that is kept. It reads no message, and causes no fsync.
func (q *Queue) Oldest() (oldest int64, err error) {
	err = q.retry(func() (err error) {
		oldest, err = q.entries.Oldest(q.topic.store.log.Start())
		return err
	})
	return oldest, err
}

// Bounds returns the oldest offset that is kept, and the one after the newest
// that is acknowledged.
func (q *Queue) Bounds(ctx context.Context) (oldest, end int64, err error) {
	if oldest, err = q.Oldest(); err == nil {
		end, err = q.end(ctx, 1<<62)
	}
	return oldest, end, err
}

// Entries returns up to count of the queue's entries from an offset on, which must be within its Bounds.
func (q *Queue) Entries(from int64, count int) (entries []queue.Entry, err error) {
	err = q.retry(func() error {
		entries = entries[:0]
		return q.entries.Scan(from, min(from+int64(count), q.Visible()), func(_ int64, e queue.Entry) bool {
			entries = append(entries, e)
			return true
		})
	})
	return entries, err
}

// Locate finds the first durable message that is kept at or after an offset, without
// reading it or causing an fsync. If there is none, logOffset is -1.
func (q *Queue) Locate(from int64) (offset, logOffset int64, err error) {
	err = q.retry(func() error {
		logOffset = -1
		oldest, err := q.entries.Oldest(q.topic.store.log.Start())
		if err != nil || max(from, oldest) >= q.Visible() {
			return err
		}
		return q.entries.Scan(max(from, oldest), q.Visible(), func(at int64, e queue.Entry) bool {
			if !e.IsGap() {
				offset, logOffset = at, e.LogOffset
			}
			return e.IsGap()
		})
	})
	return offset, logOffset, err
}
