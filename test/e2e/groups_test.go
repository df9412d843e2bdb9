package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// joining is the heartbeat of a client that produces in group p, and consumes topic t in group g.
func joining(clientID, model, kind, expression string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":"g",`+
		`"messageModel":%q,"subscriptionDataSet":[{"topic":"t","subString":%q,"expressionType":%q}]}]}`, clientID, model, expression, kind))
}

var clustering = joining("c", "CLUSTERING", "TAG", "*")

// pushPull is a pull of group g's push consumer, which has consumed up to committed.
func pushPull(from, committed int64) client.Request {
	return with(queue.PullRequest(from, 32, "", time.Minute), "consumerGroup", "g", "sysFlag", "3", "commitOffset", strconv.FormatInt(committed, 10))
}

// park has a new member of group g make a pull. It returns once the broker has
// taken the pull, with a function that waits for its code, next offset and bodies.
func (f *fixture) park(beat, pull client.Request) (result func() string) {
	socket, last := f.socket(), request(wire.GetSystemTopics, "")
	pull.Opaque, last.Opaque = 1, 2
	_, err := socket.Write(last.Encode(pull.Encode(beat.Encode(nil))))
	must(f.t, err)
	reader := wire.NewReader(socket)
	await := func(request client.Request) (frame wire.Command) {
		for !frame.IsResponse() || frame.Opaque != request.Opaque {
			must(f.t, reader.Read(&frame))
		}
		return frame
	}
	await(last)
	return func() string {
		answer := await(pull)
		records, err := record.ParseAll(answer.Body)
		must(f.t, err)
		return fmt.Sprintf("%d next %s: %s", answer.Code, answer.Field("nextBeginOffset"), bodies(records))
	}
}

func (f *fixture) pulls(request client.Request, want string) {
	f.t.Helper()
	if got := outcome(f.pull(request)); got != want {
		f.t.Errorf("got %q, want %q", got, want)
	}
}

func (f *fixture) standsAt(group string, want int64) {
	f.t.Helper()
	if got := f.offset(position(group)); got != want {
		f.t.Errorf("group %s is at %d, want %d", group, got, want)
	}
}

const queue0 = `{"brokerName":"broker-a","queueId":0,"topic":"t"}`

func TestQueueLocks(t *testing.T) {
	f := newFixture(t, store.Options{})
	locks := func(code int, group, clientID string) client.Request {
		return request(code, fmt.Sprintf(`{"consumerGroup":%q,"clientId":%q,"mqSet":[%s,{"topic":"t","queueId":4},{"topic":"u"}]}`, group, clientID, queue0))
	}
	const granted, denied = `{"lockOKMQSet":[` + queue0 + `]}`, `{"lockOKMQSet":[]}`
	first := f.on(f.at.Broker)
	first.answers(locks(wire.LockQueues, "g", "a"), granted)
	first.Close()
	f.do(locks(wire.UnlockQueues, "g", "b"))
	f.answers(locks(wire.LockQueues, "g", "b"), denied)
	f.answers(locks(wire.LockQueues, "other", "b"), granted)
	f.answers(locks(wire.LockQueues, "g", "a"), granted)
	f.do(locks(wire.UnlockQueues, "g", "a"))
	f.answers(locks(wire.LockQueues, "g", "b"), granted)
}

func TestGroupSettingsAreKeptAndHonoured(t *testing.T) {
	f := newFixture(t, store.Options{})
	put := func(settings string) { f.do(request(wire.PutGroup, `{"groupName":"g",`+settings+`}`)) }
	get := request(wire.GetGroup, "", "group", "g")
	f.do(clustering)
	f.answers(request(wire.GetAllGroups, ""), `"subscriptionGroupTable":{"g":{"groupName":"g","consumeEnable":true`)

	parked := f.park(clustering, pushPull(0, 0))
	put(`"consumeEnable":false,"retryQueueNums":3,"retryMaxTimes":2`)
	if got := parked(); got != "20 next 0: " {
		t.Errorf("the parked pull got %q", got)
	}
	f.refuses(pushPull(0, 0), wire.NoPermission, "consumeEnable")
	f.do(commit("g", 0))

	f.restart()
	f.answers(get, `"consumeEnable":false`, `"retryMaxTimes":2`, `"consumeTimeoutMinute":15`)
	f.on(f.at.Namesrv).answers(request(wire.GetRoute, "", "topic", "%RETRY%g"), `"readQueueNums":3`)
	put(`"consumeBroadcastEnable":false,"notifyConsumerIdsChangedEnable":false`)
	f.send("", "m")
	f.do(clustering)
	f.pulls(pushPull(0, 1), "0 next 1 of 1: m")
	f.do(joining("c", "BROADCASTING", "TAG", "*"))
	f.refuses(pushPull(0, 0), wire.NoPermission, "consumeBroadcastEnable")
	if len(f.Notices) > 0 {
		t.Error("a group that wants no notices got one")
	}

	f.do(request(wire.DeleteGroup, "", "groupName", "g"))
	f.standsAt("g", 1)
	f.do(request(wire.DeleteGroup, "", "groupName", "g", "cleanOffset", "true"))
	f.restart()
	f.answers(request(wire.GetAllGroups, ""), `"subscriptionGroupTable":{}`)
	f.refuses(with(position("g"), "setZeroIfNotFound", "false"), wire.NotFound, "no offset")
}

func TestAParkedPullHeedsOnlyChangesToItsOwnGroup(t *testing.T) {
	forbid := func(group string) client.Request {
		return request(wire.PutGroup, `{"groupName":"`+group+`","consumeEnable":false}`)
	}
	for name, c := range map[string]struct {
		change client.Request
		want   string
	}{
		"another's settings": {forbid("other"), "0 next 2: new"},
		"another's reset":    {with(rewind, "group", "other"), "0 next 2: new"},
		"its settings":       {forbid("g"), "20 next 1: "},
		"its reset":          {rewind, "20 next 1: "},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, store.Options{})
			f.send("", "old")
			f.do(commit("g", 1))
			f.do(commit("other", 1))
			// It has not joined the group, so only the message wakes it.
			parked := f.park(request(wire.Heartbeat, `{"clientID":"c"}`), with(queue.PullRequest(1, 32, "*", time.Minute), "consumerGroup", "g"))
			f.shows(`uringmq_parked_pulls{.*} 1`)
			f.do(c.change)
			f.send("", "new")
			if got := parked(); got != c.want {
				t.Errorf("the parked pull got %q, want %q", got, c.want)
			}
		})
	}
}

var rewind = request(wire.ResetOffset, "", "topic", "t", "group", "g", "timestamp", "0", "isForce", "true")

func TestAResetOutlastsALiveConsumersCommits(t *testing.T) {
	f := newFixture(t, store.Options{})
	for _, body := range []string{"a", "b", "c"} {
		f.send("", body)
	}
	f.do(clustering)
	parked := f.park(clustering, pushPull(3, 3))
	f.answers(rewind, `{"offsetTable":{`+queue0+`:0,`)
	if got := parked(); got != "20 next 3: " {
		t.Errorf("the parked pull got %q", got)
	}
	f.do(commit("g", 3))
	f.pulls(pushPull(3, 3), "21 next 0 of 3: ")
	f.do(commit("g", 3))
	f.standsAt("g", 0)
	f.pulls(pushPull(0, 0), "0 next 3 of 3: a b c")
	f.do(commit("g", 1))
	f.standsAt("g", 1)

	// Skipping must also drop what the consumer has pulled and not consumed.
	f.answers(with(rewind, "timestamp", "-1", "isForce", "false"), queue0+":1,")
	f.answers(with(rewind, "timestamp", "-1"), queue0+":3,")
	f.pulls(pushPull(3, 1), "21 next 3 of 3: ")
	f.standsAt("g", 3)
}

func TestAResetOfAnOfflineGroup(t *testing.T) {
	f := newFixture(t, store.Options{})
	for _, body := range []string{"a", "b", "c"} {
		f.send("", body)
	}
	f.do(commit("g", 3))
	oneQueue := with(rewind, "queueId", "0", "isForce", "false")
	f.refuses(with(oneQueue, "offset", "4"), wire.SystemError, "between 0 and 3")
	f.answers(with(oneQueue, "offset", "2"), `{"offsetTable":{`+queue0+`:2}}`)
	f.do(clustering)
	f.pulls(pushPull(2, 2), "0 next 3 of 3: c")
	f.do(with(oneQueue, "offset", "1"))
	f.answers(request(wire.GetConsumeStats, "", "consumerGroup", "g"), `"consumerOffset":1,"pullOffset":1`)
	f.restart()
	f.standsAt("g", 1)
}

func TestAResetReachesEachMemberOfABroadcastGroup(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "a")
	members := []*fixture{f.on(f.at.Broker), f.on(f.at.Broker)}
	for i, m := range members {
		m.do(joining(strconv.Itoa(i), "BROADCASTING", "TAG", "*"))
	}
	f.do(with(rewind, "timestamp", "-1"))
	for _, m := range members {
		if told := <-m.Notices; told.Code != wire.ResetClientOffset || !strings.Contains(string(told.Body), queue0+":1,") {
			t.Errorf("a member got %d with %s", told.Code, told.Body)
		}
	}
}

func TestWhereANewGroupStartsDoesNotDependOnARestart(t *testing.T) {
	f := newFixture(t, store.Options{Flush: flush.Memory, FlushInterval: time.Hour, SegmentSize: 64 << 10, RetentionSize: 256 << 10})
	f.send("", "young")
	for range 2 {
		f.standsAt("new", 0)
		f.restart()
	}
	for range 100 {
		f.send("", strings.Repeat("x", 10_000))
	}
	for range 2 {
		f.refuses(position("new"), wire.NotFound, "no offset")
		if got := f.offset(with(position("new"), "queueId", "1")); got != 0 {
			t.Errorf("in an empty queue a new group starts at %d", got)
		}
		f.restart()
	}
}

func TestSQLFilters(t *testing.T) {
	f := newFixture(t, store.Options{})
	var batch []byte
	for i := range 3000 {
		batch = append(batch, batchEntry(0, strconv.Itoa(i), "n\x01"+strconv.Itoa(i))...)
	}
	f.do(batchRequest(batch))
	sql := func(from int64, count int, expression string) client.Request {
		return with(queue.PullRequest(from, count, expression, 0), "expressionType", "SQL92")
	}
	f.pulls(sql(0, 2, "n >= 500"), "0 next 502 of 3000: 500 501")
	f.pulls(sql(0, 32, "n = 2999"), "20 next 2016 of 3000: ")
	f.pulls(sql(2016, 32, "n = 2999"), "0 next 3000 of 3000: 2999")

	f.do(request(wire.CheckClientConfig, `{"subscriptionData":{"expressionType":"SQL92","subString":"n < 0"}}`))
	parked := f.park(joining("c", "CLUSTERING", "SQL92", "n < 0"), pushPull(3000, 0))
	f.do(batchRequest(append(batchEntry(0, "1", "n\x011"), batchEntry(0, "-1", "n\x01-1")...)))
	if got := parked(); got != "0 next 3002: -1" {
		t.Errorf("the parked pull got %q", got)
	}
	// Apache's Go client, told to repeat its expression in each pull, calls it TAG.
	mislabelled := with(queue.PullRequest(3000, 32, "n < 0", 0), "consumerGroup", "g")
	f.refuses(mislabelled, wire.NoSubscription, "tags or SQL92")
	f.do(joining("d", "CLUSTERING", "SQL92", "n < 0"))
	f.pulls(mislabelled, "0 next 3002 of 3002: -1")
}
