//go:build system && !race

package compat

import (
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func (a *app) skipApache() {
	if *apache {
		a.Skip("Apache's broker has this fault")
	}
}

func (a *app) transactional(listener primitive.TransactionListener, options ...producer.Option) rocketmq.TransactionProducer {
	p, err := rocketmq.NewTransactionProducer(listener, a.producerOptions(options...)...)
	must(a, err)
	a.start(p)
	return p
}

// goForward queues a committed message again, with all its properties and from its own producer group.
func goForward(a *app) {
	a.skipApache()
	_, err := a.transactional(&decider{}).SendMessageInTransaction(a.Context(), a.message("commit"))
	must(a, err)
	received := make(chan *primitive.MessageExt, 2)
	in := a.inbox(a.topic, everything, func(m *primitive.MessageExt) consumer.ConsumeResult {
		received <- m
		return consumer.ConsumeSuccess
	})
	in.expect("commit")
	first, again := <-received, a.message("commit")
	a.equal("the transaction's id", first.TransactionId, first.MsgId)
	again.WithProperties(first.GetProperties())
	a.equal("the offset of the second", a.send(a.producer(), again).QueueOffset, 1)
	in.expect("commit", "commit")

	cancel := a.message("cancel")
	cancel.WithProperty("TIMER_DEL_UNIQKEY", first.MsgId)
	if _, err := a.producer().SendSync(a.Context(), cancel); err == nil || !strings.Contains(err.Error(), "cannot cancel") {
		a.Errorf("a timer's cancellation gave %v", err)
	}
}

// A fixedVerdict leaves each transaction undecided, and is the result of every check.
type fixedVerdict primitive.LocalTransactionState

func (fixedVerdict) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return primitive.UnkonwnState
}

func (f fixedVerdict) CheckLocalTransaction(*primitive.MessageExt) primitive.LocalTransactionState {
	return primitive.LocalTransactionState(f)
}

// goSenderIsAsked requires checks to go to the sender, although only another producer of its group has sent a heartbeat.
func goSenderIsAsked(a *app) {
	a.skipApache()
	instance := newInstance()
	a.transactional(fixedVerdict(primitive.RollbackMessageState), producer.WithInstanceName(instance))
	in := a.inbox(a.topic, everything, succeed, consumer.WithInstance(instance))
	sender, want := a.transactional(fixedVerdict(primitive.CommitMessageState)), strings.Fields("a b c d e f g h")
	for _, body := range want {
		_, err := sender.SendMessageInTransaction(a.Context(), a.message(body))
		must(a, err)
	}
	in.expect(want...)
}

func goAbsentProducer(a *app) {
	a.skipApache()
	sender := a.transactional(fixedVerdict(primitive.UnkonwnState))
	_, err := sender.SendMessageInTransaction(a.Context(), a.message("m"))
	must(a, err)
	must(a, sender.Shutdown())
	time.Sleep(transactionTimeout + (transactionCheckMax+2)*transactionCheckInterval)
	instance := newInstance()
	a.transactional(fixedVerdict(primitive.CommitMessageState), producer.WithInstanceName(instance))
	a.inbox(a.topic, everything, succeed, consumer.WithInstance(instance)).expect("m")
}

func goRetryAtTheLimits(a *app) {
	a.skipApache()
	a.group += strings.Repeat("g", 150)
	a.createTopic("%RETRY%" + a.group)
	full := a.message("full")
	full.WithProperty("v", strings.Repeat("v", 32_764))
	_, err := a.producer().SendSync(a.Context(), full, a.message("plain")) // the broker adds nothing to a batch
	must(a, err)
	deliveries := a.inbox(a.topic, everything, func(m *primitive.MessageExt) consumer.ConsumeResult {
		if m.ReconsumeTimes == 0 || len(m.GetProperty("v")) == 0 && string(m.Body) == "full" {
			return consumer.ConsumeRetryLater
		}
		return consumer.ConsumeSuccess
	}).expect("full", "full", "plain", "plain")
	for _, d := range deliveries {
		a.equal("the topic", d.topic, a.topic)
	}
}
