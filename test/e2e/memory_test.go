package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const leastMemory = 128 << 20

func withMemory(bytes int64) func(*fixture) { return func(f *fixture) { f.config.Memory = bytes } }

// fill makes requests, many at a time, until one is rejected for lack of memory. It returns how many were not.
func (f *fixture) fill(most int, next func(i int) client.Request) (taken int) {
	f.t.Helper()
	const together = 16
	remarks := make(chan string, together)
	for i, rejected := 0, false; !rejected; i += together {
		if i >= most {
			f.t.Fatalf("%d requests were all taken", i)
		}
		for j := range together {
			go func() {
				_, err := f.Do(f.t.Context(), next(i+j))
				remarks <- fmt.Sprint(err)
			}()
		}
		for range together {
			switch remark := <-remarks; {
			case remark == "<nil>":
				taken++
			case !strings.Contains(remark, "--memory"):
				f.t.Errorf("the error does not name the limit: %s", remark)
				fallthrough
			default:
				rejected = true
			}
		}
	}
	return taken
}

func newTopic(name string, queues int) client.Request {
	return request(wire.CreateTopic, "", "topic", name, "readQueueNums", fmt.Sprint(queues), "writeQueueNums", fmt.Sprint(queues))
}

func largeTopic(i int) client.Request { return newTopic(fmt.Sprint("large", i), 1000) }

func subscribing(group, topic, tags string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":"c","consumerDataSet":[{"groupName":%q,"subscriptionDataSet":[{"topic":%q,"subString":%q}]}]}`, group, topic, tags))
}

func TestEveryKindOfStateStaysWithinTheMemory(t *testing.T) {
	long := strings.Repeat("x", 6000)
	half := queue.SendRequest(record.Properties("TRAN_MSG\x01true\x02PGROUP\x01p"), []byte("b"))
	for name, kind := range map[string]struct {
		most int
		next func(i int) client.Request
	}{
		"topics": {4000, func(i int) client.Request {
			return client.Queue{Topic: fmt.Sprint("t", i)}.SendRequest(nil, []byte("b"))
		}},
		"queues":         {50, largeTopic},
		"topic settings": {1500, func(i int) client.Request { return with(newTopic(fmt.Sprint("t", i), 1), "attributes", "+a="+long) }},
		"groups":         {3000, func(i int) client.Request { return commit(fmt.Sprint("g", i), 0) }},
		"group settings": {1500, func(i int) client.Request {
			return request(wire.PutGroup, fmt.Sprintf(`{"groupName":"g%d","attributes":{"a":%q}}`, i, long))
		}},
		"offsets":       {10_000, func(i int) client.Request { return commit(fmt.Sprint("CID_RMQ_SYS_", i), 0) }},
		"subscriptions": {200, func(i int) client.Request { return subscribing(fmt.Sprint("g", i), "t", strings.Repeat(long, 20)) }},
		"producers": {4000, func(i int) client.Request {
			return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"p%d"}]}`, long[:1000], i))
		}},
		"locks": {5000, func(i int) client.Request {
			return request(wire.LockQueues, fmt.Sprintf(`{"consumerGroup":"g%d","clientId":%q,"mqSet":[{"topic":"t"}]}`, i, long[:1000]))
		}},
		"transactions": {20_000, func(int) client.Request { return half }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Options{Flush: "async"}, withMemory(leastMemory))
			before := liveHeap()
			taken := f.fill(kind.most, kind.next)
			grown := liveHeap() - before
			t.Logf("%d requests took %d KiB", taken, grown>>10)
			if grown > leastMemory/8 || taken < kind.most/10 {
				t.Fail()
			}
			f.shows(`uringmq_refusals_total{.*cause="memory".*} [1-9].*`)
		})
	}
}

func TestAStoreBeyondItsMemoryServesItsGroups(t *testing.T) {
	f := newFixture(t, store.Options{}, withMemory(4<<30))
	for i := range 50 {
		f.do(largeTopic(i))
	}
	f.do(request(wire.PutGroup, `{"groupName":"g","retryQueueNums":4}`))
	f.do(request(wire.PutGroup, `{"groupName":"h"}`))
	sent := f.send("", "first")
	f.do(commit("g", 0))
	f.do(commit("unlisted", 0))
	f.do(request(wire.DeleteGroup, "", "groupName", "unlisted"))
	f.config.Memory = leastMemory
	f.restart()

	f.rejects(newTopic("u", 1), wire.NoPermission, "--memory")
	f.rejects(commit("new", 0), wire.NoGroup, "--memory")
	if !f.log.has("more than their share of --memory") {
		t.Error("the log does not say why")
	}
	f.sendWith(client.Queue{Topic: "large49", ID: 999}, "b", "")

	// Groups start on topics until there is no room for their offsets, and are rejected before they get a message.
	pull := func(i int) client.Request {
		return with(client.Queue{Topic: fmt.Sprint("large", i)}.Request(wire.PullMessage), "consumerGroup", "h", "queueOffset", "0", "maxMsgNums", "1",
			"sysFlag", "4", "subscription", "*")
	}
	started := 0
	for ; started < 50; started++ {
		if _, err := f.Pull(t.Context(), pull(started)); err != nil {
			break
		}
	}
	f.rejects(pull(started), wire.SystemError, "--memory")
	f.fill(10_000, func(i int) client.Request { return commit(fmt.Sprint("CID_RMQ_SYS_", i), 0) })
	for i := range started {
		f.do(with(commit("h", 0), "topic", fmt.Sprint("large", i), "queueId", "999"))
	}

	// Whatever others have taken, a group joins, commits in any queue, and keeps its retries and dead letters.
	other := &fixture{t: t, Conn: f.dial(f.at.Broker)}
	other.fill(4000, func(i int) client.Request {
		return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"p%d"}]}`, strings.Repeat("c", 1000), i))
	})
	f.do(subscribing("g", "t", "*"))
	f.do(commit("g", 1))
	f.do(commit("unlisted", 1))
	f.do(with(commit("g", 0), "queueId", "3"))
	f.do(with(commit("g", 0), "topic", "%RETRY%g"))
	f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(sent), "delayLevel", "1"))
	f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(sent), "delayLevel", "-1"))
	f.holds(client.Queue{Topic: "%DLQ%g"}, "first")

	for i := range 50 {
		f.do(request(wire.DeleteTopic, "", "topic", fmt.Sprint("large", i)))
	}
	f.do(newTopic("u", 1))
}

func TestTransactionsHaveRoomWhenMembersHaveTakenAll(t *testing.T) {
	f := newFixture(t, store.Options{}, withMemory(leastMemory))
	f.fill(200, func(i int) client.Request { return subscribing(fmt.Sprint("g", i), "t", strings.Repeat("x", 120_000)) })
	f.sendWith(queue, "b", "TRAN_MSG=true PGROUP=p")
}

func TestADeletionWithTheMemoryFullStillRedirectsMembers(t *testing.T) {
	f := newFixture(t, store.Options{}, withMemory(leastMemory))
	f.send("", "old")
	member := f.on(f.at.Broker)
	member.do(pushing(strings.Repeat("c", 1000), "BROADCASTING", "LAST_OFFSET", "*"))
	f.fill(10_000, func(i int) client.Request { return commit(fmt.Sprint("CID_RMQ_SYS_", i), 0) })
	f.do(deletion)
	f.config.Memory *= 4
	f.restart()
	f.sendMany(2, "new")
	member = f.on(f.at.Broker)
	member.do(pushing(strings.Repeat("c", 1000), "BROADCASTING", "LAST_OFFSET", "*"))
	member.isSentTo(with(pushPull(1, 0), "sysFlag", "0"), 0)
}

func TestRedirectsOfDepartedMembersGoOldestFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{Flush: "async"}, withMemory(leastMemory))
	const queues = 500
	var member *fixture
	// Together they would take more than the share.
	for i := range 30 {
		f.do(newTopic("t", queues))
		for id := range queues {
			f.sendWith(client.Queue{Topic: "t", ID: id}, "old", "")
		}
		// A queue that nobody could have read needs no redirect.
		f.do(client.Queue{Topic: "t", ID: queues - 1}.Request(wire.GetMaxOffset))
		if member != nil {
			member.do(request(wire.UnregisterClient, "", "consumerGroup", "g"))
		}
		member = f.on(f.at.Broker)
		member.do(pushing(fmt.Sprint(strings.Repeat("c", 300), i), "BROADCASTING", "LAST_OFFSET", "*"))
		f.do(deletion)
	}
	f.do(newTopic("t", queues))
	f.sendMany(2, "new")
	member.isSentTo(with(pushPull(1, 0), "sysFlag", "0"), 0)
}

func TestTheDefaultCountsFitOnAMachineOf8GiB(t *testing.T) {
	f := newFixture(t, store.Options{}, withMemory(4<<30))
	stored := func(metric string) int64 {
		value, err := strconv.ParseFloat(regexp.MustCompile(metric + `{.*state="stored".*} (.*)`).FindStringSubmatch(f.get("/metrics"))[1], 64)
		must(t, err)
		return int64(value)
	}
	name := strings.Repeat("n", 40)
	f.do(request(wire.PutGroup, `{"groupName":"reader"}`))
	for _, limit := range []struct {
		count   int
		request client.Request
	}{
		{f.config.MaxTopics, newTopic(name, 4)},
		{f.config.MaxGroups, commit(name, 0)},
		{store.MaxQueues / 1000, largeTopic(0)},
		{offsets.MaxOffsets / 1000, with(commit("reader", 0), "topic", "large0")},
	} {
		before := stored("uringmq_state_memory_bytes")
		f.do(limit.request)
		each := stored("uringmq_state_memory_bytes") - before
		if each <= 0 || each*int64(limit.count) > stored("uringmq_state_memory_limit_bytes")*3/4 {
			t.Errorf("request %d takes %d bytes, and must fit %d times", limit.request.Code, each, limit.count)
		}
	}
}

func TestAskingForMadeUpGroupsTakesNoLastingMemory(t *testing.T) {
	f := newFixture(t, store.Options{}, withMemory(leastMemory))
	f.sendMany(3, "b")
	before := liveHeap()
	for i := range 12_000 {
		f.do(position(fmt.Sprint(strings.Repeat("g", 240), i)))
	}
	if grown := liveHeap() - before; grown > 2<<20 {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
	// A consumer that asks before its first heartbeat is still let in wherever it starts.
	f.do(position("g"))
	f.do(pushingAll)
	if got := f.pull(pushPull(2, 2)); got.Code != wire.Success {
		t.Errorf("got %s", outcome(got))
	}
}
