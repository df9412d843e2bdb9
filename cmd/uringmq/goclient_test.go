//go:build !race

// Apache's client has data races of its own, which the detector would report.

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/tools/child"
	"github.com/uringmq/uringmq/test/harness"
)

func init() { rlog.SetLogLevel("fatal") }

var instances int

func instanceName() string {
	instances++
	return fmt.Sprint("instance-", instances)
}

func resolver(broker *child.Process) primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{broker.Namesrv})
}

func newProducer(t *testing.T, broker *child.Process) rocketmq.Producer {
	p, err := rocketmq.NewProducer(producer.WithNsResolver(resolver(broker)), producer.WithInstanceName(instanceName()), producer.WithRetry(0))
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Shutdown() })
	return p
}

// An inbox is a push consumer, and the bodies that it has received.
type inbox struct {
	rocketmq.PushConsumer
	mu     sync.Mutex
	bodies map[string]int
}

func newInbox(t *testing.T, broker *child.Process, group, tags string) *inbox {
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(resolver(broker)), consumer.WithGroupName(group), consumer.WithInstance(instanceName()))
	must(t, err)
	in := &inbox{PushConsumer: c, bodies: map[string]int{}}
	must(t, c.Subscribe("orders", consumer.MessageSelector{Type: consumer.TAG, Expression: tags},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			in.mu.Lock()
			defer in.mu.Unlock()
			for _, m := range messages {
				in.bodies[string(m.Body)]++
			}
			return consumer.ConsumeSuccess, nil
		}))
	must(t, c.Start())
	t.Cleanup(func() { _ = c.Shutdown() })
	return in
}

func (in *inbox) received() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Sorted(maps.Keys(in.bodies))
}

func (in *inbox) expect(t *testing.T, want ...string) {
	t.Helper()
	harness.Eventually(t, "the messages arrive", func() bool { return len(in.received()) >= len(want) })
	slices.Sort(want)
	if !slices.Equal(in.received(), want) {
		t.Errorf("got %.20q, want %.20q", in.received(), want)
	}
}

func order(tag, body string) *primitive.Message {
	return primitive.NewMessage("orders", []byte(body)).WithTag(tag)
}

// committed is the sum of a group's offsets in the topic's four queues.
func committed(t *testing.T, conn *client.Conn, group string) (sum int64) {
	for id := range client.AutoCreatedQueues {
		request := client.Queue{Topic: "orders", ID: id}.Request(wire.QueryConsumerOffset)
		request.Fields["consumerGroup"] = group
		offset, err := conn.Offset(t.Context(), request)
		must(t, err)
		sum += offset
	}
	return sum
}

func TestApachesGoClientSendsAndConsumes(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		dir, ctx := t.TempDir(), t.Context()
		broker := start(t, serveCommandOn(dir, "--io", string(backend)))
		p, large := newProducer(t, broker), strings.Repeat("the client compresses this ", 1000)
		for _, messages := range [][]*primitive.Message{
			{order("已付", "single")}, {order("placed", large)}, {order("placed", "batch 1"), order("已付", "batch 2")},
		} {
			result, err := p.SendSync(ctx, messages...)
			must(t, err)
			if result.Status != primitive.SendOK {
				t.Fatal(result)
			}
		}
		must(t, p.SendOneWay(ctx, order("placed", "one-way")))
		sent := make(chan error)
		must(t, p.SendAsync(ctx, func(_ context.Context, _ *primitive.SendResult, err error) { sent <- err }, order("placed", "async")))
		must(t, <-sent)

		all, paid := newInbox(t, broker, "all", "*"), newInbox(t, broker, "paid", "已付 || refunded")
		paid.expect(t, "single", "batch 2")
		_, err := p.SendSync(ctx, order("refunded", "while parked"))
		must(t, err)
		paid.expect(t, "single", "batch 2", "while parked")
		all.expect(t, "single", large, "batch 1", "batch 2", "one-way", "async", "while parked")

		// After a restart the group goes on where it stopped.
		conn := dial(t, broker.Broker)
		harness.Eventually(t, "the group has committed", func() bool {
			_ = all.PushConsumer.(interface{ PersistConsumerOffset() error }).PersistConsumerOffset()
			return committed(t, conn, "all") == 7
		})
		must(t, errors.Join(all.Shutdown(), paid.Shutdown(), p.Shutdown(), broker.Stop()))
		broker = start(t, serveCommandOn(dir))
		_, err = newProducer(t, broker).SendSync(ctx, order("placed", "after the restart"))
		must(t, err)
		newInbox(t, broker, "all", "*").expect(t, "after the restart")
	})
}

func TestApachesGoConsumersShareATopic(t *testing.T) {
	broker := start(t, serveCommandOn(t.TempDir()))
	tool, err := admin.NewAdmin(admin.WithResolver(resolver(broker)))
	must(t, err)
	must(t, tool.CreateTopic(t.Context(), admin.WithTopicCreate("orders"), admin.WithBrokerAddrCreate(broker.Broker)))
	must(t, tool.Close())
	first, second, p := newInbox(t, broker, "g", "*"), newInbox(t, broker, "g", "*"), newProducer(t, broker)
	send := func(body string) {
		_, err := p.SendSync(t.Context(), order("", body))
		must(t, err)
	}
	n := 0
	harness.Eventually(t, "both members receive messages", func() bool {
		n++
		send(fmt.Sprint(n))
		return len(first.received()) > 0 && len(second.received()) > 0
	})
	must(t, second.Shutdown())
	for i := range 8 { // one for each queue
		send(fmt.Sprint("last ", i))
	}
	harness.Eventually(t, "the first has taken over every queue", func() bool {
		return strings.Count(strings.Join(first.received(), ","), "last") == 8
	})
}
