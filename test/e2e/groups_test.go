package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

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
		response := await(pull)
		records, err := record.ParseAll(response.Body)
		must(f.t, err)
		return fmt.Sprintf("%d next %s: %s", response.Code, response.Field("nextBeginOffset"), bodies(records))
	}
}

const queue0 = `{"brokerName":"broker-a","queueId":0,"topic":"t"}`

var rewind = request(wire.ResetOffset, "", "topic", "t", "group", "g", "timestamp", "0", "isForce", "true")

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

func TestQueueLocks(t *testing.T) {
	f := newFixture(t, store.Options{})
	locks := func(code int, clientID string) client.Request {
		return request(code, fmt.Sprintf(`{"consumerGroup":"g","clientId":%q,"mqSet":[{"topic":"t","queueId":4},%s,{"topic":"u"}]}`, clientID, queue0))
	}
	const granted, denied = `{"lockOKMQSet":[` + queue0 + `]}`, `{"lockOKMQSet":[]}`
	f.responds(locks(wire.LockQueues, "a"), granted)
	f.responds(locks(wire.LockQueues, "b"), denied)
	f.do(locks(wire.UnlockQueues, "a"))
	f.responds(locks(wire.LockQueues, "b"), granted)
}

func TestGroupSettingsAreReadBack(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(clustering)
	f.responds(request(wire.GetAllGroups, ""), `"subscriptionGroupTable":{"g":{"groupName":"g","consumeEnable":true`)
	f.do(request(wire.PutGroup, `{"groupName":"g","consumeEnable":false,"retryQueueNums":3,"retryMaxTimes":2}`))
	f.rejects(pushPull(0, 0), wire.NoPermission, "consumeEnable")
	f.responds(request(wire.GetGroup, "", "group", "g"), `"consumeEnable":false`, `"retryMaxTimes":2`, `"consumeTimeoutMinute":15`)
	f.on(f.at.Namesrv).responds(request(wire.GetRoute, "", "topic", "%RETRY%g"), `"readQueueNums":3`)

	f.send("", "m")
	f.do(commit("g", 1))
	f.do(request(wire.DeleteGroup, "", "groupName", "g"))
	f.standsAt("g", 1)
	f.do(request(wire.DeleteGroup, "", "groupName", "g", "cleanOffset", "true"))
	f.responds(request(wire.GetAllGroups, ""), `"subscriptionGroupTable":{}`)
	f.rejects(with(position("g"), "setZeroIfNotFound", "false"), wire.NotFound, "no offset")
}

func TestAResetMovesALiveConsumer(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(3, "m")
	f.do(clustering)
	parked := f.park(clustering, pushPull(3, 3))
	f.shows(`uringmq_parked_pulls{.*} 1`)
	f.responds(rewind, `{"offsetTable":{`+queue0+`:0,`)
	if got := parked(); got != "20 next 3: " {
		t.Errorf("the parked pull got %q", got)
	}
	f.pulls(pushPull(3, 3), "21 next 0 of 3: ")
	f.responds(with(rewind, "timestamp", "-1", "isForce", "false"), queue0+":0,")
	f.responds(with(rewind, "timestamp", "-1"), queue0+":3,")

	oneQueue := with(rewind, "queueId", "0", "isForce", "false")
	f.rejects(with(oneQueue, "offset", "4"), wire.SystemError, "between 0 and 3")
	f.responds(with(oneQueue, "offset", "1"), `{"offsetTable":{`+queue0+`:1}}`)
	f.responds(with(oneQueue, "offset", "2"), `{"offsetTable":{`+queue0+`:2}}`)
	f.responds(request(wire.GetConsumeStats, "", "consumerGroup", "g"), `"consumerOffset":2,"pullOffset":2`)
}

func TestAConflictOfSubscriptionsIsShown(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(pushing("a", "CLUSTERING", "LAST_OFFSET", "A"))
	f.on(f.at.Broker).do(pushing("b", "CLUSTERING", "LAST_OFFSET", "B"))
	f.do(commit("g", 0))
	f.shows(`uringmq_subscription_conflict{.*consumer_group="g",.*topic="t"} 1`)
	if rows := f.lags(); len(rows) != 1 || !rows[0].Conflict {
		t.Errorf("lag shows %+v", rows)
	}
}

func TestSQLFilters(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(request(wire.CheckClientConfig, `{"subscriptionData":{"expressionType":"SQL92","subString":"n < 0"}}`))
	f.sendWith(queue, "1", "n=1")
	f.sendWith(queue, "-1", "n=-1")
	f.pulls(with(queue.PullRequest(0, 32, "n > 0", 0), "expressionType", "SQL92"), "0 next 2 of 2: 1")
	// Apache's Go client, told to repeat its expression in each pull, calls it TAG.
	mislabelled := with(queue.PullRequest(0, 32, "n < 0", 0), "consumerGroup", "g")
	f.rejects(mislabelled, wire.NoSubscription, "tags or SQL92")
	f.do(joining("d", "CLUSTERING", "SQL92", "n < 0"))
	f.pulls(mislabelled, "0 next 2 of 2: -1")
}
