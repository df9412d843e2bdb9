//go:build system && !race

package compat

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

func init() { rlog.SetLogLevel("fatal") }

const goTimeout = 20 * time.Second

// An app is the fixture of a Go scenario: a topic of one queue, a group, and clients that shut down when the scenario ends.
type app struct {
	*testing.T
	deployment   *deployment
	topic, group string
	conn         *client.Conn
}

func (s *deployment) goScenario(name string, run func(*app)) scenario {
	return scenario{name: name, run: func(t *testing.T) {
		a := s.newApp(t, "go-"+name)
		a.createTopic(a.topic)
		run(a)
	}}
}

func (s *deployment) newApp(t *testing.T, topic string) *app {
	conn, err := client.DialAs(t.Context(), s.id, s.broker)
	must(t, err)
	t.Cleanup(conn.Close)
	return &app{T: t, deployment: s, topic: topic, group: "g-" + topic, conn: conn}
}

func (a *app) createTopic(name string) {
	must(a, a.conn.CreateTopic(a.Context(), name, 1))
	a.awaitRoute(name)
}

func (a *app) awaitRoute(name string) {
	namesrv, err := client.DialAs(a.Context(), a.deployment.id, a.deployment.namesrv)
	must(a, err)
	defer namesrv.Close()
	harness.Eventually(a, name+" has a route", func() bool {
		brokers, err := namesrv.Route(a.Context(), name)
		return err == nil && len(brokers) > 0
	})
}

func (a *app) request(code int, fields client.Fields, body string) (*wire.Command, error) {
	return a.conn.Do(a.Context(), client.Request{Header: wire.Header{Code: code}, Fields: fields, Body: []byte(body)})
}

// committed returns the group's offset in the topic's queue, or "" if it has none.
func (a *app) committed() string {
	response, err := a.request(wire.QueryConsumerOffset, client.Fields{"consumerGroup": a.group, "topic": a.topic, "queueId": "0", "setZeroIfNotFound": "false"}, "")
	if err != nil {
		return ""
	}
	return string(response.Field("offset"))
}

// limitRetries sets the group's retryMaxTimes.
func (a *app) limitRetries(limit int) {
	_, err := a.request(wire.PutGroup, nil, fmt.Sprintf(`{"groupName":%q,"retryMaxTimes":%d}`, a.group, limit))
	must(a, err)
}

func (a *app) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{a.deployment.namesrv})
}

var instances atomic.Int32

// newInstance names a client that has connections of its own, as if it were a process.
func newInstance() string { return fmt.Sprint("compat-", instances.Add(1)) }

type service interface {
	Start() error
	Shutdown() error
}

func (a *app) start(s service) {
	must(a, s.Start())
	a.Cleanup(func() { _ = s.Shutdown() }) // fails if the scenario has shut it down already
}

func (a *app) producerOptions(more ...producer.Option) []producer.Option {
	return append([]producer.Option{producer.WithNsResolver(a.resolver()), producer.WithGroupName("p-" + a.topic),
		producer.WithInstanceName(newInstance()), producer.WithRetry(0), producer.WithSendMsgTimeout(goTimeout),
		producer.WithTls(a.deployment.tls != nil), producer.WithCredentials(a.deployment.goCredentials())}, more...)
}

func (a *app) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{consumer.WithNsResolver(a.resolver()), consumer.WithGroupName(a.group),
		consumer.WithInstance(newInstance()), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
		consumer.WithTls(a.deployment.tls != nil), consumer.WithCredentials(a.deployment.goCredentials())}, more...)
}

func (a *app) producer(options ...producer.Option) rocketmq.Producer {
	p, err := rocketmq.NewProducer(a.producerOptions(options...)...)
	must(a, err)
	a.start(p)
	return p
}

func (a *app) message(body string) *primitive.Message {
	return primitive.NewMessage(a.topic, []byte(body))
}

// send sends the messages one by one, and returns the last result.
func (a *app) send(p rocketmq.Producer, messages ...*primitive.Message) (result *primitive.SendResult) {
	for _, message := range messages {
		var err error
		result, err = p.SendSync(a.Context(), message)
		must(a, err)
		a.equal("the send's status", result.Status, primitive.SendOK)
	}
	return result
}

// equal compares as text, so that the widths of numbers do not matter.
func (a *app) equal(what string, got, want any) {
	a.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		a.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A delivery is a message as it was when a consumer got it.
type delivery struct {
	body, topic string
	attempt     int32
	at          time.Time
}

// An inbox is a push consumer, with a record of its deliveries.
type inbox struct {
	app        *app
	consumer   rocketmq.PushConsumer
	mu         sync.Mutex
	deliveries []delivery
}

type listener func(*primitive.MessageExt) consumer.ConsumeResult

func succeed(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeSuccess }

var everything = consumer.MessageSelector{Type: consumer.TAG, Expression: "*"}

func (a *app) inbox(topic string, selector consumer.MessageSelector, listen listener, options ...consumer.Option) *inbox {
	c, err := rocketmq.NewPushConsumer(a.consumerOptions(options...)...)
	must(a, err)
	in := &inbox{app: a, consumer: c}
	must(a, c.Subscribe(topic, selector, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		m := messages[0]
		in.mu.Lock()
		in.deliveries = append(in.deliveries, delivery{string(m.Body), m.Topic, m.ReconsumeTimes, time.Now()})
		in.mu.Unlock()
		return listen(m), nil
	}))
	a.start(c)
	return in
}

func (in *inbox) received() []delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.deliveries)
}

// expect waits for as many deliveries as there are bodies, and requires exactly those, in any order.
func (in *inbox) expect(want ...string) (deliveries []delivery) {
	in.app.Helper()
	for deadline := time.Now().Add(90 * time.Second); len(deliveries) < len(want) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		deliveries = in.received()
	}
	in.app.equal("delivered", slices.Sorted(slices.Values(bodies(deliveries))), slices.Sorted(slices.Values(want)))
	return deliveries
}

func bodies(deliveries []delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, d.body)
	}
	return all
}

// expectDeadLetter reads the group's dead-letter queue, once it exists.
func (a *app) expectDeadLetter(body string) {
	request := client.Queue{Topic: "%DLQ%" + a.group}.PullRequest(0, 32, "*", 0)
	var found []string
	harness.Eventually(a, "there is a dead letter", func() bool {
		pulled, _ := a.conn.Pull(a.Context(), request) // fails until the first dead letter creates the topic
		for _, r := range pulled.Records {
			found = append(found, string(r.Body()))
		}
		return len(found) > 0
	})
	a.equal("dead letters", strings.Join(found, " "), body)
}
