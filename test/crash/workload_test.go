package crash

import (
	"errors"
	"fmt"
	"strconv"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

var (
	topicNames = []string{"a", "b", "c"}
	tags       = []string{"", "red", "绿"}
)

// work runs random operations until the store crashes, fails or is closed.
func (w *world) work() {
	// Readers bring syncs forward, so some lives have none and leave much unsynced.
	operations := []func(){w.append, w.append, w.append, w.burst, w.await, w.changeState, w.pause}
	if !w.oneIn(3) {
		operations = append(operations, w.read, w.read, w.query, w.readAt, w.search, w.changeTopic, w.sleep)
	}
	if w.hasPending {
		operations = append(operations, w.submitPending, w.submitPending, w.submitPending, w.submitPending, w.deliver, w.deliver, w.settle)
	}
	if w.hasGroups {
		operations = append(operations, w.update, w.update, w.update, w.update)
	}
	if w.leasedOffsets > 0 {
		operations = append(operations, w.changeLeases, w.changeLeases, w.changeLeases, w.commitOverLeases)
	}
	if w.hasRecalls {
		operations = append(operations, w.recall, w.recall)
	}
	if w.leavesUnsynced {
		operations = []func(){w.burst, w.await}
	}
	for range maxSteps {
		switch {
		case w.process.Dead():
			return
		case w.store.Err() != nil:
			w.checkFailedStore()
			return
		case len(w.history.now) == 0:
			w.changeTopic()
		case w.oneIn(300):
			w.close()
			return
		case w.oneIn(100) || w.faults.Full && w.oneIn(10):
			w.faults.Full = !w.faults.Full
			w.setFaults(w.faults)
		default:
			pick(w, operations...)()
		}
	}
}

// attempt runs an operation, which may fail only if the device gave it cause.
//
// The store's goroutines come to rest before it and after it. Otherwise they would run at the same
// simulated instant as the workload, in an order that the Go scheduler chooses, and not the seed.
func (w *world) attempt(operation func() error) bool {
	w.t.Helper()
	synctest.Wait()
	err := operation()
	synctest.Wait()
	switch {
	case err == nil:
	case errors.Is(err, segment.ErrFull):
		w.tally["rejections for lack of space"]++
	case errors.Is(err, store.ErrTooManyPending) && w.options.RetentionSize > 0:
		w.tally["rejections for too much pending"]++
	case w.compresses && errors.Is(err, flush.ErrFailed) && disk.IsFull(err): // a start could not get a compressed segment's room back
	case w.process.Dead() || w.faults.Error > 0 || w.faults.Full:
	default:
		w.fail("%v", err)
	}
	return err == nil
}

func (w *world) someQueue() (name string, q *store.Queue, messages []message) {
	name = pick(w, w.history.now.names()...)
	t, err := w.store.Topic(name)
	w.must(err)
	q = pick(w, t.Queues()...)
	return name, q, w.history.now[name].queues[q.ID()]
}

func (w *world) someKey() string { return "key-" + strconv.Itoa(w.IntN(30)) }

func (w *world) burst() {
	for range w.IntN(40) {
		w.append()
	}
}

func (w *world) newMessage() (message, record.Message) {
	size := w.bodySize
	if size == 0 {
		size = w.IntN(pick(w, 100, 1500, 7000))
	}
	w.serial++
	m := message{body: fmt.Appendf(nil, "%07d", w.serial), tag: pick(w, tags...), key: w.someKey(), storeTime: time.Now().UnixMilli(), event: len(w.history.events)}
	for random := w.compresses && w.serial/50%2 == 0; random && len(m.body) < size; {
		m.body = append(m.body, byte(w.Uint32()))
	}
	for len(m.body) < size {
		m.body = append(m.body, m.body[:min(len(m.body), size-len(m.body))]...)
	}
	return m, record.Message{Body: m.body, Properties: record.AppendLabels(nil, m.tag, []string{m.key})}
}

func (w *world) append() {
	name, q, before := w.someQueue()
	batch, added := make([]record.Message, pick(w, 1, 1, 1, 3)), []message(nil)
	for i := range batch {
		var m message
		m, batch[i] = w.newMessage()
		added = append(added, m)
	}
	var submitted store.Receipt
	if !w.attempt(func() (err error) { submitted, err = w.submit(q, batch); return err }) {
		return
	}
	if submitted.QueueOffset != int64(len(before)) {
		w.fail("an append to %s/%d got offset %d instead of %d", name, q.ID(), submitted.QueueOffset, len(before))
	}
	for i, logOffset := 0, submitted.LogOffset; i < len(added); i++ {
		added[i].logOffset = logOffset
		logOffset = store.NextLogOffset(logOffset, batch[i].Size(name))
	}
	w.tally["messages"] += len(added)
	w.submitted(submitted, func(m model) { m[name].queues[q.ID()] = append(m[name].queues[q.ID()], added...) })
}

// submit goes through the event loop most of the time, if there is one.
func (w *world) submit(q *store.Queue, batch []record.Message) (store.Receipt, error) {
	list := w.store.NewAppendList()
	if w.loop == nil || w.oneIn(8) || !list.Add(q, batch) {
		return q.Submit(w.ctx, batch)
	}
	w.loop.submit(w.ctx, &list)
	return list.Outcome(0)
}

func (w *world) submitted(t store.Receipt, event func(model)) {
	w.history.add(event)
	w.receipts = append(w.receipts, receipt{t, len(w.history.events)})
}

func (w *world) changeState() {
	name, q, _ := w.someQueue()
	w.serial++
	change := store.Change{Key: pick(w, "x", "y"), Value: strconv.Itoa(w.serial), Delete: w.oneIn(5)}
	var submitted store.Receipt
	if w.attempt(func() (err error) {
		submitted, err = w.store.Catalog().ChangeState(w.ctx, q.Topic(), change)
		return err
	}) {
		w.submitted(submitted, func(m model) {
			m[name].state[change.Key] = change.Value
			if change.Delete {
				delete(m[name].state, change.Key)
			}
		})
	}
}

// await holds each flush mode to its own promise.
func (w *world) await() {
	if len(w.receipts) == 0 {
		return
	}
	i := pick(w, len(w.receipts)-1, w.IntN(len(w.receipts)))
	t := w.receipts[i]
	w.receipts = w.receipts[i+1:]
	switch {
	case !w.attempt(func() error { return w.store.Await(w.ctx, t.Receipt) }):
	case w.options.Flush.Durable():
		w.history.promiseDurable(t.events)
	case w.options.Flush == flush.Async:
		w.history.promiseWritten(t.events)
	}
}

func (w *world) changeTopic() {
	name, queues := pick(w, topicNames...), 1+w.IntN(3)
	w.serial++
	incarnation := strconv.Itoa(w.serial)
	change := func() error {
		_, err := w.store.Catalog().CreateTopic(w.ctx, name, queues, []byte(incarnation))
		return err
	}
	event := func(m model) {
		m[name] = &topicModel{incarnation, make([][]message, queues), map[string]string{}, map[int64]pendingMessage{}}
	}
	if w.history.now[name] != nil {
		if !w.oneIn(4) {
			return
		}
		change = func() error { return w.store.Catalog().DeleteTopic(w.ctx, name) }
		event = func(m model) { delete(m, name) }
		w.tally["topics deleted"]++
	}
	if w.attempt(change) {
		w.history.add(event)
		w.history.promiseDurable(len(w.history.events))
	} else if w.store.Err() != nil { // it may have reached the log
		w.history.add(event)
		w.process.Kill()
	}
}

func (w *world) pause() { time.Sleep(time.Duration(w.Int64N(int64(10 * latency)))) }

// sleep checks that a healthy disk takes the buffer at once, and that it is synced within one interval.
func (w *world) sleep() {
	const slack = 15 * time.Millisecond // for the writes and syncs themselves
	before, events := w.device.Counts(), len(w.history.events)
	healthy := func() bool {
		return !w.process.Dead() && w.store.Err() == nil && before.StalledNow == 0 && w.device.Counts().Stalls == before.Stalls
	}
	time.Sleep(slack)
	if healthy() {
		w.history.promiseWritten(events)
	}
	time.Sleep(w.options.FlushInterval + slack)
	if healthy() {
		w.history.promiseDurable(events)
	}
	if w.oneIn(30) {
		time.Sleep(4 * time.Second) // for messages to expire
	}
}

func (w *world) close() {
	if w.attempt(w.store.Close) {
		w.history.promiseDurable(len(w.history.events))
		w.tally["clean stops"]++
	}
	w.store = nil
}

// checkFailedStore holds the store to acknowledging nothing after a failure that is not durable.
func (w *world) checkFailedStore() {
	w.tally["failed writes and syncs"]++
	for _, t := range w.receipts {
		if w.store.Await(w.ctx, t.Receipt) == nil {
			w.history.promiseDurable(t.events)
		}
	}
	if len(w.history.now) > 0 {
		_, q, _ := w.someQueue()
		if _, err := q.Submit(w.ctx, make([]record.Message, 1)); err == nil {
			w.fail("a failed store took an append")
		}
		w.read()
	}
}
