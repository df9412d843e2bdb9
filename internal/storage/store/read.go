package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// The defaults and limits of one read.
const (
	DefaultReadCount = 32
	MaxReadCount     = 1024
	DefaultReadBytes = 1 << 20
	MaxReadBytes     = 8 << 20
	// maxExamined bounds the entries that a filtered read passes over.
	maxExamined = 16 << 10
	// maxAttempts bounds the repairs and the races with retention in one call.
	maxAttempts = 8
)

// ReadLimits bound one result. It holds at least one record, whatever its size.
type ReadLimits struct{ Count, Bytes int }

func (l ReadLimits) complete() ReadLimits {
	return ReadLimits{
		Count: min(cmp.Or(max(l.Count, 0), DefaultReadCount), MaxReadCount),
		Bytes: min(cmp.Or(max(l.Bytes, 0), DefaultReadBytes), MaxReadBytes),
	}
}

// Records is the result of a read: views that are valid until Release, or
// until the next read into it. The zero value is ready, and reusing one saves
// all allocation.
type Records struct {
	List []record.Record
	// Next is the queue offset to read from next. Min and Max are the queue's bounds.
	Next, Min, Max int64
	// Reserve, if set, hears how many bytes the result is about to hold in all, and may wait for room. Its error ends the read.
	Reserve func(bytes int) error
	// Strict makes a read fail with ErrDamaged where it would step over damage.
	Strict bool

	slots   []segment.Slot
	offsets []int64 // the queue offset of each slot
	pins    flush.Pins
	lease   segment.Lease
}

// Release invalidates the records.
func (r *Records) Release() {
	r.pins.Release()
	r.lease.Release()
	clear(r.List)
	clear(r.slots)
	r.List, r.slots, r.offsets = r.List[:0], r.slots[:0], r.offsets[:0]
}

func (r *Records) want(logOffset int64, size int) {
	r.slots = append(r.slots, segment.Slot{Offset: logOffset - segment.FrameHeaderSize, Size: size + segment.FrameHeaderSize})
}

func (r *Records) reserve(slots []segment.Slot) error {
	if r.Reserve == nil || len(slots) == 0 {
		return nil
	}
	bytes := r.Size()
	for i := range slots {
		bytes += slots[i].Size
	}
	return r.Reserve(bytes)
}

// Size is that of the records together.
func (r *Records) Size() (bytes int) {
	for _, record := range r.List {
		bytes += len(record)
	}
	return bytes
}

// fetch finds the frames of out's slots, from the write buffers or else from the log.
func (s *Store) fetch(out *Records) error {
	if err := out.reserve(out.slots); err != nil {
		return err
	}
	missing := s.pipeline.Fill(out.slots, &out.pins, &out.lease)
	s.tailReads.Add(int64(len(out.slots) - missing))
	if missing == 0 {
		return nil
	}
	counts, err := s.log.Fill(out.slots[:missing], &out.lease)
	s.mappedReads.Add(int64(counts.Mapped))
	s.cachedReads.Add(int64(counts.Cached))
	s.directReads.Add(int64(counts.Direct))
	return err
}

// recordOf returns the message of a topic in a slot, or nil.
func recordOf(slot *segment.Slot, topic uint32) record.Record {
	if slot.Frame == nil || slot.Frame.Kind() != kindMessage {
		return nil
	}
	return anyRecordOf(slot, topic)
}

// anyRecordOf is recordOf for held messages too.
func anyRecordOf(slot *segment.Slot, topic uint32) record.Record {
	f := slot.Frame
	if len(f) < segment.FrameHeaderSize+record.MinSize || !hasRecord(f.Kind()) || f.Topic() != topic {
		return nil
	}
	r := record.Record(f.Payload())
	if f.Kind() != kindMessage {
		r, _ = splitHeld(f)
	}
	if r.Size() == len(r) && r.LogOffset() == slot.Offset+segment.FrameHeaderSize {
		return r
	}
	return nil
}

// end returns the offset after the last readable message. If that is below
// wanted, it first has the queue's acknowledged messages synced.
func (q *Queue) end(ctx context.Context, wanted int64) (int64, error) {
	s := q.topic.store
	if !s.options.Flush.Durable() && q.visible.Load() < wanted {
		// A store that has stopped writing still serves what is durable.
		if err := s.pipeline.Sync(ctx, q.claimedEnd.Load()); err != nil && !errors.Is(err, flush.ErrFailed) {
			return 0, err
		}
	}
	return q.visible.Load(), q.topic.Err()
}

// retry repeats a read of the queue's entries that repair or retention got in the way of.
func (q *Queue) retry(read func() error) (err error) {
	s := q.topic.store
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	for range maxAttempts {
		switch err = read(); {
		case q.topic.Err() != nil:
			return q.topic.Err()
		case errors.Is(err, queue.ErrDamaged):
			if err := s.repairQueues(s.Topics()); err != nil {
				return fmt.Errorf("repair the files of topic %s: %w", q.topic.name, err)
			}
		case !errors.Is(err, queue.ErrTrimmed) && !errors.Is(err, errMended):
			return err
		}
	}
	return err
}

// Bounds returns the oldest offset that is kept, and the one after the newest
// that is acknowledged.
func (q *Queue) Bounds(ctx context.Context) (oldest, end int64, err error) {
	err = q.retry(func() (err error) {
		oldest, err = q.entries.Oldest(q.topic.store.log.Start())
		return err
	})
	if err == nil {
		end, err = q.end(ctx, 1<<62)
	}
	return oldest, end, err
}

// Wait returns once the queue has a readable message at offset.
func (q *Queue) Wait(ctx context.Context, offset int64) error {
	// Either this call sees the append, or the append's batch sees that somebody is parked.
	q.parked.Add(1)
	defer q.parked.Add(-1)
	if q.visible.Load() <= offset {
		q.topic.store.pipeline.RequestSync(q.claimedEnd.Load())
	}
	return q.visible.Wait(ctx, min(offset, 1<<62)+1)
}

// Read returns the messages from an offset on, without waiting for new ones.
// With tagCodes it passes over the entries that have none of them. Damaged
// messages are reported and stepped over, so Next can advance with no records.
// A strict read ends before them instead. One that begins at them fails with
// ErrDamaged, and Next is past them. While a replica may have them, any read
// fails with ErrMending instead. With ErrOutOfRange, Next is the nearest
// offset inside the queue.
func (q *Queue) Read(ctx context.Context, from int64, limits ReadLimits, tagCodes []int32, out *Records) error {
	limits = limits.complete()
	err := q.retry(func() (err error) {
		out.Release()
		if out.Min, err = q.entries.Oldest(q.topic.store.log.Start()); err != nil {
			return err
		}
		if out.Max, err = q.end(ctx, min(from, 1<<62)+int64(limits.Count)); err != nil {
			return err
		}
		if out.Next = min(max(from, out.Min), out.Max); out.Next != from {
			return fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, from, out.Min, out.Max)
		}
		if out.Strict {
			if err := q.crossGaps(ctx, out); err != nil {
				return err
			}
		}
		if err := q.choose(limits, tagCodes, out); err != nil {
			return err
		}
		out.lease.Paced = true
		if err := q.topic.store.fetch(out); err != nil {
			return err
		}
		return q.confirm(ctx, out)
	})
	if err != nil {
		out.Release()
	}
	return err
}

// choose turns the entries from out.Next on into slots.
func (q *Queue) choose(limits ReadLimits, tagCodes []int32, out *Records) error {
	bytes := 0
	first, doubt := out.Next, q.topic.store.doubtOfViews(noTimeout)
	err := q.entries.Scan(out.Next, min(out.Max, out.Next+maxExamined), func(offset int64, e queue.Entry) bool {
		if e.IsGap() && (out.Strict || doubt != nil) {
			return false
		}
		if !e.IsGap() && (tagCodes == nil || slices.Contains(tagCodes, e.TagCode)) {
			if bytes += int(e.Size); bytes > limits.Bytes && len(out.slots) > 0 {
				return false
			}
			out.want(e.LogOffset, int(e.Size))
			out.offsets = append(out.offsets, offset)
		}
		out.Next = offset + 1
		return len(out.slots) < limits.Count
	})
	if err == nil && out.Next == first && first < out.Max {
		return doubt // the gap may be a message that a replica has
	}
	return err
}

// confirm lists the records that are what their entries promised. An entry that
// leads nowhere is a damaged message only if its own file proves sound.
func (q *Queue) confirm(ctx context.Context, out *Records) (err error) {
	s, rechecked := q.topic.store, int64(0)
	for i, offset := range out.offsets {
		slot := &out.slots[i]
		if r := recordOf(slot, q.topic.id); r != nil && int(r.QueueID()) == q.id && r.QueueOffset() == offset {
			out.List = append(out.List, r)
			continue
		}
		if s.options.Peers != nil && slot.Frame == nil && len(out.List) > 0 {
			out.Next = offset // what is sound does not wait for the mending
			return nil
		}
		if damage := s.log.Locate(slot.Offset, int64(slot.Size)); !s.damage.has(damage) {
			if offset >= rechecked {
				if rechecked, err = q.entries.Recheck(offset); err != nil {
					return err
				}
			}
			if slot.Offset < s.log.Start() {
				return queue.ErrTrimmed
			}
			s.reportDamage(damage)
		}
		if err := s.mendSlots(ctx, out.slots[i:i+1], noTimeout); err != nil {
			return err
		}
		switch {
		case !out.Strict:
		case len(out.List) > 0:
			out.Next = offset
			return nil
		default:
			out.Next = offset + 1
			return q.lostMessages(offset, out.Next)
		}
	}
	return nil
}
