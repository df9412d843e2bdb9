//go:build system && !race

package compat

import (
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// goDefaults sets only what tells one client from another. Such a pull consumer asks for 0 messages.
func goDefaults(a *app) {
	const retries, timeout = 2, 3 * time.Second // the client's own
	a.send(a.producer(producer.WithRetry(retries), producer.WithSendMsgTimeout(timeout)), a.message("a"), a.message("b"))
	fromLast := consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset)
	a.inbox(a.topic, everything, succeed, fromLast).expect("a", "b")

	c, err := rocketmq.NewPullConsumer(a.consumerOptions(fromLast, consumer.WithGroupName(a.group+"-poll"))...)
	must(a, err)
	must(a, c.Subscribe(a.topic, everything))
	a.start(c)
	a.poll(c, "a", "b")
}

func goNewTopicAndLargeBody(a *app) {
	topic, body := a.topic+"-new", make([]byte, 1<<20)
	a.send(a.producer(), primitive.NewMessage(topic, body))
	a.awaitRoute(topic)
	a.inbox(topic, everything, succeed).expect(string(body))
}
