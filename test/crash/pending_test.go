package crash

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A pendingMessage is a timer or a half message. Its logOffset is its handle.
type pendingMessage struct {
	message
	topic  string
	queue  int
	isHalf bool
	due    int64
}

// pending lists the model's timers, or its half messages, by handle.
func (m model) pending(halves bool) (all []pendingMessage) {
	for _, t := range m {
		all = slices.AppendSeq(all, maps.Values(t.pending))
	}
	slices.SortFunc(all, func(a, b pendingMessage) int { return int(a.logOffset - b.logOffset) })
	return slices.DeleteFunc(all, func(h pendingMessage) bool { return h.isHalf != halves })
}

func outlinePending(timers int, halves []int64) string {
	return fmt.Sprintln("timers", timers, "halves", halves)
}

// outlineRecalled lists the recalled timers that are pending all the same.
func (h *history) outlineRecalled(isPending func(pendingMessage) bool) (text string) {
	for _, timer := range h.recalled {
		if isPending(timer) {
			text += fmt.Sprintln("not recalled", timer.logOffset)
		}
	}
	return text
}

func (m model) isPending(h pendingMessage) bool {
	return m[h.topic] != nil && m[h.topic].pending[h.logOffset].body != nil
}

func (w *world) isPending(h pendingMessage) bool {
	topic, err := w.store.Topic(h.topic)
	if err != nil {
		return false
	}
	found, err := w.store.Timers().Find(w.ctx, topic, h.body[:7])
	w.must(err)
	return len(found) > 0 && found[0].State == store.TimerPending
}

func (w *world) submitPending() {
	name, q, _ := w.someQueue()
	h := pendingMessage{topic: name, queue: q.ID(), isHalf: w.oneIn(3)}
	var sent record.Message
	h.message, sent = w.newMessage()
	sent.Properties = record.AppendProperty(sent.Properties, record.PropertyUniqueKey, h.body[:7])
	h.due = time.Now().Add(time.Duration(w.Int64N(int64(pick(w, time.Millisecond, time.Second, 10*time.Second, time.Hour))))).UnixMilli()
	submit := q.Schedule
	if h.isHalf {
		submit = q.Prepare
	}
	var submitted store.Receipt
	if w.attempt(func() (err error) { submitted, err = submit(w.ctx, &sent, h.due); return err }) {
		h.logOffset = submitted.LogOffset
		w.submitted(submitted, func(m model) { m[name].pending[h.logOffset] = h })
	}
}

// released checks where a pending message has entered its queue, and returns that change of the model.
func (w *world) released(h pendingMessage, t store.Receipt, storeTime int64, before model) func(model) {
	if want := len(before[h.topic].queues[h.queue]); t.QueueOffset != int64(want) {
		w.fail("the pending message %d got offset %d of %s/%d instead of %d", h.logOffset, t.QueueOffset, h.topic, h.queue, want)
	}
	kind := map[bool]string{false: "timers delivered", true: "transactions committed"}[h.isHalf]
	w.tally[kind]++
	if h.logOffset < w.store.Stats().LogStart {
		w.tally[kind+" that had outlived their segments"]++
	}
	entered := h.message
	entered.logOffset, entered.storeTime, entered.event = t.LogOffset, storeTime, len(w.history.events)
	return func(m model) {
		delete(m[h.topic].pending, h.logOffset)
		m[h.topic].queues[h.queue] = append(m[h.topic].queues[h.queue], entered)
	}
}

// deliver sometimes has a clock that was set back.
func (w *world) deliver() { w.deliverAt(time.Now().UnixMilli() - pick[int64](w, 0, 0, 0, 2000)) }

func (w *world) deliverAt(now int64) (more bool) {
	var deliveries []store.Delivery
	var next int64
	timers, storeTime := w.history.now.pending(false), time.Now().UnixMilli()
	promised := slices.DeleteFunc(slices.Clone(timers), func(h pendingMessage) bool { return h.event >= w.history.safeFromKill })
	ok := w.attempt(func() (err error) { deliveries, next, err = w.store.Timers().DeliverDue(w.ctx, now); return err })
	if ok && next > now {
		for _, h := range promised {
			if h.due < next {
				w.fail("the timer %d is due at %d, but at %d the next is said to be due at %d", h.logOffset, h.due, now, next)
			}
		}
	}
	if len(deliveries) == 0 {
		return ok && next <= now
	}
	var changes []func(model)
	after := w.history.now.clone()
	for _, d := range deliveries {
		i := slices.IndexFunc(timers, func(h pendingMessage) bool { return h.logOffset == d.Handle })
		if i < 0 || timers[i].due > now {
			w.fail("the timer %d was delivered at %d, but it is not pending or not due", d.Handle, now)
		}
		change := w.released(timers[i], d.Receipt, storeTime, after)
		change(after)
		changes, timers = append(changes, change), slices.Delete(timers, i, i+1)
	}
	w.submitted(deliveries[0].Receipt, func(m model) {
		for _, change := range changes {
			change(m)
		}
	})
	return true
}

// recall takes a timer out of the model, so that deliverAt fails if it ever comes.
func (w *world) recall() {
	timers := w.history.now.pending(false)
	if len(timers) == 0 {
		return
	}
	h := pick(w, timers...)
	topic, err := w.store.Topic(h.topic)
	w.must(err)
	for try := range pick(w, 1, 1, 2) { // A repeat must change nothing.
		var submitted store.Receipt
		var found []store.Timer
		promised := w.promised(h.message)
		if !w.attempt(func() (err error) {
			submitted, err = w.store.Timers().Recall(w.ctx, topic, h.body[:7], func(all []store.Timer) ([]store.Timer, error) {
				found = all
				return all, nil
			})
			return err
		}) || len(found) == 0 && (!promised || try > 0 || w.store.Err() != nil) {
			return
		}
		if len(found) != 1 || found[0].Handle != h.logOffset || try == 0 && found[0].State != store.TimerPending {
			w.fail("the timer %d is pending, but its recall finds %+v", h.logOffset, found)
		}
		w.history.recalled = append(w.history.recalled, h)
		w.submitted(submitted, func(m model) { delete(m[h.topic].pending, h.logOffset) })
	}
	w.tally["timers recalled"]++
	if h.logOffset < w.store.Stats().LogStart {
		w.tally["timers recalled that had outlived their segments"]++
	}
}

func (w *world) settle() {
	if halves := w.history.now.pending(true); len(halves) > 0 {
		w.settleAs(pick(w, halves...), !w.oneIn(3))
	}
}

func (w *world) settleAs(h pendingMessage, commit bool) {
	decide := func(half record.Record, q *store.Queue) (store.Outcome, error) {
		if !commit {
			q = nil
		}
		return store.Outcome{Decided: true, Queue: q, Message: half.Message()}, nil
	}
	var submitted store.Receipt
	storeTime, promised, unknown := time.Now().UnixMilli(), w.promised(h.message), false
	if !w.attempt(func() (err error) {
		if submitted, err = w.store.Transactions().Settle(w.ctx, h.logOffset, decide); errors.Is(err, store.ErrNotFound) && (!promised || w.store.Err() != nil) {
			unknown, err = true, nil
		}
		return err
	}) || unknown {
		return
	}
	if commit {
		w.submitted(submitted, w.released(h, submitted, storeTime, w.history.now))
	} else {
		w.submitted(submitted, func(m model) { delete(m[h.topic].pending, h.logOffset) })
	}
	if _, err := w.store.Transactions().Settle(w.ctx, h.logOffset, decide); err == nil {
		w.fail("the transaction %d was settled twice", h.logOffset)
	}
}

// releaseAll ends a world: whatever has survived all its crashes must enter its queue, once.
func (w *world) releaseAll() {
	for _, h := range w.history.now.pending(true) {
		w.settleAs(h, true)
	}
	for more := true; more; {
		more = w.deliverAt(math.MaxInt64 - 1)
	}
	w.must(w.store.Sync(w.ctx))
	w.history.promiseDurable(len(w.history.events))
	if timers, halves := w.store.Pending(); len(w.history.now.pending(false)) > 0 || timers != (store.PendingCount{}) || halves != (store.PendingCount{}) {
		w.fail("still pending: %v in the model, and %+v and %+v in the store", len(w.history.now.pending(false)), timers, halves)
	}
	w.checkSurvivors()
}
