package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// maxTimersPerKey bounds the result of one search for timers.
const maxTimersPerKey = 10_000

// errTimerMoved tells a search to start again, because a timer was delivered or relocated meanwhile.
var errTimerMoved = errors.New("the timers with this key keep changing: try again")

// A TimerState says what has become of a timer.
type TimerState int

const (
	// TimerEnded is no longer pending, and damage to the log may hide why.
	TimerEnded TimerState = iota
	// TimerPending has yet to enter its queue.
	TimerPending
	// TimerRecalled never enters it.
	TimerRecalled
	// TimerDelivered has entered it.
	TimerDelivered
)

// A Timer is a scheduled message, as far as the log still tells of it.
type Timer struct {
	Handle  int64
	QueueID int
	State   TimerState
	// Due is in Unix milliseconds. If only its delivery is left in the log, it is the time of that.
	Due int64
	// DeliveredAt is the log offset of the message that it became, or 0.
	DeliveredAt int64

	// entry is that of its latest copy, and content the hash of what the producer sent. Both are zero if that has expired.
	entry   timerindex.Entry
	content uint64
}

// MayEqual reports whether two timers have the same body and properties, or if that can no longer be told.
func (t *Timer) MayEqual(other *Timer) bool {
	return t.content == other.content || t.content == 0 || other.content == 0
}

var contentSeed = maphash.MakeSeed()

// contentOf does not depend on the order of the properties.
func contentOf(r record.Record) uint64 {
	sum := maphash.Bytes(contentSeed, r.Body()) + uint64(r.Flag())
	for name, value := range r.Properties().All() {
		sum += maphash.Comparable(contentSeed, [2]uint64{maphash.Bytes(contentSeed, name), maphash.Bytes(contentSeed, value)})
	}
	return sum | 1
}

// stateOf is about one copy of a timer. It cannot tell one that was delivered from one that was relocated.
func (t *timerTable) stateOf(e timerindex.Entry) TimerState {
	// In this order, since a recall is forgotten only after the watermark has moved.
	switch {
	case t.recalls.has(e):
		return TimerRecalled
	case t.index.IsPending(e):
		return TimerPending
	}
	return TimerEnded
}

// Find returns a topic's timers with a unique key, in the order in which they were sent.
func (t *Timers) Find(ctx context.Context, topic *Topic, uniqueKey []byte) ([]Timer, error) {
	// ended has the log offsets of the copies that had ended before the last sync.
	ended := map[int64]bool{}
	for range maxAttempts {
		start := t.log.Start()
		found, err := t.search(ctx, topic, uniqueKey)
		if err != nil {
			return nil, err
		}
		isSure := t.log.Start() == start
		for i := range found {
			timer := &found[i]
			switch {
			case timer.State != TimerEnded:
			case !ended[timer.entry.LogOffset]: // Its delivery or its next copy may not be committed yet.
				ended[timer.entry.LogOffset], isSure = true, false
			case len(t.damage.reported.list()) == 0: // It has ended and left nothing behind, as only a recalled one does.
				timer.State = TimerRecalled
			}
		}
		if isSure {
			return found, nil
		}
		if err := t.syncAll(ctx); err != nil {
			return nil, err
		}
	}
	return nil, errTimerMoved
}

// search reads the timers' copies and deliveries, which the key index gives newest first.
func (t *Timers) search(ctx context.Context, topic *Topic, uniqueKey []byte) ([]Timer, error) {
	if err := t.damage.checkDerived(backgroundTimeout); err != nil {
		return nil, err
	}
	out := Records{Strict: true}
	defer out.Release()
	byHandle := map[int64]Timer{}
	query := KeyQuery{Key: string(uniqueKey), To: math.MaxInt64, ReadLimits: ReadLimits{Count: 1}}
	err := topic.query(ctx, query, &out, func(slot *segment.Slot, topic uint32) record.Record {
		r := recordIn(slot, topic)
		if r != nil && bytes.Equal(r.Properties().Get(record.PropertyUniqueKey), uniqueKey) {
			t.note(byHandle, slot.Frame, r)
		}
		if len(byHandle) > maxTimersPerKey {
			return r // A match ends the query.
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(byHandle) > maxTimersPerKey:
		return nil, invalid("more than %d timers have the unique key %.64q", maxTimersPerKey, uniqueKey)
	}
	return slices.SortedFunc(maps.Values(byHandle), func(a, b Timer) int { return cmp.Compare(a.Handle, b.Handle) }), nil
}

// note adds what a frame says of a timer, unless a newer one has said it.
func (t *Timers) note(byHandle map[int64]Timer, f segment.Frame, r record.Record) {
	if f.Kind() == kindMessage && r.Settles() != 0 && r.SysFlag()&record.FlagTransaction != record.FlagCommitted {
		byHandle[r.Settles()] = Timer{Handle: r.Settles(), QueueID: int(r.QueueID()), State: TimerDelivered, Due: r.StoreTime(), DeliveredAt: r.LogOffset()}
	}
	if f.Kind() != kindTimer {
		return
	}
	e := pendingEntry(f)
	timer, known := byHandle[e.Handle]
	if !known {
		timer = Timer{Handle: e.Handle, QueueID: int(r.QueueID()), State: t.table.stateOf(e)}
	}
	if timer.content == 0 {
		timer.Due, timer.entry, timer.content = e.Due, e, contentOf(r)
		byHandle[e.Handle] = timer
	}
}

// Recall calls choose with what Find returns, and recalls the pending timers among those that it picks. It may call it again.
// Once the receipt is complete, no timer that was picked as pending or recalled is ever delivered.
func (t *Timers) Recall(ctx context.Context, topic *Topic, uniqueKey []byte, choose func([]Timer) ([]Timer, error)) (Receipt, error) {
	for range maxAttempts {
		found, err := t.Find(ctx, topic, uniqueKey)
		if err == nil {
			found, err = choose(found)
		}
		if err != nil {
			return Receipt{}, err
		}
		var entries []timerindex.Entry
		for _, timer := range found {
			if timer.State == TimerPending {
				entries = append(entries, timer.entry)
			}
		}
		if len(entries) > 0 {
			err = t.recall(ctx, entries)
		}
		if !errors.Is(err, errTimerMoved) {
			// An earlier recall of the same timer may still be on its way too.
			return Receipt{end: t.pipeline.Reserved()}, err
		}
	}
	return Receipt{}, errTimerMoved
}

// Recalled counts the recalled timers that are not due yet, which are all in memory.
func (t *Timers) Recalled() int64 { return int64(t.table.recalls.len()) }

// recall does not wait for its write, so that many share one.
func (t *Timers) recall(ctx context.Context, entries []timerindex.Entry) error {
	if t.table.recalls.len()+len(entries) > maxRecalls {
		return fmt.Errorf("%w: the limit is %d recalled timers that are not due yet", ErrTooManyPending, maxRecalls)
	}
	if err := t.useExtendedFrames(); err != nil {
		return err
	}
	if err := t.enterToAppend(ctx); err != nil {
		return err
	}
	defer t.leave()
	return t.withLock(ctx, &t.mu, func() error {
		// Deliveries and relocations hold the lock until they are applied.
		if slices.ContainsFunc(entries, func(e timerindex.Entry) bool { return !t.table.index.IsPending(e) }) {
			return errTimerMoved
		}
		for _, frame := range recallFrames(entries) {
			end, err := t.appender.appendControl(ctx, priorityLocked, frame, nil)
			if err != nil {
				return err
			}
			t.table.recallsEnd = end
		}
		return nil
	})
}
