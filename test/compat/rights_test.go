//go:build system && !race

package compat

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func TestSystemGoClientsWithFewRights(t *testing.T) {
	as := func(user string) primitive.Credentials {
		return primitive.Credentials{AccessKey: user, SecretKey: user + "-secret"}
	}
	s := startSecured(t)
	s.goScenario("rights", func(a *app) {
		_, err := a.producer(producer.WithCredentials(as("idle"))).SendSync(a.Context(), a.message("refused"))
		if err == nil || !strings.Contains(err.Error(), "needs PUB") {
			a.Errorf("a send without a right gave %v", err)
		}
		reader, err := rocketmq.NewPushConsumer(a.consumerOptions(consumer.WithCredentials(as("idle")))...)
		must(a, err)
		must(a, reader.Subscribe(a.topic, everything, func(context.Context, ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			return consumer.ConsumeSuccess, nil
		}))
		a.Cleanup(func() { _ = reader.Shutdown() }) // fails if a failed start has shut it down already
		if reader.Start() == nil {
			a.Error("a consumer without a right was given its topic's route")
		}

		a.topic, a.group = "shop-go", "shop-go"
		a.createTopic(a.topic)
		a.send(a.producer(producer.WithCredentials(as("shop"))), a.message("first"))
		a.inbox(a.topic, everything, succeed, consumer.WithCredentials(as("shop"))).expect("first")
	}).run(t)
}
