//go:build system && !race

package grpcclients

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// flowLimit only keeps a broken flow from hanging.
	flowLimit = 150 * time.Second
	// requestTimeout replaces the clients' 3 s, which a loaded host does not keep.
	requestTimeout = 30 * time.Second
	// pythonSettingsTimeout is how long Python's push consumer waits for its settings, whatever its request timeout.
	pythonSettingsTimeout = 10 * time.Second
	// These are the shortest wait and the shortest invisible time that Apache's proxy allows a receive.
	shortWait      = 5 * time.Second
	shortInvisible = 10 * time.Second
	// longInvisible outlasts any flow.
	longInvisible = 10 * time.Minute
)

// An app is the fixture of a flow. Its options apply to the clients that it starts from then on.
type app struct {
	*testing.T
	options
	ctx     context.Context
	driver  *driver
	servers *deployment
}

func newApp(t *testing.T, d *driver, servers *deployment, name string) *app {
	ctx, cancel := context.WithTimeout(t.Context(), flowLimit)
	t.Cleanup(cancel)
	topic := fmt.Sprint(d.language, "-", name)
	return &app{T: t, ctx: ctx, driver: d, servers: servers, options: options{
		Endpoints: servers.endpoints, Timeout: seconds(requestTimeout), Topic: topic, Group: "g-" + topic, Filter: "*",
		TLS: d.language == java, // each client's default
	}}
}

func seconds(d time.Duration) int { return int(d / time.Second) }

// An object is a client or a transaction in the driver.
type object struct {
	app *app
	ref int
}

func (a *app) start(verb string, wait time.Duration, back callback) (object, error) {
	r, err := a.driver.do(a.ctx, request{Verb: verb, options: a.options, Seconds: seconds(wait)}, back)
	return object{a, r.Ref}, err
}

func (a *app) mustStart(verb string, wait time.Duration, back callback) object {
	a.Helper()
	o, err := a.start(verb, wait, back)
	must(a, err)
	return o
}

func (o object) try(r request) (response, error) {
	r.Target = o.ref
	return o.app.driver.do(o.app.ctx, r, nil)
}

func (o object) do(r request) response {
	o.app.Helper()
	result, err := o.try(r)
	must(o.app, err)
	return result
}

func (o object) close() { o.do(request{Verb: "close"}) }

type producer struct{ object }

func undecided(message) verdict { return unknown }

func (a *app) producer() producer { return a.producerWith(undecided) }

func (a *app) producerWith(checker callback) producer {
	a.Helper()
	return producer{a.mustStart("producer", 0, checker)}
}

func (a *app) message(body string) message { return message{Topic: a.Topic, Body: []byte(body)} }

func (p producer) send(m message) response {
	p.app.Helper()
	return p.do(request{Verb: "send", Message: m})
}

func (p producer) sendAll(bodies ...string) {
	p.app.Helper()
	for _, body := range bodies {
		p.send(p.app.message(body))
	}
}

type simpleConsumer struct{ object }

func (a *app) simpleConsumer() simpleConsumer {
	a.Helper()
	return simpleConsumer{a.mustStart("simple", shortWait, nil)}
}

func (c simpleConsumer) receive(count int, invisible time.Duration) ([]message, error) {
	for {
		r, err := c.try(request{Verb: "receive", Count: count, Seconds: seconds(invisible)})
		// Apache's proxy fails a receive that overtakes the client's settings, as Python's may.
		if text, _ := thrown(err); !*apache || !strings.Contains(text, `"settings" is null`) || !c.app.pause() {
			return r.Messages, err
		}
	}
}

// take receives until it has count messages.
func (c simpleConsumer) take(count int, invisible time.Duration) (messages []message) {
	c.app.Helper()
	for len(messages) < count {
		more, err := c.receive(count-len(messages), invisible)
		if err != nil {
			c.app.Fatalf("after %d of %d messages: %v", len(messages), count, err)
		}
		messages = append(messages, more...)
	}
	return messages
}

func (c simpleConsumer) ack(messages ...message) {
	c.app.Helper()
	for _, m := range messages {
		c.do(request{Verb: "ack", Message: message{Ref: m.Ref}})
	}
}

// hide changes a message's invisible time.
func (c simpleConsumer) hide(m message, invisible time.Duration) {
	c.app.Helper()
	c.do(request{Verb: "hide", Message: message{Ref: m.Ref}, Seconds: seconds(invisible)})
}

// expect receives and acknowledges these bodies, in any order, and requires that no more follow.
func (c simpleConsumer) expect(want ...string) []message {
	c.app.Helper()
	messages := c.take(len(want), longInvisible)
	c.app.sameBodies(messages, want)
	c.ack(messages...)
	c.expectNothing()
	return messages
}

func (c simpleConsumer) expectNothing() {
	c.app.Helper()
	for range c.app.servers.masters { // a client asks them in turn
		messages, err := c.receive(32, longInvisible)
		must(c.app, err)
		c.app.sameBodies(messages, nil)
	}
}

// An inbox records what a callback was given.
type inbox struct {
	mu       sync.Mutex
	messages []message
}

func (in *inbox) recording(back callback) callback {
	return func(m message) verdict {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.messages = append(in.messages, m)
		return back(m)
	}
}

func (in *inbox) add(m message) { in.recording(succeed)(m) }

func (in *inbox) all() []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

type pushConsumer struct {
	object
	*inbox
}

func succeed(message) verdict { return success }

// pushConsumer never runs two calls of the listener at once.
func (a *app) pushConsumer(listener callback) pushConsumer {
	a.Helper()
	in := &inbox{}
	for {
		began := time.Now()
		o, err := a.start("push", 0, in.recording(listener))
		if _, isRefusal := thrown(err); !isRefusal || a.driver.language != python || time.Since(began) < pythonSettingsTimeout {
			must(a, err)
			return pushConsumer{o, in}
		}
		a.Logf("the host was too slow: %v", err)
	}
}

// expect waits for as many deliveries as there are bodies, and requires exactly those, in any order.
func (c pushConsumer) expect(want ...string) []message {
	c.app.Helper()
	for len(c.all()) < len(want) && c.app.pause() {
	}
	messages := c.all()
	c.app.sameBodies(messages, want)
	return messages
}

// pause waits a moment, and reports whether the flow has time left.
func (a *app) pause() bool {
	time.Sleep(50 * time.Millisecond)
	return a.ctx.Err() == nil && a.driver.ended.Err() == nil
}

func (a *app) await(what string, holds func() bool) {
	a.Helper()
	for !holds() {
		if !a.pause() {
			a.Fatalf("gave up waiting until %s", what)
		}
	}
}

func equal[T comparable](a *app, what string, got, want T) {
	a.Helper()
	if got != want {
		a.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (a *app) sameList(what string, got, want []string) {
	a.Helper()
	if !slices.Equal(got, want) {
		a.Fatalf("%s: got %.40q, want %.40q", what, got, want)
	}
}

func (a *app) sameBodies(got []message, want []string) {
	a.Helper()
	a.sameList("the bodies", sorted(bodies(got)), sorted(want))
}

// sameFields compares what a sender sets.
func (a *app) sameFields(got, want message) {
	a.Helper()
	equal(a, "the id", got.ID, want.ID)
	equal(a, "the topic", got.Topic, want.Topic)
	equal(a, "the tag", got.Tag, want.Tag)
	a.sameList("the keys", sorted(got.Keys), sorted(want.Keys))
	if !bytes.Equal(got.Body, want.Body) {
		a.Fatalf("got a body of %d bytes, %.40q; want %d bytes, %.40q", len(got.Body), got.Body, len(want.Body), want.Body)
	}
	properties := maps.Clone(got.Properties)
	if *apache { // it adds properties of its own
		maps.DeleteFunc(properties, func(name, _ string) bool { return want.Properties[name] == "" })
	}
	if !maps.Equal(properties, want.Properties) {
		a.Fatalf("the properties: got %q, want %q", got.Properties, want.Properties)
	}
}

func (a *app) notBefore(m message, earliest time.Time) {
	a.Helper()
	// Servers count in milliseconds.
	if early := earliest.Sub(m.arrived); early > time.Millisecond {
		a.Fatalf("attempt %d of %.40q came %v early", m.Attempt, m.Body, early)
	}
}

// refused requires that the client threw an error in which a regular expression matches as whole words.
func (a *app) refused(what string, err error, words string) {
	a.Helper()
	if text, ok := thrown(err); !ok || !regexp.MustCompile(`\b(`+words+`)\b`).MatchString(text) {
		a.Errorf("%s: got %.600v, want a refusal with %q", what, err, words)
	}
}

// either chooses what to expect where Apache's proxy answers otherwise.
func either(ours, apaches string) string {
	if *apache {
		return apaches
	}
	return ours
}

func bodies(messages []message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return all
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func numbered(prefix string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprint(prefix, i))
	}
	return all
}
