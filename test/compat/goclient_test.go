//go:build system && !race

package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/test/harness"
)

func (s *deployment) goScenarios() []scenario {
	return []scenario{
		s.goScenario("resetWhileLive", goResetWhileLive), // first, as the client pauses for up to 30 s
		s.goScenario("sends", goSends),
		s.goScenario("defaults", goDefaults),
		s.goScenario("newTopicAndLargeBody", goNewTopicAndLargeBody),
		s.goScenario("broadcast", goBroadcast),
		s.goScenario("takesOver", goTakesOver),
		s.goScenario("startPositions", goStartPositions),
		s.goScenario("pull", goPull),
		s.goScenario("poll", goPoll),
		s.goScenario("namespace", goNamespace),
		s.goScenario("repeatedSend", goRepeatedSend),
		s.goScenario("admin", goAdmin),
		s.goScenario("backOffThenDeadLetter", goBackOffThenDeadLetter),
		s.goScenario("orderlyThenDeadLetter", goOrderlyThenDeadLetter),
		s.goScenario("delayAndTimer", goDelayAndTimer),
		s.goScenario("transactions", goTransactions),
		s.goScenario("forward", goForward),
		s.goScenario("senderIsAsked", goSenderIsAsked),
		s.goScenario("absentProducer", goAbsentProducer),
		s.goScenario("retryAtTheLimits", goRetryAtTheLimits),
		s.goScenario("filters", goFilters),
		s.goScenario("requestAndReply", goRequestAndReply),
		s.goScenario("trace", goTrace),
	}
}

func goSends(a *app) {
	p := a.producer()
	a.send(p, a.message("single"))
	batch, err := p.SendSync(a.Context(), a.message("batch1"), a.message("batch2"))
	must(a, err)
	a.equal("the batch's first offset", batch.QueueOffset, 1)
	sent := make(chan error, 1)
	must(a, p.SendAsync(a.Context(), func(_ context.Context, _ *primitive.SendResult, err error) { sent <- err }, a.message("async")))
	must(a, <-sent)
	must(a, p.SendOneWay(a.Context(), a.message("one-way")))
	want := []string{"single", "batch1", "batch2", "async", "one-way"}
	a.equal("the order", bodies(a.inbox(a.topic, everything, succeed, consumer.WithConsumerOrder(true)).expect(want...)), want)
}

// goRepeatedSend sends one message twice, as an application does after a timeout. The message keeps its key.
func goRepeatedSend(a *app) {
	p, message := a.producer(), a.message("once")
	first, second := a.send(p, message), a.send(p, message)
	a.send(p, a.message("end"))
	want := []string{"once", "end"}
	if *apache {
		want = append(want, "once")
	} else {
		a.equal("the second result's id", second.OffsetMsgID, first.OffsetMsgID)
	}
	a.inbox(a.topic, everything, succeed).expect(want...)
}

func goPull(a *app) {
	p := a.producer()
	a.send(p, a.message("old"))
	time.Sleep(20 * time.Millisecond)
	moment := time.Now().UnixMilli() - 10
	a.send(p, a.message("recent"), a.message("last"))
	c, err := rocketmq.NewPullConsumer(a.consumerOptions()...)
	must(a, err)
	must(a, c.Subscribe(a.topic, everything))
	a.start(c)
	queue := &primitive.MessageQueue{Topic: a.topic, BrokerName: node.DefaultBrokerName}
	pulled, err := c.PullFrom(a.Context(), queue, 1, 1)
	must(a, err)
	a.equal("status and next offset", fmt.Sprint(pulled.Status, pulled.NextBeginOffset), fmt.Sprint(primitive.PullFound, 2))
	a.equal("the body", string(pulled.GetMessageExts()[0].Body), "recent")
	offset, err := c.OffsetForTimestamp(queue, moment)
	must(a, err)
	a.equal("the offset at a time", offset, 1)
}

func goResetWhileLive(a *app) {
	p := a.producer()
	a.send(p, a.message("old"))
	time.Sleep(20 * time.Millisecond)
	moment := time.Now().UnixMilli() - 10
	a.send(p, a.message("recent"))
	in := a.inbox(a.topic, everything, succeed)
	in.expect("old", "recent")
	time.Sleep(time.Second) // its next pull must be parked by then
	_, err := a.conn.Do(a.Context(), client.Request{Header: wire.Header{Code: wire.ResetOffset}, Fields: client.Fields{
		"topic": a.topic, "group": a.group, "timestamp": fmt.Sprint(moment), "isForce": "true", "queueId": "-1"}})
	must(a, err)
	a.send(p, a.message("live"))
	in.expect("old", "recent", "recent", "live")
}

func goBackOffThenDeadLetter(a *app) {
	a.createTopic("%RETRY%" + a.group) // otherwise the client finds it only after 30 s
	a.send(a.producer(), a.message("poison"))
	fail := func(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeRetryLater }
	attempts := a.inbox(a.topic, everything, fail, consumer.WithMaxReconsumeTimes(2)).expect("poison", "poison", "poison")
	for i := 1; i < len(attempts); i++ {
		a.equal("topic and attempt", fmt.Sprint(attempts[i].topic, attempts[i].attempt), fmt.Sprint(a.topic, i))
		if pause := attempts[i].at.Sub(attempts[i-1].at); pause+time.Millisecond < time.Duration(2+i)*time.Second {
			a.Errorf("retry %d came after only %v", i, pause)
		}
	}
	a.expectDeadLetter("poison")
}

func goOrderlyThenDeadLetter(a *app) {
	a.send(a.producer(), a.message("a"), a.message("poison"), a.message("b"))
	want := []string{"a", "poison", "poison", "poison", "b"} // this client tries once more than it is told
	got := a.inbox(a.topic, everything, func(m *primitive.MessageExt) consumer.ConsumeResult {
		if string(m.Body) == "poison" {
			return consumer.SuspendCurrentQueueAMoment
		}
		return consumer.ConsumeSuccess
	}, consumer.WithConsumerOrder(true), consumer.WithMaxReconsumeTimes(1)).expect(want...)
	a.equal("the order", bodies(got), want)
	a.expectDeadLetter("poison")
}

func goDelayAndTimer(a *app) {
	in, p, start := a.inbox(a.topic, everything, succeed), a.producer(), time.Now().Truncate(time.Millisecond)
	due := map[string]time.Time{"level": start.Add(2 * time.Second), "timer": start.Add(3456 * time.Millisecond)}
	a.send(p, a.message("level").WithDelayTimeLevel(2), a.message("timer").WithDelayTimestamp(due["timer"]))
	if *apache { // its timers are precise to a second
		due["timer"] = due["timer"].Add(-time.Second)
	}
	for _, d := range in.expect("level", "timer") {
		if early := due[d.body].Sub(d.at); early > 0 {
			a.Errorf("%s came %v early", d.body, early)
		}
	}
}

// A decider ends each transaction as its body says.
type decider struct{ checks atomic.Int32 }

func (*decider) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	switch string(m.Body) {
	case "commit":
		return primitive.CommitMessageState
	case "roll back":
		return primitive.RollbackMessageState
	}
	return primitive.UnkonwnState
}

func (d *decider) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	if string(m.Body) == "commit when checked" && d.checks.Add(1) == 1 {
		return primitive.CommitMessageState
	}
	return primitive.UnkonwnState
}

func goTransactions(a *app) {
	// A consumer's start sends the heartbeat of a producer that shares its instance, which could otherwise take 30 s.
	instance := newInstance()
	p, err := rocketmq.NewTransactionProducer(&decider{}, a.producerOptions(producer.WithInstanceName(instance))...)
	must(a, err)
	a.start(p)
	in := a.inbox(a.topic, everything, succeed, consumer.WithInstance(instance))
	for _, body := range []string{"roll back", "never decided", "commit", "commit when checked"} {
		_, err := p.SendMessageInTransaction(a.Context(), a.message(body))
		must(a, err)
	}
	in.expect("commit", "commit when checked")
	time.Sleep(transactionTimeout + transactionCheckInterval)
	in.expect("commit", "commit when checked")
}

func goFilters(a *app) {
	p := a.producer()
	for i, tag := range []string{"A", "B", "C", "A"} {
		message := a.message(fmt.Sprint(tag, i)).WithTag(tag)
		message.WithProperty("n", fmt.Sprint(i))
		a.send(p, message)
	}
	a.inbox(a.topic, consumer.MessageSelector{Type: consumer.TAG, Expression: "A || C"}, succeed).expect("A0", "C2", "A3")
	a.inbox(a.topic, consumer.MessageSelector{Type: consumer.SQL92, Expression: "n > 0 AND TAGS <> 'C'"}, succeed,
		consumer.WithGroupName(a.group+"-sql")).expect("B1", "A3")
}

func goRequestAndReply(a *app) {
	instance := newInstance() // shared for the heartbeat, as in goTransactions
	requester, replier, replied := a.producer(producer.WithInstanceName(instance)), a.producer(), make(chan error, 1)
	a.inbox(a.topic, everything, func(m *primitive.MessageExt) consumer.ConsumeResult {
		reply, err := consumer.CreateReplyMessage(m, nil)
		if err == nil {
			reply.WithProperty("text", "re: "+string(m.Body))
			if *apache { // it fails on the empty body that the client leaves
				reply.Body = []byte("-")
			}
			_, err = replier.SendSync(a.Context(), reply)
		}
		replied <- err
		return consumer.ConsumeSuccess
	}, consumer.WithInstance(instance))
	reply, err := requester.Request(a.Context(), goTimeout, a.message("question"))
	select {
	case failure := <-replied:
		must(a, errors.Join(failure, err))
	case <-time.After(goTimeout):
		a.Fatalf("the replier's send did not end (the request: %v)", err)
	}
	a.equal("the reply", reply.GetProperty("text"), "re: question")

	later := make(chan string, 2)
	must(a, requester.RequestAsync(a.Context(), goTimeout, func(_ context.Context, reply *primitive.Message, err error) {
		if err != nil {
			later <- err.Error()
		} else if reply != nil { // nil only says that the request was sent
			later <- reply.GetProperty("text")
		}
	}, a.message("another")))
	select {
	case text := <-later:
		a.equal("the asynchronous reply", text, "re: another")
	case <-time.After(goTimeout):
		a.Fatal("no asynchronous reply came")
	}
}

func goTrace(a *app) {
	config := func(group string) *primitive.TraceConfig {
		return &primitive.TraceConfig{GroupName: group, Access: primitive.Local, Resolver: a.resolver()}
	}
	sent := a.send(a.producer(producer.WithTrace(config("p-"+a.topic))), a.message("traced"))
	a.inbox(a.topic, everything, succeed, consumer.WithTrace(config(a.group))).expect("traced")
	query := client.Request{Header: wire.Header{Code: wire.QueryMessage}, Fields: client.Fields{"topic": "RMQ_SYS_TRACE_TOPIC", "key": sent.MsgID,
		"maxNum": "32", "beginTimestamp": "0", "endTimestamp": fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())}}
	for _, step := range []string{"Pub", "SubBefore", "SubAfter"} {
		harness.Eventually(a, "the message's id finds the trace "+step, func() bool {
			found, err := a.conn.Do(a.Context(), query)
			return err == nil && bytes.Contains(found.Body, []byte(step+"\x01"))
		})
	}
}
