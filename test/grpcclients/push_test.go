//go:build system && !race

package grpcclients

import (
	"slices"
	"strings"
	"time"
)

func push(a *app) {
	a.create(normal, 4)
	p, c := a.producer(), a.pushConsumer(succeed)
	full, want := a.fullMessage(), numbered("m", 40) // more than one receive brings
	full.ID = p.send(full).ID
	p.sendAll(want...)
	want = append(want, string(full.Body))
	a.sameFields(find(c.expect(want...), string(full.Body)), full)
	c.close()
	// What a consumer leaves unacknowledged goes to the next.
	a.simpleConsumer().expectNothing()
	c.expect(want...)
}

// failing returns a listener that fails a body that many times.
func failing(body string, times int) callback {
	return func(m message) verdict {
		if string(m.Body) == body && times > 0 {
			times--
			return failure
		}
		return success
	}
}

// retried checks the deliveries of one body.
func (a *app) retried(deliveries []message, body string) {
	a.Helper()
	deliveries = slices.DeleteFunc(deliveries, func(m message) bool { return string(m.Body) != body })
	for i, m := range deliveries {
		equal(a, "the attempt", m.Attempt, i+1)
		a.sameFields(m, deliveries[0])
		if i > 0 && (a.driver.language != node || !*apache) { // With Apache, Node takes the policy's seconds for milliseconds
			a.notBefore(m, deliveries[i-1].arrived.Add(backoff))
		}
	}
}

func pushRetry(a *app) {
	a.create(normal, 1)
	c := a.pushConsumer(failing("hard", maxAttempts-1))
	a.producer().sendAll("hard", "easy")
	want := append(slices.Repeat([]string{"hard"}, maxAttempts), "easy")
	a.retried(c.expect(want...), "hard")
	a.simpleConsumer().expectNothing()
	c.expect(want...)
}

func pushDeadLetter(a *app) {
	a.create(normal, 1)
	c := a.pushConsumer(failing("poison", 1000))
	a.producer().sendAll("poison", "easy")
	a.sameList("the dead letters", a.deadLetters(), []string{"poison"})
	a.retried(c.expect(append(slices.Repeat([]string{"poison"}, maxAttempts), "easy")...), "poison")
}

// sendInOrder sends each body in the message group that its first letter names.
func (p producer) sendInOrder(bodies ...string) {
	for _, body := range bodies {
		p.send(message{Topic: p.app.Topic, Body: []byte(body), Group: body[:1]})
	}
}

// inOrder compares the deliveries of one message group.
func (a *app) inOrder(deliveries []message, group, want string) {
	a.Helper()
	deliveries = slices.DeleteFunc(slices.Clone(deliveries), func(m message) bool { return m.Group != group })
	a.sameList("the order in "+group, bodies(deliveries), strings.Fields(want))
}

func fifoSimple(a *app) {
	a.create(fifo, 4)
	first, second := a.simpleConsumer(), a.simpleConsumer()
	a.producer().sendInOrder("a0", "a1", "a2")
	got := first.take(1, longInvisible)
	first.ack(got[0])
	// The first consumer fails to acknowledge a1, which holds a2 back from the second.
	began := time.Now()
	got = append(got, first.take(1, shortInvisible)...)
	for range 2 {
		next := second.take(1, longInvisible)[0]
		a.notBefore(next, began.Add(shortInvisible))
		second.ack(next)
		got = append(got, next)
	}
	a.inOrder(got, "a", "a0 a1 a1 a2")
	equal(a, "the attempt", got[2].Attempt, 2)
}

func fifoPush(a *app) {
	a.create(fifo, 4)
	c := a.pushConsumer(failing("a1", maxAttempts-1))
	a.producer().sendInOrder(strings.Fields("a0 b0 a1 b1 a2 b2 a3 b3")...)
	got := c.expect(strings.Fields("a0 a1 a1 a1 a2 a3 b0 b1 b2 b3")...)
	a.inOrder(got, "a", "a0 a1 a1 a1 a2 a3")
	a.inOrder(got, "b", "b0 b1 b2 b3")
}

func fifoDeadLetter(a *app) {
	a.create(fifo, 1)
	p, c := a.producer(), a.pushConsumer(failing("a1", 1000))
	p.sendInOrder("a0", "a1", "a2")
	a.sameList("the dead letters", a.deadLetters(), []string{"a1"})
	p.sendInOrder("a3")
	const want = "a0 a1 a1 a1 a2 a3"
	a.inOrder(c.expect(strings.Fields(want)...), "a", want)
}
