package admin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// pop takes messages of t for the group p, and returns the requests that acknowledge them.
func (b *testBroker) pop(want ...string) (acks []client.Request) {
	b.t.Helper()
	response, err := b.Do(b.t.Context(), request(wire.PopMessage, client.Fields{
		"consumerGroup": "p", "topic": "t", "maxMsgNums": fmt.Sprint(max(len(want), 1)), "invisibleTime": "3600000",
	}), wire.PollingTimeout)
	must(b.t, err)
	records, err := record.ParseAll(response.Body)
	must(b.t, err)
	expect(b.t, records, showBody, want...)
	for _, r := range records {
		mark := 0
		if record.IsGroupTopic(r.Topic()) {
			mark = 2
		}
		acks = append(acks, request(wire.AckMessage, client.Fields{
			"consumerGroup": "p", "topic": "t", "queueId": fmt.Sprint(r.QueueID()), "offset": fmt.Sprint(r.QueueOffset()),
			"extraInfo": fmt.Sprintf("0 %s 3600000 0 %d %s %d %d", response.Field("popTime"), mark, b.name, r.QueueID(), r.QueueOffset()),
		}))
	}
	return acks
}

func TestTheCommandsServeAGroupThatUsesPop(t *testing.T) {
	t.Parallel()
	const redriven = "%RETRY%p+t"
	f := newFixture(t)
	c := f.open()
	hasLag := func(want ...string) {
		t.Helper()
		show := func(l TopicLag) string { return fmt.Sprint(l.Topic, " ", l.Lag, l.InFlight) }
		d, err := c.DescribeGroup(t.Context(), "p")
		must(t, err)
		expect(t, d.Topics, show, want...)
		lags, err := c.QueueLags(t.Context(), "p", "t")
		must(t, err)
		expect(t, sumByTopic(lags, 0), show, want...)
	}

	// The first message stays in flight, so the committed offset stays at 0.
	f.a.send("t", 0, "k", "0", "1", "2", "3", "4")
	f.b.pop()
	acks := f.a.pop("0", "1", "2")
	f.a.do(acks[1])
	f.a.do(acks[2])
	hasLag("t 3 1")

	for _, to := range []Target{First, Last} {
		_, err := c.Reset(t.Context(), Reset{Group: "p", Topic: "t", To: to})
		must(t, err)
		if to == First {
			hasLag("t 5 0")
			f.a.pop("0", "1")
			hasLag("t 5 2")
		}
	}
	hasLag("t 0 0")
	f.a.pop()

	for _, key := range []string{"x", "y"} {
		_, err := f.a.Send(t.Context(), client.Queue{Topic: "%DLQ%p"}, []byte("RETRY_TOPIC\x01t\x02KEYS\x01"+key), []byte(key))
		must(t, err)
	}
	must(t, c.RedriveKey(t.Context(), "p", "y", into(new([]Message))))
	hasLag(redriven+" 1 0", "t 0 0")
	var found []Message
	must(t, c.Find(t.Context(), Search{Key: "y"}, into(&found)))
	expect(t, found, func(m Message) string { return m.Topic }, "%DLQ%p", redriven)
	must(t, c.Redrive(t.Context(), "p", into(new([]Message))))
	f.a.do(f.a.pop("y", "x")[1])
	hasLag(redriven+" 1 1", "t 0 0")

	_, err := c.AlterGroup(t.Context(), "p", GroupSettings{Topics: []string{"t"}, Mode: new(Pull)}, Scope{})
	must(t, err)

	d, err := c.PlanTopicDeletion(t.Context(), "t", Scope{Brokers: []string{"a"}})
	must(t, err)
	expect(t, d.topics[c.brokers[0]], strings.Clone, redriven, "t")
	d, err = c.PlanGroupDeletion(t.Context(), "p", Scope{})
	must(t, err)
	expect(t, d.Losses, showLoss, "offsets 0", "retries 1")
	// mqadmin sends only this request.
	f.a.do(request(wire.DeleteGroup, client.Fields{"groupName": "p", "cleanOffset": "true"}))
	if config, err := c.brokers[0].topicConfig(t.Context(), redriven); config != nil || err != nil {
		t.Errorf("the topic of its redriven messages is left: %v, %v", config, err)
	}
	_, err = c.Delete(t.Context(), d)
	must(t, err)
	names, err := c.topicNames(t.Context(), func(name string) bool { return strings.Contains(name, "%p") })
	must(t, err)
	expect(t, names, strings.Clone)
}
