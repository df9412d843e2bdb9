package store

import (
	"bytes"
	"context"
	"math"
	"net/netip"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// A Stage is how far a send has come on its way into a queue.
type Stage int

// The stages.
const (
	Queued Stage = iota
	NotDue
	Recalled
	Undecided
	RolledBack
	GivenUp
	// Unknown is a timer that damage has left no trace of.
	Unknown
)

// A Trace is what the log says of one send. It has no body.
type Trace struct {
	Stage Stage
	// Handle is the log offset that the send's response named, and LogOffset that of the newest record of it.
	Handle, LogOffset int64
	StoreHost         netip.AddrPort
	QueueID           int
	// QueueOffset is set once it is Queued, and Due while it is NotDue.
	QueueOffset, StoreTime, Due int64
	Reconsumed                  int32
	Properties                  record.Properties
}

func traceOf(f segment.Frame, r record.Record) Trace {
	t := Trace{
		Handle: r.LogOffset(), LogOffset: r.LogOffset(), StoreHost: r.StoreHost(), QueueID: int(r.QueueID()), QueueOffset: r.QueueOffset(),
		StoreTime: r.StoreTime(), Reconsumed: r.Reconsumed(), Properties: bytes.Clone(r.Properties()),
	}
	switch {
	case f.Kind() != kindMessage:
		e := pendingEntry(f)
		t.Stage, t.Handle, t.Due = NotDue, e.Handle, e.Due
		if f.Kind() == kindHalf {
			t.Stage = Undecided
		}
	case r.Settles() != 0:
		t.Handle = r.Settles()
	}
	return t
}

// UniqueKey is empty only for a message of a batch.
func (t *Trace) UniqueKey() []byte { return t.Properties.Get(record.PropertyUniqueKey) }

// Trace follows the newest sends with a key, up to limit, and returns them oldest first.
func (t *Topic) Trace(ctx context.Context, key string, limit int) (traces []Trace, err error) {
	var out Records
	defer out.Release()
	query := KeyQuery{Key: key, To: math.MaxInt64, ReadLimits: ReadLimits{Count: limit, Bytes: MaxReadBytes}}
	err = t.query(ctx, query, &out, func(slot *segment.Slot, topic uint32) record.Record {
		r := recordIn(slot, topic)
		if r == nil || !r.HasKey(key) {
			return nil
		}
		found := traceOf(slot.Frame, r)
		if slices.ContainsFunc(traces, func(newer Trace) bool { return newer.Handle == found.Handle }) {
			return nil
		}
		traces = append(traces, found)
		return r
	})
	slices.Reverse(traces)
	for i := 0; i < len(traces) && err == nil; i++ {
		err = t.follow(ctx, &traces[i])
	}
	return traces, err
}

// TraceAt follows the send that has a record at a log offset. It fails with ErrNotFound unless that is one of the topic's.
func (t *Topic) TraceAt(ctx context.Context, logOffset int64) (trace Trace, err error) {
	var out Records
	defer out.Release()
	err = t.store.reader.readAt(ctx, logOffset, &out, func(slot *segment.Slot, _ uint32) record.Record {
		r := recordIn(slot, t.id)
		if r != nil {
			trace = traceOf(slot.Frame, r)
		}
		return r
	})
	if err == nil {
		err = t.follow(ctx, &trace)
	}
	return trace, err
}

// follow finds out what has become of a timer or a half message.
func (t *Topic) follow(ctx context.Context, trace *Trace) error {
	switch trace.Stage {
	case NotDue:
		return t.followTimer(ctx, trace)
	case Undecided:
		return t.followHalf(ctx, trace)
	}
	return nil
}

func (t *Topic) followTimer(ctx context.Context, trace *Trace) error {
	timers, err := t.store.timers.Find(ctx, t, trace.UniqueKey())
	i := slices.IndexFunc(timers, func(timer Timer) bool { return timer.Handle == trace.Handle })
	switch {
	case err != nil:
	case i < 0 || timers[i].State == TimerEnded:
		trace.Stage = Unknown
	case timers[i].State == TimerRecalled:
		trace.Stage = Recalled
	case timers[i].State == TimerDelivered:
		*trace, err = t.TraceAt(ctx, timers[i].DeliveredAt)
	}
	return err
}

func (t *Topic) followHalf(ctx context.Context, trace *Trace) error {
	transactions := t.store.transactions
	if isUndecided, err := transactions.isUndecided(ctx, trace.Handle); isUndecided || err != nil {
		return err
	}
	var commit Records
	defer commit.Release()
	err := t.Settlement(ctx, trace.Handle, trace.UniqueKey(), 0, &commit)
	if err != nil {
		return err
	} else if len(commit.List) > 0 {
		*trace, err = t.TraceAt(ctx, commit.List[0].LogOffset())
		return err
	}
	isGivenUp, err := transactions.awaitsRedrive(ctx, trace.Handle, trace.UniqueKey())
	trace.Stage = RolledBack
	if isGivenUp {
		trace.Stage = GivenUp
	}
	return err
}
