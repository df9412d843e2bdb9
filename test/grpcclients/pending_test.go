//go:build system && !race

package grpcclients

import (
	"strings"
	"sync/atomic"
	"time"
)

// dueIn returns a whole second, since the Python client sends no less.
func dueIn(d time.Duration) time.Time { return time.Now().Add(d).Truncate(time.Second) }

func delayed(a *app) {
	a.create(delay, 1)
	p, c := a.producer(), a.simpleConsumer()
	m, due := a.fullMessage(), dueIn(6*time.Second)
	m.Due = due.UnixMilli()
	m.ID = p.send(m).ID
	got := c.expect(string(m.Body))[0]
	a.sameFields(got, m)
	equal(a, "the delivery time", got.Due, m.Due)
	if *apache { // its timer's steps are a second, and it rounds down
		due = due.Add(-time.Second)
	}
	a.notBefore(got, due)
}

func recalled(a *app) {
	a.create(delay, 1)
	p, c := a.producer(), a.simpleConsumer()
	const ahead = 10 * time.Second
	want := []string{"kept"}
	// A producer takes the masters in turn, and sends every recall to the address that it was given.
	for done := 0; done < 2*len(a.servers.masters); {
		due := dueIn(ahead)
		sent := p.send(message{Topic: a.Topic, Body: []byte("unwanted"), Due: due.UnixMilli()})
		r, err := p.try(request{Verb: "recall", options: a.options, Handle: sent.Handle})
		if _, isRefusal := thrown(err); isRefusal && time.Now().After(due) { // the host was too slow
			want = append(want, "unwanted")
			continue
		}
		must(a, err)
		equal(a, "the recalled id", r.ID, sent.ID)
		done++
	}
	p.send(message{Topic: a.Topic, Body: []byte("kept"), Due: dueIn(ahead + time.Second).UnixMilli()})
	c.expect(want...)
}

// prepare sends a message in a new transaction.
func (p producer) prepare(m message) (transaction object, id string) {
	p.app.Helper()
	r := p.do(request{Verb: "prepare", Message: m})
	return object{p.app, r.Ref}, r.ID
}

func committed(a *app) {
	a.create(transactional, 1)
	p, c, m := a.producer(), a.simpleConsumer(), a.fullMessage()
	transaction, id := p.prepare(m)
	m.ID = id
	c.expectNothing()
	transaction.do(request{Verb: "commit"})
	a.sameFields(c.expect(string(m.Body))[0], m)
}

func rolledBack(a *app) {
	a.create(transactional, 1)
	var ended atomic.Bool
	// If the rollback left the transaction open, a check would commit it, as it does the later one.
	answered := map[string]bool{}
	p := a.producerWith(new(inbox).recording(func(m message) verdict {
		// Apache's broker takes the answer to a check that was under way even after a rollback.
		if !ended.Load() || answered[m.ID] || *apache && string(m.Body) != "later" {
			return unknown
		}
		answered[m.ID] = true
		return commit
	}))
	transaction, _ := p.prepare(a.message("rolled back"))
	transaction.do(request{Verb: "rollback"})
	ended.Store(true)
	p.prepare(a.message("later"))
	a.simpleConsumer().expect("later")
}

func checked(a *app) {
	a.create(transactional, 1)
	var checks inbox
	seen := map[string]int{}
	p := a.producerWith(checks.recording(func(m message) verdict {
		// The server has to ask again. A third check may be under way by then, and Apache's would commit twice.
		seen[m.ID]++
		if seen[m.ID] != 2 {
			return unknown
		}
		if strings.HasPrefix(string(m.Body), "yes") {
			return commit
		}
		return rollback
	}))
	sent := map[string]message{}
	for _, body := range []string{"no0", "no1", "yes0", "yes1"} { // with two masters, each gets one of each
		m := a.fullMessage()
		m.Body = []byte(body)
		_, m.ID = p.prepare(m)
		sent[body] = m
	}
	a.await("each transaction was checked twice", func() bool {
		counts, twice := map[string]int{}, 0
		for _, m := range checks.all() {
			if counts[m.ID]++; counts[m.ID] == 2 {
				twice++
			}
		}
		return twice == len(sent)
	})
	for _, m := range append(a.simpleConsumer().expect("yes0", "yes1"), checks.all()...) {
		a.sameFields(m, sent[string(m.Body)])
	}
}
