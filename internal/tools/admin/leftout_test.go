package admin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

// becomeUnreachable leaves the broker in the name server's lists.
func (b *testBroker) becomeUnreachable() { b.address.Store(new(harness.ReserveAddress(b.t))) }

func showStory(s explain.Story) string {
	text := fmt.Sprint(s.Broker, " ", s.State)
	for _, fate := range s.Groups {
		text += fmt.Sprint(", ", fate.Group, " ", fate.State)
	}
	return text
}

func TestExplainTellsWhatTheOtherBrokersKnow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.a.send("t", 0, "on-a", "m")
	f.b.send("t", 0, "on-b", "m")
	explains := func(key, group string, want ...string) {
		t.Helper()
		stories, err := f.open().Explain(t.Context(), "t", key, group)
		must(t, err)
		expect(t, stories, showStory, want...)
	}
	f.a.do(with(client.Queue{Topic: "t"}.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": "audit", "commitOffset": "0"}))
	explains("on-b", "audit", "b stored, audit no_member")
	_, err := f.open().Explain(t.Context(), "t", "on-b", "absent")
	expectError(t, err, "group absent does not exist")

	f.a.id.Store(1)
	explains("on-a", "", "a unanswered")
	f.a.id.Store(0)
	f.a.intercept(refuse(wire.ExplainMessage, wire.UnknownRequest))
	explains("on-a", "", "a unanswered")
	f.a.becomeUnreachable()
	explains("on-b", "g", "b stored, g waiting", "a unanswered")
	explains("on-a", "", "a unanswered")
	f.b.becomeUnreachable()
	_, err = f.open().Explain(t.Context(), "t", "on-b", "")
	expectError(t, err, `broker "b"`)
}

func TestPartialResultsNameTheBrokerThatIsLeftOut(t *testing.T) {
	t.Parallel()
	f, ctx := newBusyFixture(t), t.Context()
	f.b.send(deadTopic, 0, "dead", "letter")
	f.a.becomeUnreachable()
	_, err := f.open().Queues(ctx, "t")
	expectError(t, err, `broker "a"`)

	open := func() *Cluster {
		c := f.open()
		c.AllowPartial()
		t.Cleanup(func() {
			if names, why := c.LeftOut(); len(names) != 1 || !strings.Contains(fmt.Sprint(why), `broker "a" is left out`) {
				t.Errorf("%q are left out: %v", names, why)
			}
		})
		return c
	}
	var topics []Topic
	must(t, open().Topics(ctx, false, into(&topics)))
	expect(t, topics, func(t Topic) string { return fmt.Sprint(t.Name, t.Brokers, t.Messages) }, "t[b] 2")
	var lags []TopicLag
	must(t, open().TopicLags(ctx, "", into(&lags)))
	expect(t, lags, func(l TopicLag) string { return fmt.Sprint(l.Group, " ", l.Topic, " ", l.Lag) }, "g t 1")
	var groups []Group
	must(t, open().Groups(ctx, false, into(&groups)))
	expect(t, groups, func(g Group) string { return fmt.Sprint(g.Name, g.Brokers, g.Lag, *g.DeadLetters) }, "g[b] 1 1")
	var found []Message
	must(t, open().Find(ctx, Search{Key: "k"}, into(&found)))
	expect(t, found, showMessage, "b b0", "b b1")

	topic, err := open().DescribeTopic(ctx, "t")
	must(t, err)
	group, err := open().DescribeGroup(ctx, "g")
	must(t, err)
	if topic.Messages != 2 || len(topic.Groups) != 1 || group.Lag != 1 || len(group.Brokers) != 1 {
		t.Errorf("got %+v and %+v", topic, group)
	}
	_, err = open().Timers(ctx, TimerSearch{}, into(&found))
	must(t, err)
	must(t, open().Undecided(ctx, Selection{}, 0, into(&found)))

	// The last one is not left out, or nothing would pass for a result.
	f.b.becomeUnreachable()
	_, err = open().Queues(ctx, "t")
	expectError(t, err, `broker "b"`)
}
