package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

func popping(pairs ...string) client.Request {
	return with(request(wire.PopMessage, "", "consumerGroup", "g", "topic", "t", "queueId", "-1", "maxMsgNums", "32",
		"invisibleTime", "3600000", "pollTime", "0", "bornTime", "0", "initMode", "0"), pairs...)
}

type popResult struct {
	*wire.Command
	records []record.Record
}

// pop checks the bodies, each with its reconsume times.
func (f *fixture) pop(r client.Request, want string) popResult {
	f.t.Helper()
	response, err := f.Do(f.t.Context(), r, wire.PollingTimeout)
	must(f.t, err)
	records, err := record.ParseAll(response.Body)
	must(f.t, err)
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%s/%d", r.Body(), r.Reconsumed()))
	}
	if strings.Join(got, " ") != want || (want == "") != (response.Code == wire.PollingTimeout) {
		f.t.Fatalf("popped %q with code %d, want %q", got, response.Code, want)
	}
	return popResult{response, records}
}

// about makes a request about one message as Java does, which goes by the topic in the record.
func (p popResult) about(code, i int, pairs ...string) client.Request {
	r, mark := p.records[i], 0
	topic := string(r.Topic())
	if strings.Contains(topic, "+") {
		mark = 2
	} else if strings.HasPrefix(topic, "%RETRY%") {
		mark, topic = 1, "%RETRY%g_"+topic
	}
	handle := fmt.Sprintf("0 %s %s %s %d broker-a %d %d", p.Field("popTime"), p.Field("invisibleTime"), p.Field("reviveQid"), mark, r.QueueID(), r.QueueOffset())
	return with(request(code, "", "consumerGroup", "g", "topic", topic, "queueId", fmt.Sprint(r.QueueID()), "offset", fmt.Sprint(r.QueueOffset()), "extraInfo", handle), pairs...)
}

func (f *fixture) hasFields(response *wire.Command, pairs ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := string(response.Field(pair[0])); got != pair[1] {
			f.t.Errorf("%s is %q, want %q", pair[0], got, pair[1])
		}
	}
}

func TestPoppedMessagesAreHiddenUntilTheyAreAcknowledgedOrDue(t *testing.T) {
	f := newFixture(t, store.Options{})
	for _, body := range []string{"a", "b", "c", "d"} {
		f.send(body, body)
	}
	f.sendWith(client.Queue{Topic: "t", ID: 2}, "e", "TAGS=a")
	first := f.pop(popping("exp", "a||c||d", "expType", "TAG"), "a/0 c/0 d/0 e/0")
	f.hasFields(first.Command, "startOffsetInfo", "0 0 0;0 2 0", "msgOffsetInfo", "0 0 0,2,3;0 2 0", "invisibleTime", "3600000", "reviveQid", "0")
	f.do(first.about(wire.AckMessage, 3))
	f.do(request(wire.AckBatch, fmt.Sprintf(`{"acks":[{"c":"g","t":"t","r":"0","q":0,"so":0,"pt":%s,"b":"CQ=="}]}`, first.Field("popTime"))))
	f.restart()
	f.pop(popping(), "")
	f.standsAt("g", 2)

	longer := f.do(first.about(wire.ChangeInvisibleTime, 1, "invisibleTime", "7200000"))
	f.hasFields(longer, "popTime", string(first.Field("popTime")))
	if args := (wire.Args{Command: longer}); args.Int("invisibleTime", 64) < 7200000 {
		t.Errorf("the new handle is valid for %s ms from the pop", longer.Field("invisibleTime"))
	}
	f.do(first.about(wire.ChangeInvisibleTime, 1, "invisibleTime", "0"))
	second := f.pop(popping("pollTime", "9000"), "c/1")
	f.rejects(first.about(wire.AckMessage, 1), wire.SystemError, "handle")
	f.do(second.about(wire.AckMessage, 0))
	f.do(second.about(wire.AckMessage, 0))
	f.standsAt("g", 4)
	f.shows(`rocketmq_rpc_latency.*request_code="pop_message".*response_code="polling_timeout".* 1`)
}

func TestAnOrderedPopWaitsForTheLastOne(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "a")
	f.send("", "b")
	ordered := popping("order", "true", "maxMsgNums", "1")
	f.pop(with(ordered, "attemptId", "1"), "a/0")
	f.pop(with(ordered, "attemptId", "2"), "")
	repeated := f.pop(with(ordered, "attemptId", "1"), "a/0")
	f.hasFields(repeated.Command, "reviveQid", "999")
	f.do(repeated.about(wire.AckMessage, 0))
	f.pop(ordered, "b/0")
}

func TestMessagesOfRetryTopicsAreAcknowledgedUnderJavasNames(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "m")
	f.pop(popping(), "m/0")
	f.pop(popping("topic", "%RETRY%g"), "") // The broker would forward the messages of a retry topic that nobody reads.
	f.sendWith(client.Queue{Topic: "%RETRY%g"}, "plain", "")
	f.sendWith(client.Queue{Topic: "%RETRY%g"}, "redriven", "RETRY_TOPIC=t")
	for _, c := range []struct{ topic, want, starts string }{{"t", "redriven/0", "2 0 0"}, {"%RETRY%g", "plain/0", "1 0 0"}} {
		first := f.pop(popping("topic", c.topic), c.want)
		f.hasFields(first.Command, "startOffsetInfo", c.starts)
		f.do(first.about(wire.AckMessage, 0))
		f.rejects(first.about(wire.ChangeInvisibleTime, 0, "invisibleTime", "0"), wire.SystemError, "done with the message")
	}
}

func TestLongPollsAreLimitedAndHoldUpNoOtherRequest(t *testing.T) {
	const limit = 300 // Their goroutines would take more than a connection's share of the least memory.
	f := newFixture(t, store.Options{}, withLeastMemory, func(f *fixture) { f.config.MaxParkedPulls = limit })
	poll := popping("pollTime", "30000", "maxMsgNums", "1")
	poll.Wait = 30 * time.Second
	codes := make(chan int, limit+1)
	for range limit + 1 {
		go func() {
			response, err := f.RoundTrip(t.Context(), poll)
			if err != nil {
				response = &wire.Command{Header: wire.Header{Code: -1}}
			}
			codes <- response.Code
		}()
	}
	if code := <-codes; code != wire.PollingFull {
		t.Fatalf("the poll beyond the limit got code %d", code)
	}
	f.do(batchRequest(slices.Repeat(batchEntry(0, "m", ""), limit)))
	for range limit {
		if code := <-codes; code != wire.Success {
			t.Fatalf("a poll got code %d", code)
		}
	}
}

func TestALargePopDoesNotWaitWithMemoryThatOthersNeed(t *testing.T) {
	f := newFixture(t, store.Options{}, withLeastMemory)
	large := popping("pollTime", "60000", "exp", strings.Repeat("a", 900<<10), "expType", "TAG")
	f.rejects(large, wire.PollingFull, "--memory")
	f.pop(popping("pollTime", "1", "exp", strings.Repeat("a", 8<<10), "expType", "TAG"), "")
}

func TestPopsOfLargeMessagesWaitForMemory(t *testing.T) {
	const count = 4
	f := newFixture(t, store.Options{}, withLeastMemory)
	body := strings.Repeat("x", 3<<20)
	f.sendMany(count, body)
	sizes := make(chan int, count)
	for range count {
		go func() {
			response, err := f.Do(t.Context(), popping())
			if err != nil {
				t.Error(err)
				response = new(wire.Command)
			}
			sizes <- len(response.Body)
		}()
	}
	for range count {
		if size := <-sizes; size/len(body) != 1 {
			t.Errorf("a pop got %d bytes", size)
		}
	}
}

func TestAPopThatCannotBeSentHidesNothing(t *testing.T) {
	f := newFixture(t, store.Options{})
	body := noise(3 << 20)
	f.sendMany(2, body) // The socket takes only one whole.
	stuck := f.stuckAfter(popping(), popping())
	bothLeased := regexp.MustCompile(`rocketmq_messages_out_total{.*} 2\n`)
	harness.Eventually(t, "both are leased", func() bool { return bothLeased.MatchString(f.get("/metrics")) })
	must(t, stuck.Close())
	response := f.do(popping("pollTime", "9000"))
	if r := record.Record(response.Body); string(r.Body()) != body || r.Reconsumed() != 0 {
		t.Errorf("got %d bytes, after %d attempts", len(r.Body()), r.Reconsumed())
	}
}

func TestBadPopRequestsAreRejected(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "m")
	ack := f.pop(popping(), "m/0").about(wire.AckMessage, 0)
	change := with(ack, "invisibleTime", "-1")
	change.Code = wire.ChangeInvisibleTime
	f.rejects(popping("topic", "absent"), wire.NoTopic, "does not exist")
	f.rejects(popping("queueId", "4"), wire.BadParameter, "queue")
	f.rejects(popping("maxMsgNums", "0"), wire.BadParameter, "maxMsgNums")
	f.rejects(popping("invisibleTime", "9223372036854775807"), wire.BadParameter, "invisible time")
	f.rejects(popping("exp", "a >", "expType", "SQL92"), wire.BadExpression, "not valid")
	f.rejects(with(ack, "extraInfo", "0 1"), wire.BadParameter, "not a message's handle")
	f.rejects(with(ack, "extraInfo", "0 x 1 0 0 b"), wire.BadParameter, "popTime")
	f.rejects(with(ack, "queueId", "-1"), wire.BadParameter, "queue")
	f.rejects(with(ack, "offset", "7"), wire.SystemError, "no offset 7")
	f.rejects(change, wire.BadParameter, "invisible time")
	f.rejects(request(wire.AckBatch, `{"acks":[]}`), wire.BadParameter, "1 to 16384")
	f.rejects(request(wire.AckBatch, `{"acks":[{"c":"g","t":"t","b":"`+strings.Repeat("/", 4000)+`"}]}`), wire.BadParameter, "1 to 16384")
	f.rejects(request(wire.AckBatch, `{"acks":[{"c":"g","t":"t","pt":1,"b":"AQ=="}]}`), wire.SystemError, "handle")
	f.standsAt("g", 0)
}

func assignment(topic string) client.Request {
	return request(wire.QueryAssignment, fmt.Sprintf(`{"topic":%q,"consumerGroup":"g","clientId":"c","strategyName":"AVG","messageModel":"CLUSTERING"}`, topic))
}

func TestAnAssignmentHasTheQueuesOfEveryMaster(t *testing.T) {
	a := newFixture(t, store.Options{})
	b := joined(t, "broker-b", "", a.at.Namesrv)
	awaitShares(t, a.at.Namesrv, "t", a, b)
	const entry = `{"messageQueue":{"brokerName":"broker-%s","queueId":%d,"topic":"t"},"mode":%q}`
	for _, f := range []*fixture{a, b} { // One asks the name server in its process, and the other over the network.
		f.responds(assignment("t"), "{}")
		f.do(subscribing("g", "t", "*"))
		f.responds(assignment("t"), fmt.Sprintf(entry+","+entry, "a", 3, "PULL", "b", 0, "PULL"))
		f.responds(assignment("absent"), "{}")
		f.do(request(wire.SetRequestMode, `{"topic":"t","consumerGroup":"g","mode":"POP","popShareQueueNum":0}`))
		f.responds(assignment("t"), fmt.Sprintf("["+entry+","+entry+"]", "a", -1, "POP", "b", -1, "POP"))
	}
}

func TestAnAssignmentNeedsANameServer(t *testing.T) {
	names, stopNames := startNamesrv(t, harness.ReserveAddress(t))
	f := joined(t, "a", "", names)
	f.do(subscribing("g", "t", "*"))
	awaitShares(t, names, "t", f)
	f.responds(assignment("t"), `"queueId":3`)
	stopNames()
	f.rejects(assignment("t"), wire.SystemError, "no name server answers")
	startNamesrv(t, names.String())
	awaitShares(t, names, "t", f)
	f.responds(assignment("t"), `"queueId":3`)
}

// Java adds this subscription by itself once a broker has told it to pull.
func TestAMemberNeedsNoRightToApachesTopicForPopRetries(t *testing.T) {
	app := newFixture(t, store.Options{}, withACL).as(user(t, "reader"))
	const beat = `{"clientID":"c","consumerDataSet":[{"groupName":"g","subscriptionDataSet":[{"topic":"t","subString":"*"},{"topic":%q,"subString":"*"}]}]}`
	app.do(request(wire.Heartbeat, fmt.Sprintf(beat, "%RETRY%g_t")))
	app.rejects(request(wire.Heartbeat, fmt.Sprintf(beat, "%RETRY%g_other")), wire.NoPermission, "needs")
}
