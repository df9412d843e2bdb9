//go:build system && !race

package grpcclients

import (
	"bytes"
	"context"
	"strings"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	goproducer "github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func init() { rlog.SetLogLevel("fatal") }

func (a *app) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{a.servers.namesrv})
}

func toRemoting(a *app) {
	a.create(normal, 1)
	want := a.fullMessage()
	want.ID = a.producer().send(want).ID

	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(a.resolver()), consumer.WithInstance(a.Topic),
		consumer.WithGroupName(a.Group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	must(a, err)
	var in inbox
	must(a, c.Subscribe(a.Topic, consumer.MessageSelector{Type: consumer.TAG, Expression: want.Tag},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			m := messages[0]
			properties := map[string]string{}
			for name := range want.Properties { // this client shows the system's properties among them
				properties[name] = m.GetProperty(name)
			}
			in.add(message{ID: m.MsgId, Topic: m.Topic, Body: m.Body, Tag: m.GetTags(), Keys: strings.Fields(m.GetKeys()), Properties: properties})
			return consumer.ConsumeSuccess, nil
		}))
	must(a, c.Start())
	defer func() { must(a, c.Shutdown()) }()
	a.await("the Go client has the message", func() bool { return len(in.all()) > 0 })
	a.sameFields(in.all()[0], want)
}

// sendByRemoting sends with Apache's Go client, and returns the message with its id.
func (a *app) sendByRemoting(m message) message {
	p, err := rocketmq.NewProducer(goproducer.WithNsResolver(a.resolver()), goproducer.WithInstanceName(a.Topic),
		goproducer.WithRetry(0), goproducer.WithSendMsgTimeout(requestTimeout))
	must(a, err)
	must(a, p.Start())
	defer func() { must(a, p.Shutdown()) }()
	theirs := primitive.NewMessage(m.Topic, m.Body).WithTag(m.Tag).WithKeys(m.Keys)
	for name, value := range m.Properties {
		theirs.WithProperty(name, value)
	}
	sent, err := p.SendSync(a.ctx, theirs)
	must(a, err)
	equal(a, "the send's status", sent.Status, primitive.SendOK)
	m.ID = sent.MsgID
	return m
}

func fromRemoting(a *app) {
	a.create(normal, 1)
	want := a.sendByRemoting(a.fullMessage())
	a.sameFields(a.simpleConsumer().expect(string(want.Body))[0], want)
}

func compressed(a *app) {
	a.create(normal, 1)
	want := a.fullMessage()
	want.Body = bytes.Repeat(want.Body, 10_000)
	want = a.sendByRemoting(want)
	if size := len(a.stored(a.servers.masters[0], a.Topic)[0]); size >= len(want.Body) {
		a.Fatalf("the Go client did not compress the body: %d bytes are stored", size)
	}
	c := a.simpleConsumer()
	if *apache && a.driver.language == node { // the proxy calls zlib's bytes gzip, and Node believes it
		_, err := c.receive(1, longInvisible)
		a.refused("a compressed body", err, "incorrect header check")
		return
	}
	a.sameFields(c.expect(string(want.Body))[0], want)
}
