package crash

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (w *brokerWorld) putPopGroups() {
	w.popGroups = []*popModel{{name: "plain"}, {name: "filtered", tag: "odd"}, {name: "ordered", ordered: true}}
	for _, g := range w.popGroups {
		config, err := groups.ParseConfig(fmt.Appendf(nil, `{"groupName":%q,"retryMaxTimes":%d,"consumeMessageOrderly":%t}`, g.name, maxAttempts-1, g.ordered))
		w.succeeded(err)
		receipt, err := w.broker.Groups.Put(w.ctx, auth.Root, config)
		w.submitted(receipt, err, func() {})
	}
}

func (w *brokerWorld) popOperations() (operations []func()) {
	for _, operation := range []func(*popModel){
		w.receiveAlone, w.receiveAlone, w.receiveAlone, w.receiveAlone, w.receiveTogether,
		w.ackSome, w.ackSome, w.ackSome, w.ackSome, w.changeInvisible, w.changeInvisible, w.deadLetter, w.resetPop,
	} {
		operations = append(operations, func() { operation(oneOf(w, w.popGroups...)) })
	}
	return operations
}

func (w *brokerWorld) someInvisibleTime() time.Duration {
	return time.Duration(1+w.IntN(oneOf(w, 3, 300, 5000, 30_000))) * time.Millisecond
}

func (w *brokerWorld) receiveRequest(g *popModel) broker.ReceiveRequest {
	return broker.ReceiveRequest{
		Group: g.name, Topic: popTopic, QueueID: oneOf[int64](w, -1, -1, -1, 0, 1), Filter: groups.Subscription{Expression: cmp.Or(g.tag, "*")},
		Limits: store.ReadLimits{Count: 1 + w.IntN(6)}, Invisible: w.someInvisibleTime(), Renew: w.oneIn(10), FromOldest: true,
	}
}

func (w *brokerWorld) receiveAlone(g *popModel) {
	request := w.receiveRequest(g)
	var got broker.Deliveries
	if !w.succeeded(w.session.Consumer.Receive(w.ctx, auth.Root, &request, &got)) {
		g.unseenTakes++
		return
	}
	w.checkReceived(g, &got)
	if len(got.List) > 0 && w.oneIn(15) { // The response cannot be sent.
		w.counts["messages released"] += len(got.List)
		g.unseenTakes++
		got.Release()
	}
	w.noteReceived(g, &got, request.Renew)
}

// receiveTogether has more consumers than queues wait while messages arrive and leases end.
func (w *brokerWorld) receiveTogether(g *popModel) {
	type consumer struct {
		request broker.ReceiveRequest
		got     broker.Deliveries
		err     error
	}
	var receiving sync.WaitGroup
	consumers := make([]*consumer, len(g.queues)+1+w.IntN(3))
	for i := range consumers {
		c := &consumer{request: w.receiveRequest(g)}
		c.request.MaxWait, consumers[i] = oneOf(w, 10*time.Millisecond, 2*time.Second), c
		receiving.Go(func() { c.err = w.session.Consumer.Receive(w.ctx, auth.Root, &c.request, &c.got) })
	}
	func() {
		defer receiving.Wait() // also if the test fails
		for range w.IntN(4) {
			w.sendNew(sendAttempt{deliveries: []*delivery{w.newDelivery(popTopic)}})
		}
	}()
	slices.SortStableFunc(consumers, func(a, b *consumer) int { return cmp.Compare(a.got.LeasedAt, b.got.LeasedAt) })
	// Nothing says which of the others those that failed came before, so they count before and after them.
	failed := int32(len(consumers))
	consumers = slices.DeleteFunc(consumers, func(c *consumer) bool { return !w.succeeded(c.err) })
	failed -= int32(len(consumers))
	g.unseenTakes += failed
	for _, c := range consumers {
		w.counts["receives beside more consumers than queues"] += min(len(c.got.List), 1)
		w.checkReceived(g, &c.got)
		w.noteReceived(g, &c.got, c.request.Renew)
	}
	g.unseenTakes += failed
}

// someHandle prefers those that are still in use.
func (w *brokerWorld) someHandle(g *popModel) (h broker.Handle, ok bool) {
	handles := g.handles
	if !w.oneIn(4) {
		handles = slices.DeleteFunc(slices.Clone(handles), func(h broker.Handle) bool {
			m := g.message(h.QueueID, h.Offset)
			return m.done || m.settledIn == w.lives || m.leasedAt != h.LeasedAt
		})
	}
	if len(handles) == 0 {
		return h, false
	}
	return oneOf(w, handles...), true
}

// useHandle checks whether the broker has taken a handle. It returns the message if the request may have changed that.
func (w *brokerWorld) useHandle(g *popModel, h broker.Handle, err error) *popMessage {
	m := g.message(h.QueueID, h.Offset)
	isLatest, isStale := m.leasedAt == h.LeasedAt, err != nil && errs.KindOf(err) == errs.StaleHandle
	switch {
	case isStale && isLatest && m.unseenTakes == g.unseenTakes && !g.mayBeDone(m):
		w.fail("group %s cannot use %+v, which is the message's latest handle: %v", g.name, h, err)
	case isStale:
		w.counts["stale handles"]++
		return nil
	case w.succeeded(err) && !isLatest && !g.mayBeDone(m):
		w.fail("group %s can use %+v, although the message has been given out again or reset", g.name, h)
	case !isLatest:
		return nil
	}
	return m
}

func (w *brokerWorld) ackSome(g *popModel) {
	for range 1 + w.IntN(3) {
		if h, ok := w.someHandle(g); ok {
			w.ack(g, h)
		}
	}
}

func (w *brokerWorld) ack(g *popModel, h broker.Handle) {
	receipt, err := w.session.Consumer.Ack(w.ctx, auth.Root, g.inTopic(), h)
	if m := w.useHandle(g, h, err); m != nil {
		w.counts["acks"]++
		m.mayBeAcked = m.mayBeAcked || !m.done && m.settledIn != w.lives
		w.settled(m, receipt, err)
	}
}

func (w *brokerWorld) deadLetter(g *popModel) {
	h, ok := w.someHandle(g)
	if !ok {
		return
	}
	receipt, err := w.session.Consumer.DeadLetter(w.ctx, auth.Root, g.inTopic(), h, func(use func(*store.Records) error) error {
		var records store.Records
		defer records.Release()
		return use(&records)
	})
	if m := w.useHandle(g, h, err); m != nil {
		m.sentToDeadLetters = true
		w.settled(m, receipt, err)
	}
}

func (w *brokerWorld) settled(m *popMessage, receipt broker.Receipt, err error) {
	m.settledIn = w.lives
	w.submitted(receipt, err, func() { m.done = true })
	if w.oneIn(3) {
		w.awaitAll()
	}
}

func (w *brokerWorld) changeInvisible(g *popModel) {
	h, ok := w.someHandle(g)
	if !ok {
		return
	}
	invisible := oneOf(w, 0, w.someInvisibleTime(), w.someInvisibleTime())
	earliest := time.Now().Add(invisible).UnixMilli()
	deadline, receipt, err := w.session.Consumer.ChangeInvisible(w.ctx, auth.Root, g.inTopic(), h, invisible)
	m := w.useHandle(g, h, err)
	if m == nil {
		return
	}
	if err == nil && deadline < earliest {
		w.fail("group %s hides %+v until %d, and is told %d", g.name, h, earliest, deadline)
	}
	w.counts["invisible times changed"]++
	m.changes++
	m.hiddenUntil, m.renewed = min(m.hiddenUntil, earliest), false
	changes := m.changes
	w.submitted(receipt, err, func() {
		if m.changes == changes {
			m.hiddenUntil = deadline
		}
	})
}

func (w *brokerWorld) resetPop(g *popModel) {
	if w.oneIn(2) {
		queue := w.Int64N(int64(len(g.queues)))
		g.unconfirmedReset = &broker.ResetRequest{Group: g.name, Topic: popTopic, QueueID: queue, Offset: w.Int64N(w.queueEnd(popTopic, queue) + 1)}
		w.confirmReset(g)
	}
}

func (w *brokerWorld) repeatResets() {
	for _, g := range w.popGroups {
		if g.unconfirmedReset != nil {
			w.confirmReset(g)
		}
	}
}

func (w *brokerWorld) confirmReset(g *popModel) {
	r := g.unconfirmedReset
	g.resetsTo[r.QueueID] = append(g.resetsTo[r.QueueID], r.Offset)
	if _, err := w.broker.Groups.Reset(w.ctx, auth.Root, r); w.succeeded(err) {
		w.counts["resets of POP groups"]++
		g.queues[r.QueueID], g.unconfirmedReset = popQueue{start: r.Offset}, nil
		time.Sleep(time.Millisecond) // A lease of the same millisecond would have the same handle as one before the reset.
	}
}
