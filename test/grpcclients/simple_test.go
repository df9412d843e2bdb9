//go:build system && !race

package grpcclients

import (
	"slices"
	"strconv"
	"time"
)

func find(messages []message, body string) message {
	return messages[slices.Index(bodies(messages), body)]
}

// ackInTime takes the message again if a slow host has let its invisible time run out.
func (c simpleConsumer) ackInTime(m message) {
	_, err := c.try(request{Verb: "ack", Message: message{Ref: m.Ref}})
	if err != nil {
		c.app.refused("a late acknowledgement", err, "40013")
		c.ack(c.take(1, longInvisible)...)
	}
}

func redelivery(a *app) {
	a.create(normal, 1)
	p, c := a.producer(), a.simpleConsumer()
	p.sendAll("acknowledged")
	c.ackInTime(c.take(1, shortInvisible)[0])
	p.sendAll("forgotten")
	began := time.Now()
	first := c.take(1, shortInvisible)[0]
	equal(a, "the body", string(first.Body), "forgotten")
	for attempt := 2; attempt <= maxAttempts; attempt++ {
		again := c.take(1, shortInvisible)[0]
		a.sameFields(again, first)
		equal(a, "the attempt", again.Attempt, attempt)
		a.notBefore(again, began.Add(time.Duration(attempt-1)*shortInvisible))
		if attempt == maxAttempts {
			c.ack(again)
		}
	}
	c.expectNothing()
}

func invisibleTime(a *app) {
	a.create(normal, 1)
	p, c := a.producer(), a.simpleConsumer()
	p.sendAll("extended")
	extended := c.take(1, shortInvisible)[0]
	c.hide(extended, longInvisible)

	// This one comes back only after the first would have.
	p.sendAll("shortened")
	shortened := c.take(1, longInvisible)[0]
	began := time.Now()
	c.hide(shortened, shortInvisible)
	again := c.expect("shortened")[0]
	a.notBefore(again, began.Add(shortInvisible))
	equal(a, "the attempt", again.Attempt, 2)
	c.ack(extended) // with the handle that the change gave
}

func longPoll(a *app) {
	const wait = 20 * time.Second // the longest that Apache's proxy allows
	a.create(normal, 4)
	p, c := a.producer(), simpleConsumer{a.mustStart("simple", wait, nil)}
	// A first message warms both clients up.
	p.sendAll("first")
	c.ack(c.take(1, longInvisible)...)

	for {
		var sendTook time.Duration
		sent, began := make(chan error, 1), time.Now()
		time.AfterFunc(2*time.Second, func() {
			_, err := p.try(request{Verb: "send", Message: a.message("next")})
			sendTook = time.Since(began)
			sent <- err
		})
		got, err := c.receive(32, longInvisible)
		must(a, err)
		must(a, <-sent)
		if sendTook > wait/2 { // the host was too slow for this round to show anything
			c.ack(append(got, c.take(1-len(got), longInvisible)...)...)
			continue
		}
		a.sameBodies(got, []string{"next"})
		if took := got[0].arrived.Sub(began); took >= wait {
			a.Fatalf("the receive took %v, so the send did not wake it", took)
		}
		return
	}
}

func moreConsumersThanQueues(a *app) {
	a.create(normal, 1)
	consumers := []simpleConsumer{a.simpleConsumer(), a.simpleConsumer(), a.simpleConsumer()}
	want := numbered("m", 2*len(consumers))
	a.producer().sendAll(want...)
	// All hold their share at once, and acknowledge it in the opposite order.
	var shares [][]message
	for _, c := range consumers {
		shares = append(shares, c.take(2, longInvisible))
	}
	a.sameBodies(slices.Concat(shares...), want)
	for i, c := range slices.Backward(consumers) {
		c.ack(shares[i]...)
	}
	consumers[0].expectNothing()
}

func tagFilter(a *app) {
	a.Filter = "Aa || red"
	a.filter("Aa-1", "red-3")
}

func sqlFilter(a *app) {
	a.Filter, a.SQL = "size BETWEEN 1 AND 3 AND TAGS <> 'Aa'", true
	a.filter("BB-2", "red-3")
}

// filter requires that both kinds of consumer get just these messages.
func (a *app) filter(want ...string) {
	a.create(normal, 1)
	p := a.producer()
	for size, tag := range []string{"", "Aa", "BB", "red", "blue"} { // Aa and BB have the same hash code
		p.send(message{Topic: a.Topic, Body: []byte(tag + "-" + strconv.Itoa(size)), Tag: tag, Properties: map[string]string{"size": strconv.Itoa(size)}})
	}
	simple := a.simpleConsumer()
	a.Group += "-push"
	a.createGroup(false)
	pushed := a.pushConsumer(succeed)
	simple.expect(want...)
	pushed.expect(want...)
}

func badReceives(a *app) {
	a.create(normal, 1)
	a.producer().sendAll("kept")
	c := a.simpleConsumer()
	_, err := c.receive(1, 13*time.Hour)
	a.refused("an invisible time of 13 hours", err, "40011")

	c.do(request{Verb: "subscribe", options: options{Topic: a.Topic, Filter: "size >", SQL: true}})
	_, err = c.receive(1, longInvisible)
	a.refused("half an expression", err, either("40010", "50001"))

	c.do(request{Verb: "subscribe", options: a.options})
	equal(a, "the attempt", c.expect("kept")[0].Attempt, 1)
}
