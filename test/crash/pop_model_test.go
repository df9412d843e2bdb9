package crash

import (
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// popTopic also gets the timers, the transactions and the pulls of the other operations.
	popTopic    = "a"
	maxAttempts = 3
)

func tagOf(id string) string { return []string{"even", "odd"}[id[len(id)-1]%2] }

// A popModel is what the consumers of one group have been told.
type popModel struct {
	name    string
	ordered bool
	// tag is the only one that the group wants, unless it is empty.
	tag    string
	queues [2]popQueue
	// handles are the latest that its consumers got, whether or not they still count.
	handles []broker.Handle
	// unseenTakes counts the receives that may have leased messages without a consumer getting them.
	unseenTakes int32
	// unconfirmedReset may have taken effect in part, so the operator repeats it.
	unconfirmedReset *broker.ResetRequest
	// resetsTo has the target of every reset of each queue, after which a message may become a dead letter again.
	resetsTo [2][]int64
}

func (g *popModel) inTopic() broker.GroupTopic {
	return broker.GroupTopic{Group: g.name, Topic: popTopic}
}

func (g *popModel) wants(r record.Record) bool { return g.tag == "" || g.tag == tagOf(idOf(r)) }

// A popQueue begins anew with each reset.
type popQueue struct {
	start    int64
	messages map[int64]*popMessage
}

// A popMessage is one message as one group knows it.
type popMessage struct {
	// These are of its last delivery: the attempt, the lease, the broker's life, and the group's unseenTakes.
	attempts    int32
	leasedAt    int64
	life        int
	unseenTakes int32
	// No crash can make it visible before hiddenUntil. Changes counts what has been done to its leases.
	hiddenUntil int64
	changes     int
	// renewed says that the broker hides it for the rest of that life.
	renewed bool
	// settledIn is the life that was last asked to be done with it, and done says that it is so for good.
	settledIn int
	done      bool
	// mayBeAcked says that it may be done without a dead letter, and sentToDeadLetters that a consumer has asked for one.
	mayBeAcked, sentToDeadLetters bool
}

func (g *popModel) message(queue int, offset int64) *popMessage {
	q := &g.queues[queue]
	if q.messages == nil {
		q.messages = map[int64]*popMessage{}
	}
	if q.messages[offset] == nil {
		q.messages[offset] = &popMessage{done: offset < q.start}
	}
	return q.messages[offset]
}

// mostAttempts is an upper bound on the attempts that the broker has counted.
func (g *popModel) mostAttempts(m *popMessage) int32 {
	return m.attempts + g.unseenTakes - m.unseenTakes
}

func (g *popModel) mostDeadLetters(queue int, offset int64) int {
	most := 1
	for _, target := range g.resetsTo[queue] {
		if target <= offset {
			most++
		}
	}
	return most
}

func (g *popModel) mayBeDone(m *popMessage) bool {
	return m.done || m.settledIn > 0 || g.mostAttempts(m) >= maxAttempts
}

func (w *brokerWorld) isHidden(m *popMessage, now int64) bool {
	return now < m.hiddenUntil || m.renewed && m.life == w.lives
}

// checkReceived holds the result of a receive to all that was promised before it.
func (w *brokerWorld) checkReceived(g *popModel, got *broker.Deliveries) {
	for _, d := range got.List {
		m := g.message(d.Handle.QueueID, d.Handle.Offset)
		sent, position := w.model.byKey[deliveryKey{topic: popTopic, id: idOf(d.Record)}], positionOf(d.Handle.QueueID, d.Handle.Offset)
		switch what := fmt.Sprintf("group %s gets %s", g.name, position); {
		case sent == nil || !sent.allowed || sent.body != string(d.Record.Body()) || sent.position != "" && sent.position != position:
			w.fail("%s, where no such message belongs", what)
		case !g.wants(d.Record):
			w.fail("%s, which its filter does not select", what)
		case m.done || m.settledIn == w.lives:
			w.fail("%s, although it is done with that", what)
		case w.isHidden(m, got.LeasedAt):
			w.fail("%s at %d, while a lease hides it: %+v", what, got.LeasedAt, *m)
		case d.Attempt <= m.attempts || d.Attempt > min(g.mostAttempts(m)+1, maxAttempts):
			w.fail("%s as attempt %d, after attempt %d", what, d.Attempt, m.attempts)
		}
		sent.promised, sent.dueBy, sent.position = true, 0, position
	}
	if g.ordered && len(got.List) > 0 {
		w.checkOrder(g, got)
	}
}

// checkOrder demands one queue's messages in order, with all others before them done, and none of that queue hidden.
func (w *brokerWorld) checkOrder(g *popModel, got *broker.Deliveries) {
	w.counts["messages received in order"] += len(got.List)
	queue := got.List[0].Handle.QueueID
	next := g.queues[queue].start
	for _, d := range got.List {
		if d.Handle.QueueID != queue || d.Handle.Offset < next {
			w.fail("group %s gets %+v out of order", g.name, d.Handle)
		}
		for ; next < d.Handle.Offset; next++ {
			m := g.message(queue, next)
			if !g.mayBeDone(m) {
				w.fail("group %s gets %+v before it is done with offset %d", g.name, d.Handle, next)
			}
			m.done = true // This lease is durable, and later in the log.
		}
		next++
	}
	for offset, m := range g.queues[queue].messages {
		if !g.mayBeDone(m) && w.isHidden(m, got.LeasedAt) {
			w.fail("group %s gets more of queue %d while offset %d is hidden", g.name, queue, offset)
		}
	}
}

// noteReceived is for deliveries that reach their consumer. Their leases are acknowledged.
func (w *brokerWorld) noteReceived(g *popModel, got *broker.Deliveries, renewed bool) {
	for _, d := range got.List {
		m := g.message(d.Handle.QueueID, d.Handle.Offset)
		w.counts["messages received"]++
		if m.attempts > 0 {
			w.counts["messages received again"]++
		}
		if m.attempts > 0 && m.life < w.lives {
			w.counts["messages received again after a crash"]++
		}
		*m = popMessage{
			attempts: d.Attempt, leasedAt: got.LeasedAt, life: w.lives, unseenTakes: g.unseenTakes,
			hiddenUntil: got.Deadline, changes: m.changes + 1, renewed: renewed,
		}
		g.handles = append(g.handles, d.Handle)
	}
	g.handles = g.handles[max(len(g.handles)-12, 0):]
}

// drain ends a world, once every lease is over. Each message must by then have been acknowledged, or be a dead letter.
func (w *brokerWorld) drain(g *popModel) {
	for request := w.receiveRequest(g); ; {
		request.QueueID, request.Limits.Count, request.MaxWait, request.Invisible = -1, 32, time.Second, time.Minute
		var got broker.Deliveries
		if !w.succeeded(w.session.Consumer.Receive(w.ctx, auth.Root, &request, &got)) || len(got.List) == 0 {
			break
		}
		w.checkReceived(g, &got)
		w.noteReceived(g, &got, request.Renew)
		for _, d := range got.List {
			w.ack(g, d.Handle)
		}
	}
	deadLetters := map[string][]int32{}
	w.readQueue(record.DeadLetterPrefix+g.name, 0, func(r record.Record) { deadLetters[idOf(r)] = append(deadLetters[idOf(r)], r.Reconsumed()) })
	for id := range g.queues {
		at := groupQueue{g.name, popTopic, int64(id)}
		w.readQueue(at.topic, at.queue, func(r record.Record) {
			switch m, letters := g.message(id, r.QueueOffset()), deadLetters[idOf(r)]; {
			case len(letters) > g.mostDeadLetters(id, r.QueueOffset()):
				w.fail("group %s has the dead letters %v of %s", g.name, letters, positionOf(id, r.QueueOffset()))
			case r.QueueOffset() < g.queues[id].start || !g.wants(r) || m.mayBeAcked:
			case m.sentToDeadLetters && len(letters) > 0:
				w.counts["dead letters by POP"]++
			case g.mostAttempts(m) >= maxAttempts && slices.Contains(letters, maxAttempts):
				w.counts["dead letters after the last attempt"]++
			default:
				w.fail("group %s has lost %s, whose dead letters are %v: %+v", g.name, positionOf(id, r.QueueOffset()), letters, *m)
			}
		})
		if offset, err := w.broker.Groups.Committed(auth.Root, at.request()); err != nil || offset != w.queueEnd(at.topic, at.queue) {
			w.fail("%v is done with all, but its offset is %d (%v)", at, offset, err)
		}
	}
}
