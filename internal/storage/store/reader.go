package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// maxAttempts bounds the rebuilds, the repairs and the races with retention in one read.
const maxAttempts = 8

// The Reader fetches records from the write buffers or the log. The reads of a
// Queue and a Topic go through it, and its exported methods need neither.
type Reader struct {
	*core
	damage  *damageTracker
	catalog *catalogTable
	queues  *queueTable
	keys    *keyIndex
	timers  *timerTable
}

// fetch finds the frames of out's slots. One that is damaged or has expired stays nil.
func (r *Reader) fetch(out *Records) error {
	if err := out.reserve(out.slots); err != nil {
		return err
	}
	gate := r.gateOf(out)
	missing := r.pipeline.Tail.Fill(out.slots, &out.pins, &out.lease)
	if missing == 0 {
		gate.tailReads.Add(int64(len(out.slots)))
		return nil
	}
	out.lease.NoWait = out.NoWait
	counts, err := r.log.Reader.Fill(out.slots[:missing], &out.lease)
	if errors.Is(err, ErrWouldBlock) {
		return err // the read will be made again, and counted then
	}
	gate.tailReads.Add(int64(len(out.slots) - missing))
	gate.mappedReads.Add(int64(counts.Mapped))
	gate.cachedReads.Add(int64(counts.Cached))
	gate.directReads.Add(int64(counts.Direct))
	return err
}

// ReadAt returns the message at a log offset. The offset may be anything that
// a client sent: only a frame's checksum makes it a message.
func (r *Reader) ReadAt(ctx context.Context, logOffset int64, out *Records) error {
	return r.readAt(ctx, logOffset, out, messageIn)
}

// ReadAnyAt is ReadAt that also finds a timer or a half message.
func (r *Reader) ReadAnyAt(ctx context.Context, logOffset int64, out *Records) error {
	return r.readAt(ctx, logOffset, out, recordIn)
}

// ReadWithPendingAt is ReadAnyAt that shows a timer which is not due yet as Topic.QueryWithPending does.
func (r *Reader) ReadWithPendingAt(ctx context.Context, logOffset int64, out *Records) error {
	return r.readAt(ctx, logOffset, out, func(slot *segment.Slot, topic uint32) record.Record {
		found := recordIn(slot, topic)
		if found == nil {
			return nil
		}
		if pending := r.asPending(slot.Frame); pending != nil {
			return pending
		}
		return found
	})
}

// asPending returns a copy of a timer's record that says when it is due. It returns
// nil unless the frame is a timer that has been neither delivered, recalled nor relocated.
func (r *Reader) asPending(f segment.Frame) record.Record {
	if f.Kind() != kindTimer || r.timers.stateOf(pendingEntry(f)) != TimerPending {
		return nil
	}
	timer, trailer := splitPending(f)
	properties := record.AppendProperty(nil, record.PropertyPendingUntil, strconv.AppendInt(nil, trailer.due, 10))
	properties = append(properties, timer.Properties().Without(record.PropertyPendingUntil)...)
	if len(properties) > record.MaxPropertiesSize {
		properties = timer.Properties()
	}
	return timer.Pending(properties)
}

func (r *Reader) readAt(ctx context.Context, logOffset int64, out *Records, match matchFunc) error {
	err := r.readOnceAt(ctx, logOffset, out, match)
	if errors.Is(err, errRepaired) {
		err = r.readOnceAt(ctx, logOffset, out, match)
	}
	return err
}

func (r *Reader) readOnceAt(ctx context.Context, logOffset int64, out *Records, match matchFunc) (err error) {
	out.Release()
	if err := r.enter(); err != nil {
		return err
	}
	defer r.leave()
	end := r.pipeline.Committer.Committed()
	if logOffset >= end {
		if end, err = r.readableEnd(ctx); err != nil {
			return err
		}
	}
	slots := []segment.Slot{{Offset: logOffset - segment.FrameHeaderSize}}
	slot, inLog := &slots[0], logOffset >= 0 && logOffset < end
	if inLog {
		if slot.Size, err = r.log.Reader.SizeAt(slot.Offset, &out.lease); err == nil {
			err = out.reserve(slots)
		}
		if err == nil {
			_, err = r.log.Reader.Fill(slots, &out.lease)
		}
	}
	if f := slot.Frame; f != nil && r.catalog.topicByID(f.Topic()) != nil {
		if found := match(slot, f.Topic()); found != nil {
			out.List = append(out.List, found)
			return nil
		}
	}
	out.Release()
	if err == nil && inLog && slot.Frame == nil {
		err = r.checkDamageAt(ctx, slot.Offset, end, out.Strict)
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: no message starts at log offset %d", ErrNotFound, logOffset)
}

// FirstStoreTime reads the store time of the oldest durable message in the log, or 0 if it has none.
func (r *Reader) FirstStoreTime(ctx context.Context) (storeTime int64, err error) {
	if err := r.enter(); err != nil {
		return 0, err
	}
	defer r.leave()
	first := visitor{frame: func(_ int64, f segment.Frame) error {
		if f.Kind() != kindMessage {
			return nil
		}
		storeTime = record.Record(f.Payload()).StoreTime()
		return errFound
	}}
	for range maxAttempts {
		if err = r.log.Reader.Scan(ctx, r.log.Start(), r.pipeline.Committer.Committed(), first); !errors.Is(err, segment.ErrExpired) {
			break
		}
	}
	if errors.Is(err, errFound) {
		err = nil
	}
	return storeTime, err
}

// KeyHashesSince visits the low 32 bits of the hash of every key that was stored at or after a time.
func (r *Reader) KeyHashesSince(since int64, visit func(hash uint32)) error {
	return r.keys.read(func() error { return r.keys.index.Hashes(since, r.log.Start(), visit) })
}
