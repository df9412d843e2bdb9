package crash

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// checkSurvivors compares a store that has just started with its history, and starts a new one.
func (w *world) checkSurvivors() {
	recovery := w.store.Recovery()
	if len(recovery.Damage) > 0 {
		w.fail("a crash was taken for damage: %v", recovery.Damage)
	}
	if recovery.Torn > 0 {
		w.tally["torn tails"]++
	}
	w.checkFeatureBit()
	var outline strings.Builder
	for _, t := range w.store.Topics() {
		var ends []int64
		for _, q := range t.Queues() {
			ends = append(ends, q.Visible())
		}
		outline.WriteString(outlineTopic(t.Name(), string(t.Settings()), ends, w.stateOf(t)))
	}
	timers, _ := w.store.Pending()
	outline.WriteString(outlinePending(int(timers.Count), w.store.Transactions().Overdue(math.MaxInt64)))
	outline.WriteString(w.history.outlineRecalled(w.isPending))
	promised := w.history.safeFromKill
	if w.powerWasCut {
		promised = w.history.safeFromCut
	}
	survivors, lost, err := w.history.survivor(outline.String(), promised)
	w.must(err)
	w.tally["unpromised changes lost"] += lost
	for _, t := range survivors {
		for handle, h := range t.pending {
			h.event = -1
			t.pending[handle] = h
		}
		for _, q := range t.queues {
			for i := range q {
				q[i].event = -1
			}
		}
	}
	w.history, w.powerWasCut = newHistory(survivors), false

	for _, t := range w.store.Topics() {
		for _, q := range t.Queues() {
			messages := survivors[t.Name()].queues[q.ID()]
			for from := int64(0); from < int64(len(messages)); {
				from = w.readFrom(q, messages, from, store.MaxReadCount, "")
			}
		}
		w.queryKey(t, w.someKey())
	}
}

// saw checks a record, which from now on no crash may take back.
func (w *world) saw(r record.Record, m message) {
	w.t.Helper()
	if !bytes.Equal(r.Body(), m.body) || r.LogOffset() != m.logOffset {
		w.fail("offset %d of %s/%d holds %.7q at %d instead of %.7q at %d", r.QueueOffset(), r.Topic(), r.QueueID(), r.Body(), r.LogOffset(), m.body, m.logOffset)
	}
	w.history.promiseDurable(m.event + 1)
}

// expired reports whether retention has taken a message, and checks that it was entitled to.
func (w *world) expired(m message) bool {
	stats, o := w.store.Stats(), &w.options
	if m.logOffset >= stats.LogStart {
		return false
	}
	old := o.RetentionAge > 0 && time.Since(time.UnixMilli(m.storeTime)) >= o.RetentionAge
	// The size limit also counts the segments that are prepared ahead: up to three of the largest,
	// and one more where there are pending messages to relocate.
	crowded := o.RetentionSize > 0 && stats.LogEnd+stats.UnsyncedBytes+w.preparedAhead()-m.logOffset > o.RetentionSize-(128<<10)
	if !old && !crowded {
		w.fail("the message at %d expired without cause; the log is %d to %d; age %v of %v, size limit %d",
			m.logOffset, stats.LogStart, stats.LogEnd, time.Since(time.UnixMilli(m.storeTime)), o.RetentionAge, o.RetentionSize)
	}
	return true
}

func (w *world) preparedAhead() int64 {
	if w.hasPending {
		return 4 * 128 << 10
	}
	return 3 * 128 << 10
}

// promised reports whether a message must be readable now.
func (w *world) promised(m message) bool {
	if w.process.Dead() || w.store.Err() != nil {
		return m.event < 0
	}
	return m.event < w.history.safeFromKill || w.options.Flush == "memory"
}

func (w *world) read() {
	_, q, messages := w.someQueue()
	recent := max(0, len(messages)-w.IntN(pick(w, 5, 200)))
	if !w.promisedUpTo(messages, recent) {
		recent = int(q.Visible())
	}
	w.readFrom(q, messages, int64(pick(w, recent, w.IntN(recent+1))), 1+w.IntN(40), pick(w, tags...))
}

func (w *world) promisedUpTo(messages []message, n int) bool {
	return n == 0 || w.promised(messages[n-1])
}

// readFrom returns the offset to go on from.
func (w *world) readFrom(q *store.Queue, messages []message, from int64, count int, tag string) int64 {
	var codes []int32
	if tag != "" {
		codes = []int32{record.TagCode([]byte(tag))}
	}
	var out store.Records
	defer out.Release()
	moved := false
	ok := w.attempt(func() error {
		err := q.Read(w.ctx, from, store.ReadLimits{Count: count}, codes, &out)
		if moved = errors.Is(err, store.ErrOutOfRange); moved && out.Next > from {
			return nil
		}
		return err
	})
	if !ok {
		return math.MaxInt64
	}
	if out.Max > int64(len(messages)) || out.Next == from && from < int64(len(messages)) && w.promised(messages[from]) {
		w.fail("a read of %s/%d from %d saw the end at %d, but there are %d messages", q.Topic().Name(), q.ID(), from, out.Max, len(messages))
	}
	if out.Max > 0 { // a reader that has seen the end may commit it
		w.history.promiseDurable(messages[out.Max-1].event + 1)
	}
	records := out.List
	for offset := from; offset < out.Next; offset++ {
		switch m := messages[offset]; {
		case moved && w.expired(m), !moved && tag != "" && tag != m.tag:
		case len(records) == 0 || records[0].QueueOffset() != offset:
			w.fail("a read of %s/%d passed over offset %d, at %d in a log from %d, to go on at %d", q.Topic().Name(), q.ID(), offset, m.logOffset, w.store.Stats().LogStart, out.Next)
		default:
			w.saw(records[0], m)
			records = records[1:]
		}
	}
	if len(records) > 0 {
		w.fail("a read returned offset %d, which was not asked for", records[0].QueueOffset())
	}
	if moved {
		w.tally["readers overtaken by retention"]++
	}
	return out.Next
}

func (w *world) query() {
	_, q, _ := w.someQueue()
	w.queryKey(q.Topic(), w.someKey())
}

func (w *world) queryKey(t *store.Topic, key string) {
	var out store.Records
	defer out.Release()
	query := store.KeyQuery{Key: key, To: math.MaxInt64, ReadLimits: store.ReadLimits{Count: store.MaxReadCount, Bytes: store.MaxReadBytes}}
	if !w.attempt(func() error { return t.Query(w.ctx, query, &out) }) {
		return
	}
	wanted := slices.DeleteFunc(slices.Concat(w.history.now[t.Name()].queues...), func(m message) bool { return m.key != key })
	slices.SortFunc(wanted, func(a, b message) int { return cmp.Compare(b.logOffset, a.logOffset) })
	records := out.List
	for _, m := range wanted {
		if len(records) > 0 && records[0].LogOffset() == m.logOffset {
			w.saw(records[0], m)
			records = records[1:]
		} else if w.promised(m) && !w.expired(m) {
			w.fail("a query for %s in %s missed the message at %d", key, t.Name(), m.logOffset)
		}
	}
	if len(records) > 0 {
		w.fail("a query for %s returned the unknown message at %d", key, records[0].LogOffset())
	}
}

func (w *world) readAt() {
	_, _, messages := w.someQueue()
	if len(messages) == 0 {
		return
	}
	m, miss := pick(w, messages...), pick[int64](w, 0, 0, 1, -16)
	var out store.Records
	defer out.Release()
	w.attempt(func() error {
		switch err := w.store.Reader().ReadAt(w.ctx, m.logOffset+miss, &out); {
		case err == nil:
			w.saw(out.List[0], message{body: m.body, logOffset: m.logOffset, event: m.event})
		case !errors.Is(err, store.ErrNotFound):
			return err
		case miss == 0 && w.promised(m) && !w.expired(m):
			w.fail("the message at %d was not found by its log offset", m.logOffset)
		}
		return nil
	})
}

func (w *world) search() {
	_, q, messages := w.someQueue()
	if len(messages) == 0 {
		return
	}
	i := w.IntN(len(messages))
	var found int64
	if w.attempt(func() (err error) { found, err = q.Search(w.ctx, messages[i].storeTime); return err }) &&
		found > int64(i) && !w.expired(messages[found-1]) {
		w.fail("a search for the time of offset %d went past it, to %d", i, found)
	}
}
