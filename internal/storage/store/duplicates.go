package store

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// An Original is the response that the first send of a message got.
type Original struct {
	Receipt
	QueueID   int
	StoreHost netip.AddrPort
	// Due is set for a timer.
	Due int64
}

// A Send is the messages of one request, as far as they decide whether it repeats another.
type Send struct {
	Queue    *Queue
	Messages []record.Message
	IsHalf   bool
	IsTimer  bool
	// Ordered says that the queue is part of what the producer means. Otherwise its retry may go to any.
	Ordered bool
}

// SentFlags are the system flags that a producer decides.
const SentFlags = record.FlagCompressed | record.FlagMultipleTags | record.FlagCodec

// isRepeatOf compares all that a producer decides, except what its retry changes: the time and the connection.
// The key alone is not enough: Apache's Go client repeats its keys after 65,536 messages in a second.
func (s *Send) isRepeatOf(m *record.Message, r record.Record, kind segment.Kind) bool {
	return r.Settles() == 0 && s.IsHalf == (kind == kindHalf) && (!s.Ordered || int(r.QueueID()) == s.Queue.id) &&
		r.Flag() == m.Flag && (r.SysFlag()^m.SysFlag)&SentFlags == 0 && r.Reconsumed() == m.Reconsumed &&
		bytes.Equal(r.Body(), m.Body) && r.Properties().Same(m.Properties, record.PropertyProducerID)
}

// Original finds the newest send, stored at or after since, of the same message as the one at an index.
// That may be a timer that was not recalled, or a transaction that was not rolled back. It is sure to
// find only what was acknowledged before the call.
func (s *Send) Original(ctx context.Context, index int, since int64) (o Original, found bool, err error) {
	var out Records
	defer out.Release()
	t, m := s.Queue.topic, &s.Messages[index]
	uniqueKey := m.Properties.Get(record.PropertyUniqueKey)
	err = t.lookUp(ctx, uniqueKey, since, &out, func(r record.Record, kind segment.Kind) bool { return s.isRepeatOf(m, r, kind) })
	if err != nil || len(out.List) == 0 {
		return o, false, err
	}
	return s.stillCounts(ctx, uniqueKey, since, &out)
}

// ErrOtherMessage means that a record is not the message that was expected there.
var ErrOtherMessage = errors.New("another message is at the log offset")

// OriginalAt is Original for a caller that knows where the message was stored.
func (s *Send) OriginalAt(ctx context.Context, index int, since, logOffset int64) (o Original, found bool, err error) {
	var out Records
	defer out.Release()
	t, m := s.Queue.topic, &s.Messages[index]
	same := false
	err = t.store.reader.readAt(ctx, logOffset, &out, func(slot *segment.Slot, topic uint32) record.Record {
		r := recordIn(slot, topic)
		same = r != nil && topic == t.id && s.isRepeatOf(m, r, slot.Frame.Kind())
		return r
	})
	switch {
	case errors.Is(err, ErrNotFound): // it has expired
		return o, false, nil
	case err != nil:
		return o, false, err
	case !same:
		return o, false, ErrOtherMessage
	case out.List[0].StoreTime() < since:
		return o, false, nil
	}
	return s.stillCounts(ctx, m.Properties.Get(record.PropertyUniqueKey), since, &out)
}

// SendsWithKey visits, newest first, the sends with a unique key that were stored at or after since, and beyond a log offset.
func (t *Topic) SendsWithKey(ctx context.Context, uniqueKey []byte, since, after int64, visit func(r record.Record, isHalf bool)) error {
	var out Records
	defer out.Release()
	return t.lookUp(ctx, uniqueKey, since, &out, func(r record.Record, kind segment.Kind) bool {
		if r.LogOffset() > after && r.Settles() == 0 {
			visit(r, kind == kindHalf)
		}
		return r.LogOffset() <= after
	})
}

// stillCounts describes the send in out, and reports false if it was recalled or rolled back.
func (s *Send) stillCounts(ctx context.Context, uniqueKey []byte, since int64, out *Records) (o Original, found bool, err error) {
	t, r := s.Queue.topic, out.List[0]
	o = Original{Receipt{r.QueueOffset(), r.LogOffset(), r.LogOffset() + int64(len(r))}, int(r.QueueID()), r.StoreHost(), 0}
	if s.IsTimer {
		timers, err := t.store.timers.Find(ctx, t, uniqueKey)
		if i := slices.IndexFunc(timers, func(timer Timer) bool { return timer.Handle == o.LogOffset }); i >= 0 {
			o.Due = timers[i].Due
			return o, timers[i].State != TimerRecalled, nil
		}
		return o, err == nil, err
	}
	if !s.IsHalf {
		return o, true, nil
	}
	// An application may send the same message again after a rollback, and commit that.
	found, err = t.store.transactions.isUndecided(ctx, o.LogOffset)
	if err == nil && !found {
		err = t.Settlement(ctx, o.LogOffset, uniqueKey, since, out)
		found = len(out.List) > 0
	}
	if err == nil && !found {
		found, err = t.store.transactions.awaitsRedrive(ctx, o.LogOffset, uniqueKey)
	}
	return o, found, err
}

// Settlement reads the newest message, stored at or after since, that a half message became in this topic.
func (t *Topic) Settlement(ctx context.Context, handle int64, uniqueKey []byte, since int64, out *Records) error {
	return t.lookUp(ctx, uniqueKey, since, out, func(r record.Record, _ segment.Kind) bool { return r.Settles() == handle })
}

// lookUp reads the newest record with the unique key that is wanted, pending or not.
func (t *Topic) lookUp(ctx context.Context, uniqueKey []byte, since int64, out *Records, wanted func(record.Record, segment.Kind) bool) error {
	query := KeyQuery{Key: string(uniqueKey), From: since, To: math.MaxInt64, ReadLimits: ReadLimits{Count: 1}}
	return t.query(ctx, query, out, func(slot *segment.Slot, topic uint32) record.Record {
		r := recordIn(slot, topic)
		if r == nil || isRelocated(slot.Frame) || !bytes.Equal(r.Properties().Get(record.PropertyUniqueKey), uniqueKey) || !wanted(r, slot.Frame.Kind()) {
			return nil
		}
		return r
	})
}
