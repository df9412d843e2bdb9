package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// newBusyFixture has g one message behind on each broker.
func newBusyFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.a.send("t", 0, "k", "a0", "a1", "a2")
	f.b.send("t", 1, "k", "b0", "b1")
	f.a.commit(0, 2)
	f.b.commit(1, 1)
	return f
}

func TestTopicsAndLagAddUpOverBrokers(t *testing.T) {
	f := newBusyFixture(t)
	c := f.open()
	var topics []Topic
	must(t, c.Topics(t.Context(), false, into(&topics)))
	expect(t, topics, func(t Topic) string { return fmt.Sprint(t.Name, t.Brokers, t.Queues, t.Messages, t.Groups) }, "t[a b] 4 5 [g]")

	var sums []TopicLag
	must(t, c.TopicLags(t.Context(), "t", into(&sums)))
	oldest := timeOf(f.a.stored("t")[2].StoreTime())
	if want := []TopicLag{{"g", "t", 1, Backlog{Lag: 2, Oldest: oldest}}}; !slices.Equal(sums, want) {
		t.Errorf("got %v, want %v", sums, want)
	}
	lags, err := c.QueueLags(t.Context(), "g", "t")
	must(t, err)
	expect(t, lags, func(l QueueLag) string { return fmt.Sprint(l.Broker, l.Queue, l.Committed, l.End, l.Lag) },
		"a0 2 3 1", "a1 0 0 0", "b0 0 0 0", "b1 1 2 1")
}

func TestLagIncludesABrokerThatAnOfflineGroupHasNeverComeTo(t *testing.T) {
	t.Parallel()
	f := newBusyFixture(t)
	f.a.do(with(client.Queue{Topic: "t"}.Request(wire.UpdateConsumerOffset), client.Fields{"consumerGroup": "audit", "commitOffset": "2"}))
	var sums []TopicLag
	must(t, f.open().TopicLags(t.Context(), "", into(&sums)))
	expect(t, sums, func(l TopicLag) string { return fmt.Sprint(l.Group, " ", l.Lag, l.Uncommitted) }, "audit 3 false", "g 2 false")
}

func TestAClientsTextDoesNotPassForABrokersID(t *testing.T) {
	got, err := decode[map[string]string](&wire.Command{Body: []byte(`{"clientId":"c,1:","language":"GO"}`)}, nil)
	if err != nil || got["clientId"] != "c,1:" {
		t.Errorf("got %q, %v", got, err)
	}
}

func showMove(m Move) string {
	if m.Old == nil {
		return fmt.Sprintf("%s%d: %d", m.Broker, m.Queue, m.New)
	}
	return fmt.Sprintf("%s%d: %d to %d", m.Broker, m.Queue, *m.Old, m.New)
}

func TestResetToATime(t *testing.T) {
	f := newBusyFixture(t)
	time.Sleep(2 * time.Millisecond)
	reset := Reset{Group: "g", Topic: "t", To: At(time.Now())}
	f.a.send("t", 0, "k", "a3")
	c := f.open()
	for _, reset.DryRun = range []bool{true, false} {
		moves, err := c.Reset(t.Context(), reset)
		must(t, err)
		expect(t, moves, showMove, "a0: 2 to 3", "a1: 0", "b0: 0", "b1: 1 to 2")
	}
}

func TestAResetThatOnlyGoesBackSkipsNothing(t *testing.T) {
	f := newBusyFixture(t)
	time.Sleep(2 * time.Millisecond)
	reset := Reset{Group: "g", Topic: "t", To: At(time.Now()), OnlyBack: true}
	f.a.send("t", 0, "k", "a3")
	f.a.commit(0, 4)
	c := f.open()
	for _, reset.DryRun = range []bool{true, false} {
		moves, err := c.Reset(t.Context(), reset)
		must(t, err)
		expect(t, moves, showMove, "a0: 4 to 3", "a1: 0", "b0: 0", "b1: 1 to 1")
	}
}

func TestALiveConsumerDoesNotUndoAReset(t *testing.T) {
	f := newBusyFixture(t)
	_, err := f.open().Reset(t.Context(), Reset{Group: "g", Topic: "t", To: First})
	must(t, err)
	f.a.commit(0, 3)
	pulled, err := f.a.Pull(t.Context(), with(client.Queue{Topic: "t"}.PullRequest(3, 1, "", 0), client.Fields{"consumerGroup": "g"}))
	if err != nil || pulled.Code != wire.OffsetMoved || pulled.Next != 0 {
		t.Errorf("the consumer's next pull gave %+v, %v", pulled, err)
	}
}

func refuse(code, with int) func(client.Request) error {
	return func(r client.Request) error {
		if r.Code == code {
			return wire.Errorf(with, "refused")
		}
		return nil
	}
}

func TestResetWhenABrokerRefuses(t *testing.T) {
	f := newBusyFixture(t)
	reset := Reset{Group: "g", Topic: "t", To: Last}
	f.b.intercept(refuse(wire.GetTopicStats, wire.Busy))
	if moves, err := f.open().Reset(t.Context(), reset); err == nil || moves != nil {
		t.Errorf("without all the old offsets, it made %v (%v)", moves, err)
	}

	// As Apache's 4.9 does for a group with no members.
	f.b.intercept(refuse(wire.ResetOffset, wire.ConsumerOffline))
	f.a.intercept(refuse(wire.ResetOffset, wire.NoPermission))
	moves, err := f.open().Reset(t.Context(), reset)
	if err == nil || !strings.Contains(err.Error(), `broker "a": refused`) {
		t.Errorf("got %v", err)
	}
	expect(t, moves, showMove, "b0: 0", "b1: 1 to 2")
	reset.DryRun = true
	moves, err = f.open().Reset(t.Context(), reset)
	must(t, err)
	expect(t, moves, showMove, "a0: 2 to 3", "a1: 0", "b0: 0 to 0", "b1: 2 to 2")
}

func TestFind(t *testing.T) {
	f := newBusyFixture(t)
	sent := f.b.send("t", 0, "other", "wanted")
	f.a.send("u", 0, "k", "elsewhere")
	c := f.open()
	find := func(s Search, want ...string) {
		t.Helper()
		var found []Message
		must(t, c.Find(t.Context(), s, into(&found)))
		expect(t, found, showMessage, want...)
	}
	find(Search{Key: "k", Topic: "u"}, "a elsewhere")
	find(Search{Key: "k"}, "a a0", "a a1", "a a2", "b b0", "b b1", "a elsewhere")
	find(Search{Key: "k", From: time.Now().Add(2 * time.Millisecond)})
	find(Search{Key: "k", To: time.Now().Add(-time.Hour)})
	find(Search{Key: string(f.b.stored("t")[0].Properties().Get(record.PropertyUniqueKey))}, "b wanted")
	find(Search{Key: strings.ToLower(sent.ID)}, "b wanted")
	find(Search{Key: sent.ID, Topic: "u"})
	find(Search{Key: "7F000002" + sent.ID[8:]})
	find(Search{Key: sent.ID[:16] + "0000000000000003"})

	f.a.send("u", 0, "many", slices.Repeat([]string{"m"}, maxMatches+1)...)
	find(Search{Key: "many"}, slices.Repeat([]string{"a m"}, maxMatches)...)
	if len(f.warnings) != 1 || !strings.Contains(f.warnings[0], "may have more") {
		t.Errorf("the warnings are %q", f.warnings)
	}
}

func TestOpenReadsApachesListOfBrokers(t *testing.T) {
	f := &fixture{t: t, namesrv: serve(t, func(client.Request) (*wire.Command, error) {
		return &wire.Command{Body: []byte(`{"brokerAddrTable":{"a":{"brokerAddrs":{0:"127.0.0.1:1",1:"127.0.0.1:2"}},"b":{"brokerAddrs":{1:"127.0.0.1:3"}}}}`)}, nil
	})}
	expect(t, f.open().brokers, func(b *broker) string { return b.name + " " + b.address }, "a 127.0.0.1:1")
	expect(t, f.warnings, strings.Clone, `broker "b" has no master, so its queues are left out`)
}
