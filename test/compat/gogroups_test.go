//go:build system && !race

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/test/harness"
)

// broadcastMember starts a broadcast consumer that has no offsets yet.
func (a *app) broadcastMember(options ...consumer.Option) *inbox {
	// The client keeps broadcast offsets in a folder that it chose before any test began.
	instance := fmt.Sprint(newInstance(), "-", os.Getpid())
	a.Cleanup(func() {
		folders, _ := filepath.Glob(filepath.Join(os.Getenv("HOME"), ".rocketmq_client_go", "*@"+instance))
		for _, folder := range folders {
			must(a, os.RemoveAll(folder))
		}
	})
	return a.inbox(a.topic, everything, succeed, append(options, consumer.WithInstance(instance), consumer.WithConsumerModel(consumer.BroadCasting))...)
}

func goBroadcast(a *app) {
	members := []*inbox{a.broadcastMember(), a.broadcastMember()}
	a.send(a.producer(), a.message("a"), a.message("b"))
	for _, member := range members {
		member.expect("a", "b")
	}
}

// goStartPositions uses broadcast members, since they keep their own offsets and so always follow their setting.
func goStartPositions(a *app) {
	p := a.producer()
	a.send(p, a.message("old"))
	time.Sleep(time.Second) // the setting is in whole seconds
	from := time.Now().UTC().Format("20060102150405")
	a.send(p, a.message("recent"))
	a.broadcastMember(consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset)).expect("old", "recent")
	a.broadcastMember(consumer.WithConsumeFromWhere(consumer.ConsumeFromTimestamp), consumer.WithConsumeTimestamp(from)).expect("recent")
	last := a.broadcastMember(consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset))
	harness.Eventually(a, "the member that starts at the end consumes", func() bool {
		a.send(p, a.message("live"))
		return len(last.received()) > 0
	})
	a.equal("delivered from the last", slices.Compact(bodies(last.received())), []string{"live"})
}

func (a *app) awaitCommit(offset string) {
	harness.Eventually(a, "the group has committed offset "+offset, func() bool { return a.committed() == offset })
}

func goTakesOver(a *app) {
	p, first := a.producer(), a.inbox(a.topic, everything, succeed)
	a.send(p, a.message("before"))
	first.expect("before")
	a.awaitCommit("1")
	second := a.inbox(a.topic, everything, succeed)
	must(a, first.consumer.Shutdown())
	a.send(p, a.message("after"))
	second.expect("after")
}

// poll polls and acknowledges until it has as many messages as there are bodies, and requires those, in order.
func (a *app) poll(c rocketmq.PullConsumer, want ...string) {
	a.Helper()
	var polled []string
	harness.Eventually(a, fmt.Sprint(want, " are polled"), func() bool {
		if request, err := c.Poll(a.Context(), time.Second); err == nil {
			for _, m := range request.GetMsgList() {
				polled = append(polled, string(m.Body))
			}
			c.ACK(a.Context(), request, consumer.ConsumeSuccess)
		}
		return len(polled) >= len(want)
	})
	a.equal("polled", polled, want)
}

// goPoll covers the Go client's counterpart of a lite pull consumer: by subscription, and by assignment with a seek.
func goPoll(a *app) {
	a.send(a.producer(), a.message("a"), a.message("b"), a.message("c"))
	subscribed, err := rocketmq.NewPullConsumer(a.consumerOptions()...)
	must(a, err)
	must(a, subscribed.Subscribe(a.topic, everything))
	a.start(subscribed)
	a.poll(subscribed, "a", "b", "c")
	must(a, subscribed.PersistOffset(a.Context(), a.topic))
	a.awaitCommit("3")
	must(a, subscribed.Shutdown())

	assigned, err := rocketmq.NewPullConsumer(a.consumerOptions()...)
	must(a, err)
	queue := &primitive.MessageQueue{Topic: a.topic, BrokerName: node.DefaultBrokerName}
	must(a, assigned.Assign(a.topic, []*primitive.MessageQueue{queue}))
	assigned.SeekOffset(queue, 1)
	a.start(assigned)
	a.poll(assigned, "b", "c")
}

func goNamespace(a *app) {
	a.createTopic("ns%" + a.topic)
	a.send(a.producer(producer.WithNamespace("ns")), a.message("inside"))
	a.send(a.producer(), a.message("outside"))
	a.inbox(a.topic, everything, succeed, consumer.WithNamespace("ns")).expect("inside")
	a.inbox(a.topic, everything, succeed).expect("outside")
}
