package admin

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/test/harness"
)

func showOutcome(o Outcome) string {
	if o.Broker == "" {
		return "namesrv " + string(o.Result)
	}
	return strings.TrimSpace(fmt.Sprint(o.Broker, " ", o.Result, " ", strings.Join(o.Changes, ", ")))
}

func showLoss(l Loss) string { return fmt.Sprint(l.Kind, " ", l.Count) }

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

func (b *testBroker) recover() { b.intercept(func(client.Request) error { return nil }) }

func TestAChangeSaysWhatItDidWhereAndCanBeFinished(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const made = "created read queues 3, write queues 3, permission read-write, type DELAY, ordered false"
	settings := TopicSettings{Queues: new(3), MessageType: new("DELAY")}

	f.b.address.Store(new(harness.ReserveAddress(t)))
	done, err := f.open().CreateTopic(t.Context(), "u", settings, Scope{})
	expectError(t, err, "nothing has changed (to go on without it, give --broker a)")
	expect(t, done, showOutcome)

	f.b.recover()
	f.a.intercept(refuse(wire.CreateTopic, wire.NoPermission))
	done, err = f.open().CreateTopic(t.Context(), "u", settings, Scope{})
	expectError(t, err, `failed on 1 of 2 servers, and can be run again: broker "a": refused`)
	expect(t, done, showOutcome, "a failed", "b "+made)

	// A broker that is added gets the settings of the others.
	f.a.recover()
	done, err = f.open().CreateTopic(t.Context(), "u", TopicSettings{}, Scope{Brokers: []string{"a"}})
	must(t, err)
	expect(t, done, showOutcome, "a "+made)

	f.b.intercept(refuse(wire.PutGroup, wire.Busy))
	done, err = f.open().AlterGroup(t.Context(), "g", GroupSettings{Retries: new(int32(2))}, Scope{})
	expectError(t, err, `broker "b": refused`)
	expect(t, done, showOutcome, "a altered retries 16 to 2", "b failed")
	expect(t, f.warnings, strings.Clone)
}

func TestAChangeNeedsEveryMasterOfOneCluster(t *testing.T) {
	f := &fixture{t: t, namesrv: serve(t, func(client.Request) (*wire.Command, error) {
		return &wire.Command{Body: []byte(`{"brokerAddrTable":{"a":{"cluster":"x","brokerAddrs":{0:"127.0.0.1:1"}},
			"b":{"cluster":"x","brokerAddrs":{1:"127.0.0.1:1"}},"c":{"cluster":"y","brokerAddrs":{0:"127.0.0.1:1"}}}}`)}, nil
	})}
	c := f.open()
	for words, scope := range map[string]Scope{
		"give --cluster x or y": {},
		`broker "b" has no master; nothing has changed (to go on without it, give --broker a)`: {Cluster: "x"},
		`no broker in the cluster "z"`:     {Cluster: "z"},
		`no broker "c" in the cluster "x"`: {Cluster: "x", Brokers: []string{"c"}},
	} {
		_, err := c.brokersIn(scope)
		expectError(t, err, words)
	}
}

func TestAlterKeepsWhatItDoesNotName(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.a.do(request(wire.CreateTopic, client.Fields{"topic": "t", "readQueueNums": "3", "writeQueueNums": "2", "perm": "7", "topicSysFlag": "1", "attributes": "+mine=1"}))
	put := request(wire.PutGroup, nil)
	put.Body = []byte(`{"groupName":"g","retryQueueNums":2,"consumeBroadcastEnable":false,"attributes":{"mine":"1"}}`)
	f.a.do(put)

	c := f.open()
	_, err := c.AlterTopic(t.Context(), "t", TopicSettings{Permission: new(Permission("read")), MessageType: new("FIFO")}, Scope{}, false)
	must(t, err)
	topic, err := c.brokers[0].topicConfig(t.Context(), "t")
	must(t, err)
	if got := fmt.Sprint(topic.Config); got != "{3 2 5 1 false map[message.type:FIFO mine:1]}" {
		t.Errorf("the topic has %s", got)
	}
	_, err = c.AlterGroup(t.Context(), "g", GroupSettings{Ordered: new(true)}, Scope{})
	must(t, err)
	g, err := c.brokers[0].groupConfig(t.Context(), "g")
	must(t, err)
	if !g.Orderly || g.RetryQueues != 2 || g.MayBroadcast || g.Attributes["mine"] != "1" || g.RetryMaxTimes != 16 {
		t.Errorf("the group has %+v", g.Config)
	}
}

func TestFewerQueuesStrandNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// On a, a producer with an old route gets one in just before the change. On b, a timer is pending.
	var sent atomic.Bool
	f.a.intercept(func(r client.Request) error {
		if r.Code == wire.CreateTopic && !sent.Swap(true) {
			f.a.send("t", 1, "k", "late")
		}
		return nil
	})
	f.b.schedule("t", 1, "later", 3600)
	done, err := f.open().AlterTopic(t.Context(), "t", TopicSettings{Queues: new(1)}, Scope{}, false)
	must(t, err)
	expect(t, done, showOutcome, "a altered write queues 2 to 1", "b altered write queues 2 to 1")
	if len(f.warnings) != 2 || !strings.Contains(f.warnings[0], "still arriving") || !strings.Contains(f.warnings[1], "1 pending timer") {
		t.Errorf("the warnings are %q", f.warnings)
	}
}

func (b *testBroker) schedule(topic string, queue int, body string, seconds int) {
	_, err := b.Send(b.t.Context(), client.Queue{Topic: topic, ID: queue}, fmt.Appendf(nil, "UNIQ_KEY\x01%s\x02TIMER_DELAY_SEC\x01%d", body, seconds), []byte(body))
	must(b.t, err)
}

func TestDeletingATopic(t *testing.T) {
	t.Parallel()
	f := newBusyFixture(t)
	f.b.schedule("t", 0, "later", 3600)
	_, err := f.a.Send(t.Context(), client.Queue{Topic: "t"}, []byte("TRAN_MSG\x01true\x02PGROUP\x01p"), []byte("half"))
	must(t, err)

	// Like Apache's, the second name server keeps a route until it is told.
	var isDropped atomic.Bool
	f.namesrv += ";" + serve(t, func(r client.Request) (*wire.Command, error) {
		if r.Code == wire.DeleteRoute && r.Fields["clusterName"] == node.DefaultCluster {
			isDropped.Store(true)
			return &wire.Command{}, nil
		}
		if isDropped.Load() {
			return nil, wire.Errorf(wire.NoTopic, "no route")
		}
		body, err := json.Marshal(wire.Route{Brokers: []wire.BrokerData{{Cluster: node.DefaultCluster, Name: "b"}}, Queues: []wire.QueueData{{Broker: "b"}}})
		return &wire.Command{Body: body}, err
	})
	deleteIt := func(losses ...string) ([]Outcome, error) {
		c := f.open()
		d, err := c.PlanTopicDeletion(t.Context(), "t", Scope{})
		must(t, err)
		expect(t, d.Losses, showLoss, losses...)
		return c.Delete(t.Context(), d)
	}

	f.b.intercept(refuse(wire.DeleteTopic, wire.Busy))
	done, err := deleteIt("messages 5", "unread 2", "pending_timers 1", "undecided_transactions 1", "offsets 2")
	expectError(t, err, `broker "b": refused`)
	expect(t, done, showOutcome, "a deleted topic t", "b failed", "namesrv deleted", "namesrv deleted")
	if isDropped.Load() {
		t.Error("the route to a broker that still has the topic is gone")
	}

	f.b.recover()
	done, err = deleteIt("messages 2", "unread 1", "pending_timers 1", "offsets 1")
	must(t, err)
	expect(t, done, showOutcome, "b deleted topic t", "namesrv deleted", "namesrv deleted")
	_, err = f.open().PlanTopicDeletion(t.Context(), "t", Scope{})
	expectError(t, err, "topic t does not exist")
}

func TestAGroupsDeletionCountsAllThatItsTopicsHold(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const retries, dead = "%RETRY%old", "%DLQ%old"
	commit := func(b *testBroker, group, topic, offset string) {
		b.do(with(client.Queue{Topic: topic}.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": group, "commitOffset": offset}))
	}
	_, err := f.open().CreateGroup(t.Context(), "old", GroupSettings{}, Scope{})
	must(t, err)
	// The group has an offset in its retries on a alone. Another group has yet to read a letter that was redriven.
	f.a.send(retries, 0, "k", "consumed")
	commit(f.a, "old", retries, "1")
	f.b.send(retries, 0, "k", "due", "due")
	f.a.send(dead, 0, "k", "dead")
	commit(f.a, redriveGroup, dead, "1")
	commit(f.a, "audit", dead, "0")

	d, err := f.open().PlanGroupDeletion(t.Context(), "old", Scope{})
	must(t, err)
	expect(t, d.Losses, func(l Loss) string { return showLoss(l) + " " + l.Group }, "offsets 1 audit", "retries 2 old")
}

func TestAGroupsDescriptionAddsUpOverBrokers(t *testing.T) {
	t.Parallel()
	f := newBusyFixture(t)
	other := request(wire.Heartbeat, nil)
	other.Body = []byte(`{"clientID":"d","consumerDataSet":[{"groupName":"g","subscriptionDataSet":[{"topic":"t","subString":"paid"},{"topic":"%RETRY%g"}]}]}`)
	_, err := dial(t, *f.b.address.Load()).Do(t.Context(), other)
	must(t, err)
	f.a.send(deadTopic, 0, "k", "dead")
	f.b.send(deadTopic, 0, "k", "dead")
	f.b.send(retryTopic, 0, "k", "due")
	f.a.schedule(retryTopic, 0, "pending", 3600)

	d, err := f.open().DescribeGroup(t.Context(), "g")
	must(t, err)
	if got := fmt.Sprint(d.Lag, d.DueRetries, *d.PendingRetries, *d.DeadLetters, d.Conflicts); got != "3 1 1 2 [%RETRY%g t]" {
		t.Errorf("got %s", got)
	}
	expect(t, d.Members, func(m Member) string { return fmt.Sprint(m.ID, " ", m.Protocol, m.Brokers, m.Subscriptions) },
		"c remoting[a b] [{t TAG *}]", "d remoting[b] [{%RETRY%g TAG *} {t TAG paid}]")
}
