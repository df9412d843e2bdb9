package store

import (
	"cmp"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// The defaults and limits of one read.
const (
	DefaultReadCount = 32
	MaxReadCount     = 1024
	DefaultReadBytes = 1 << 20
	MaxReadBytes     = 8 << 20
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
	// Reserve, if set, is told how many bytes the result is about to hold in all, and may wait for room. Its error ends the read.
	Reserve func(bytes int) error
	// Strict makes a read fail with ErrDamaged where it would step over damage.
	Strict bool
	// NoWait makes Queue.Read fail with ErrWouldBlock where it would wait for the disk or for a repair. Such a read
	// causes no fsync, so it may end before messages that are acknowledged: see Queue.Shows. It cannot be Strict.
	NoWait bool

	// slots are the frames that the read wants, and offsets their queue offsets.
	slots   []segment.Slot
	offsets []int64
	pins    flush.Pins
	lease   segment.Lease
	// gate is 0 until the first read.
	gate int
}

// Release invalidates the records.
func (r *Records) Release() {
	r.pins.Release()
	r.lease.Release()
	clear(r.List)
	clear(r.slots)
	r.List, r.slots, r.offsets = r.List[:0], r.slots[:0], r.offsets[:0]
}

// Size is the size of all the records together.
func (r *Records) Size() (bytes int) {
	for _, record := range r.List {
		bytes += len(record)
	}
	return bytes
}

// want adds a slot for the frame whose payload is at a log offset.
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

func rangeOf(slot *segment.Slot) segment.Range {
	return segment.Range{From: slot.Offset, To: slot.Offset + int64(slot.Size)}
}

// A matchFunc returns the record in a slot if it is wanted and belongs to the topic, or else nil.
type matchFunc func(slot *segment.Slot, topic uint32) record.Record

// messageIn matches a message that is in a queue.
func messageIn(slot *segment.Slot, topic uint32) record.Record {
	if slot.Frame == nil || slot.Frame.Kind() != kindMessage {
		return nil
	}
	return recordIn(slot, topic)
}

// recordIn matches pending messages too.
func recordIn(slot *segment.Slot, topic uint32) record.Record {
	f := slot.Frame
	if len(f) < segment.FrameHeaderSize+record.MinSize || !hasRecord(f.Kind()) || f.Topic() != topic {
		return nil
	}
	r := record.Record(f.Payload())
	if f.Kind() != kindMessage {
		r, _ = splitPending(f)
	}
	if r.Size() == len(r) && r.LogOffset() == slot.Offset+segment.FrameHeaderSize {
		return r
	}
	return nil
}
