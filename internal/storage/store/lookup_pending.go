package store

import (
	"context"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// QueryWithPending is Query that also finds the timers that are not due yet, with record.PendingOffset.
func (t *Topic) QueryWithPending(ctx context.Context, query KeyQuery, out *Records) error {
	return t.query(ctx, query, out, func(slot *segment.Slot) record.Record {
		r := anyRecordOf(slot, t.id)
		switch {
		case r == nil || !r.HasKey(query.Key):
			return nil
		case slot.Frame.Kind() == kindMessage:
			return r
		}
		return t.store.asPending(slot.Frame)
	})
}

// ViewAt is ReadAnyAt that shows a timer that is not due yet as QueryWithPending does.
func (s *Store) ViewAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.readAt(ctx, logOffset, out, func(slot *segment.Slot, topic uint32) record.Record {
		r := anyRecordOf(slot, topic)
		if r == nil {
			return nil
		}
		if pending := s.asPending(slot.Frame); pending != nil {
			return pending
		}
		return r
	})
}

// asPending returns nil unless the frame is a timer that has been neither delivered nor carried elsewhere.
func (s *Store) asPending(f segment.Frame) record.Record {
	if f.Kind() != kindTimer || !s.agenda.IsPending(heldEntry(f)) {
		return nil
	}
	r, h := splitHeld(f)
	properties := record.AppendProperty(nil, record.PropertyPendingUntil, strconv.AppendInt(nil, h.due, 10))
	properties = append(properties, r.Properties().Without(record.PropertyPendingUntil)...)
	if len(properties) > record.MaxPropertiesSize {
		properties = r.Properties()
	}
	return r.Pending(properties)
}
