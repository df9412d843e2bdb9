//go:build system && !race

package grpcclients

import (
	"math/rand/v2"
	"strings"
	"time"
)

const maxBody = 4 << 20

// fullMessage has every field that all types of message can have.
func (a *app) fullMessage() message {
	return message{Topic: a.Topic, Body: []byte("\x00\x01\x02\xff 订单"), Tag: "paid", Keys: []string{"order-1", "客户"},
		Properties: map[string]string{"region": "eu west", "名字": "Zoë", "sum": "a=b;c"}}
}

func (a *app) roundTrip(m message) {
	a.Helper()
	p, c := a.producer(), a.simpleConsumer()
	m.ID = p.send(m).ID
	got := c.expect(string(m.Body))[0]
	a.sameFields(got, m)
	equal(a, "the attempt", got.Attempt, 1)
	p.close()
	c.close()
}

func fields(a *app) {
	a.create(normal, 4)
	a.roundTrip(a.fullMessage())
}

// plain is for Java, which in the other flows uses TLS, with the certificate that the server makes for itself.
func plain(a *app) {
	a.TLS = false
	fields(a)
}

func noise(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // never fails
	return body
}

func largeBody(a *app) {
	a.Timeout = seconds(flowLimit) // the body takes many turns of a busy driver's event loop
	a.create(normal, 1)
	m := message{Topic: a.Topic, Body: noise(maxBody)}
	if a.driver.language == node { // it keeps gRPC's limit of 4 MiB for all that it receives with the body
		p := a.producer()
		p.send(m)
		a.sameList("stored", a.stored(a.servers.masters[0], a.Topic), []string{string(m.Body)})
		if !*apache {
			p.sendAll("next")
			a.pushConsumer(succeed).expect("next")
			a.sameList("the dead letters", a.deadLetters(), []string{string(m.Body)})
		}
		a.Topic += "-smaller"
		a.create(normal, 1)
		m = message{Topic: a.Topic, Body: noise(maxBody - 4096)}
	}
	a.roundTrip(m)
}

func badMessages(a *app) {
	for _, kind := range []topicType{fifo, delay} {
		a.servers.createTopic(a.T, a.Topic+string(kind), kind, 1)
	}
	a.create(normal, 1)
	p := a.producer()
	// Where a refusal has words, a client refuses by itself, mostly from what the server has told it.
	for _, bad := range []struct {
		what, refusal string
		spoil         func(*message)
	}{
		{"an empty body", "41302|should not be (blank|empty)", func(m *message) { m.Body = []byte{} }},
		{"a body over the limit", "max size=4194304", func(m *message) { m.Body = make([]byte, maxBody+1) }},
		{"a control character in the tag", "40004", func(m *message) { m.Tag = "a\x01b" }},
		{"a control character in a key", "40005", func(m *message) { m.Keys = []string{"a\x02b"} }},
		{"a system property", "40007", func(m *message) { m.Properties = map[string]string{"UNIQ_KEY": "mine"} }},
		{"properties over the limit", "43101", func(m *message) { m.Properties = map[string]string{"long": strings.Repeat("x", 40<<10)} }},
		{"another type than the topic's", "not match", func(m *message) { m.Group = "g" }},
		{"a control character in the message group", "40006", func(m *message) { m.Topic, m.Group = m.Topic+string(fifo), "a\x01b" }},
		{"a delay of ten years", "40012", func(m *message) { m.Topic, m.Due = m.Topic+string(delay), time.Now().AddDate(10, 0, 0).UnixMilli() }},
	} {
		m := a.message(bad.what)
		bad.spoil(&m)
		_, err := p.try(request{Verb: "send", Message: m})
		a.refused(bad.what, err, bad.refusal)
	}
	_, err := p.try(request{Verb: "recall", options: options{Topic: a.Topic + string(delay)}, Handle: "nonsense"})
	a.refused("a recall handle that no send gave", err, either(`400\d\d`, "50001"))
	p.sendAll("good")
	a.simpleConsumer().expect("good")
}

// newTopic uses a topic and a group that nobody has created.
func newTopic(a *app) {
	if *apache {
		a.refused("an unknown topic", a.tryToSend(), "40402|failed to fetch topic")
		return
	}
	a.roundTrip(a.fullMessage())
}

// tryToSend starts a producer and sends. The Python client starts whatever the server says, and keeps the reason to its log.
func (a *app) tryToSend() error {
	p, err := a.start("producer", 0, undecided)
	if err == nil {
		_, err = p.try(request{Verb: "send", Message: a.message("unwanted")})
	}
	return err
}
