//go:build system && !race

package failover

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/uringmq/uringmq/test/harness"
	"github.com/uringmq/uringmq/test/stock"
)

func init() { rlog.SetLogLevel("fatal") }

const (
	// goGroup is the consumer group of Apache's Go client, and its name in the history.
	goGroup = "go-group"
	// stockRefresh is how often Apache's clients look at the route. A failed send does not hasten that.
	stockRefresh = 30 * time.Second
	// stockPause is the time between the sends of one of Apache's producers.
	stockPause = 50 * time.Millisecond
)

var instances atomic.Int32

// newInstance names a client that has connections and routes of its own, as if it were a process.
func newInstance() string { return fmt.Sprint("failover-", instances.Add(1)) }

func (s *set) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{s.namesrv})
}

// startGoProducer runs Apache's Go producer with its default settings.
func (s *set) startGoProducer(name string) (stop func()) {
	p, err := rocketmq.NewProducer(producer.WithNsResolver(s.resolver()), producer.WithInstanceName(newInstance()))
	must(s.tb, err)
	must(s.tb, p.Start())
	c := s.newCrew(s.tb.Context())
	c.Go(func() {
		defer func() { _ = p.Shutdown() }() // its broker may be gone
		for again := true; again; again = pause(c.ctx, stockPause) {
			body, began := newBody(name), time.Now()
			if sent, err := p.SendSync(c.ctx, primitive.NewMessage(topic, []byte(body))); err == nil && sent.Status == primitive.SendOK {
				m := newMessage(sent.MessageQueue.QueueId, sent.QueueOffset, body)
				s.acknowledged(ack{message: m, producer: name, port: portOf(sent.OffsetMsgID), began: began})
			}
		}
	})
	return c.stop
}

// startGoConsumer runs Apache's Go push consumer, from where its group has got to.
func (s *set) startGoConsumer() (stop func()) {
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(s.resolver()), consumer.WithInstance(newInstance()),
		consumer.WithGroupName(goGroup), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	must(s.tb, err)
	must(s.tb, c.Subscribe(topic, consumer.MessageSelector{}, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, m := range messages {
			s.saw(goGroup, newMessage(m.Queue.QueueId, m.QueueOffset, string(m.Body)))
		}
		return consumer.ConsumeSuccess, nil
	}))
	must(s.tb, c.Start())
	stop = sync.OnceFunc(func() { _ = c.Shutdown() }) // its broker may be gone
	s.tb.Cleanup(stop)
	return stop
}

// startJavaProducers runs testdata/Producers.java, which starts a producer of each name, some time apart.
func (s *set) startJavaProducers(apart time.Duration, names []string) (stop func()) {
	command := exec.Command("java", append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.home=" + s.tb.TempDir(),
		"-Drocketmq.namesrv.addr=" + s.namesrv, // a client that has none looks for a public host
		"-cp", stock.Jars(s.tb, "rocketmq-tools", "5.3.3"), "testdata/Producers.java",
		topic, fmt.Sprint(stockPause.Milliseconds()), fmt.Sprint(apart.Milliseconds())}, names...)...)
	output, err := command.StdoutPipe()
	must(s.tb, err)
	command.Stderr = s.tb.Output()
	c := s.newCrew(s.tb.Context())
	kill := harness.StartUntilCleanup(s.tb, command)
	c.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var name, body, id string
			var at place
			if _, err := fmt.Sscan(lines.Text(), &name, &body, &at.queue, &at.offset, &id); err == nil {
				s.acknowledged(ack{message: newMessage(at.queue, at.offset, body), producer: name, port: portOf(id)})
			}
		}
	})
	return func() {
		kill()
		c.stop()
	}
}
