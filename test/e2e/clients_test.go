package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// cppHeartbeat is spelled as Apache's C++ client does it.
func cppHeartbeat(model, version string) client.Request {
	return request(wire.Heartbeat, `{"clientID":"cpp","consumerDataSet":[{"consumeFromWhere":4,"consumeType":1,"groupName":"g","messageModel":`+model+
		`,"subscriptionDataSet":[{"codeSet":[0],"subString":"A","subVersion":`+version+`,"tagsSet":["A"],"topic":"t"}]}]}`+"\n")
}

func TestAHeartbeatMayHaveOrdinalsAndQuotedNumbers(t *testing.T) {
	f := newFixture(t, store.Options{})
	for model, want := range map[string]string{"0": "BROADCASTING", "1": "CLUSTERING", `"CLUSTERING"`: "CLUSTERING"} {
		f.do(cppHeartbeat(model, `"1700000000123"`))
		shown := string(f.do(request(wire.GetConsumerConnections, "", "consumerGroup", "g")).Body)
		for _, part := range []string{`"` + want + `"`, `"CONSUME_PASSIVELY"`, `"CONSUME_FROM_FIRST_OFFSET"`, `"subVersion":1700000000123`, `"subString":"A"`} {
			if !strings.Contains(shown, part) {
				t.Errorf("no %s in %s", part, shown)
			}
		}
	}
	f.do(cppHeartbeat("null", "null"))
	for _, model := range []string{"2", "-1", "0.5", "[]"} {
		f.rejects(cppHeartbeat(model, "1"), wire.BadParameter, "messageModel is")
	}
	f.rejects(cppHeartbeat("1", `"1.5"`), wire.BadParameter, "subVersion is")
}

func TestABatchMayBeMarkedWithADigit(t *testing.T) {
	f := newFixture(t, store.Options{})
	entries := slices.Concat(batchEntry(0, "a", ""), batchEntry(0, "b", ""))
	f.do(request(wire.SendMessage, string(entries), "topic", "t", "queueId", "0", "batch", "1"))
	f.do(request(wire.SendMessage, "c", "topic", "t", "queueId", "0", "batch", "0"))
	if got := bodies(f.pull(queue.PullRequest(0, 32, "", 0)).Records); got != "a b c" {
		t.Errorf("got %q", got)
	}
}

func TestAPullForNoMessagesGetsOne(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "a")
	f.send("", "b")
	if got := bodies(f.pull(with(queue.PullRequest(0, 1, "", 0), "maxMsgNums", "0")).Records); got != "a" {
		t.Errorf("got %q", got)
	}
}

func TestAPullGetsWhatItAsksForUpToTheLimit(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(batchRequest(bytes.Repeat(batchEntry(0, "m", ""), 60)))
	count := func(asked int) int { return len(f.pull(queue.PullRequest(0, asked, "", 0)).Records) }
	if got := count(50); got != 50 {
		t.Errorf("got %d by default", got)
	}
	f.config.MaxPullMessages = 32
	f.restart()
	if count(50) != 32 || count(5) != 5 {
		t.Errorf("got %d and %d with a limit of 32", count(50), count(5))
	}
}

func TestEachMessageGetsItsBatchsProperties(t *testing.T) {
	f := newFixture(t, store.Options{})
	entries := slices.Concat(batchEntry(0, "a", "UNIQ_KEY\x01A\x02KEYS\x01ka"), batchEntry(0, "b", "UNIQ_KEY\x01B\x02traceparent\x01old\x02"), batchEntry(0, "c", ""))
	f.do(with(batchRequest(entries), "i", "UNIQ_KEY\x01BATCH\x02KEYS\x01ka kb\x02REAL_TOPIC\x01x\x02traceparent\x0100-new"))
	var got []string
	for _, r := range f.pull(queue.PullRequest(0, 32, "", 0)).Records {
		p := r.Properties()
		got = append(got, fmt.Sprintf("%s/%s/%s/%s", p.Get("UNIQ_KEY"), p.Get("KEYS"), p.Get("REAL_TOPIC"), p.Get("traceparent")))
	}
	if want := []string{"A/ka//00-new", "B///00-new", "///00-new"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	large := "p\x01" + strings.Repeat("v", 20_000)
	f.rejects(with(batchRequest(bytes.Repeat(batchEntry(0, "m", ""), 200)), "i", large), wire.IllegalMessage, "a copy for each message")
	f.rejects(with(batchRequest(batchEntry(0, "m", "own"+large)), "i", large), wire.IllegalMessage, "the properties have")
}

// Without the region, Java drops a consumer's traces.
func TestABatchIsTraced(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.Trace = true })
	f.do(batchRequest(batchEntry(0, "a", "TAGS\x01a")))
	f.do(batchRequest(batchEntry(0, "no room for it", "p\x01"+strings.Repeat("v", 1<<15-3))))
	if p := f.pull(queue.PullRequest(0, 32, "", 0)).Records[0].Properties(); p.Get("MSG_REGION") == nil || string(p.Get("TAGS")) != "a" {
		t.Errorf("got %q", p)
	}
}

func TestTheBrokersNameAlwaysHasARoute(t *testing.T) {
	for _, name := range []string{"broker-a", "mq.example", "DefaultCluster"} {
		f := newFixture(t, store.Options{}, func(f *fixture) { f.config.BrokerName, f.config.AutoCreateTopics = name, false })
		check := func(when string) {
			shares, err := f.dial(f.at.Namesrv).Route(t.Context(), name)
			if err != nil || len(shares) != 1 {
				t.Fatalf("%s, %s: got %v, %v", name, when, shares, err)
			}
		}
		check("at the start")
		if name != "broker-a" {
			continue
		}
		own := client.Queue{Topic: name}
		f.do(own.SendRequest(nil, []byte("probe")))
		if got := bodies(f.pull(own.PullRequest(0, 32, "", 0)).Records); got != "probe" {
			t.Errorf("got %q", got)
		}
		must(t, f.CreateTopic(t.Context(), name, 4))
		f.do(request(wire.DeleteTopic, "", "topic", name))
		check("after the topic's deletion")
	}
}

func TestNamesThatToolsPrintHaveNoControlCharacters(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{})
	for _, body := range []string{
		`{"clientID":"a\u001b[2J","producerDataSet":[{"groupName":"p"}]}`,
		`{"clientID":"a","producerDataSet":[{"groupName":"p\u009b"}]}`,
	} {
		f.rejects(request(wire.Heartbeat, body), wire.BadParameter, "control characters")
	}
	f.do(request(wire.Heartbeat, `{"clientID":"主机@1","producerDataSet":[{"groupName":"订单"}]}`))
}
