package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

// bodyMatches checks a request's response against regular expressions.
func (f *fixture) bodyMatches(r client.Request, patterns ...string) {
	f.t.Helper()
	body := f.do(r).Body
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(body) {
			f.t.Errorf("request %d: nothing matches %s in %s", r.Code, pattern, body)
		}
	}
}

func TestAListMakesTopicsOrChangesNothing(t *testing.T) {
	f := newFixture(t, store.Options{})
	list := func(entries ...string) client.Request {
		return request(wire.CreateTopics, `{"topicConfigList":[`+strings.Join(entries, ",")+"]}")
	}
	const good = `{"topicName":"a","readQueueNums":2,"writeQueueNums":2,"perm":6,"attributes":{"+message.type":"FIFO","kept":"1"}}`
	f.rejects(list(), wire.BadParameter, "0 entries")
	f.rejects(list(good, `{"topicName":"b","perm":9}`), wire.BadParameter, `topic "b": perm is 9`)
	f.rejects(list(good, `{"topicName":"b c"}`), wire.BadParameter, `topic "b c"`)
	f.rejects(request(wire.GetTopicConfig, "", "topic", "a"), wire.NoTopic, "a")

	f.do(list(good, `{"topicName":"t","readQueueNums":6,"writeQueueNums":6,"perm":4}`))
	f.do(list(`{"topicName":"a","readQueueNums":3,"writeQueueNums":3,"perm":6,"attributes":{"-kept":""}}`))
	f.restart()
	f.bodyMatches(request(wire.GetTopicConfig, "", "topic", "a"), `"readQueueNums":3`, `"attributes":{"message.type":"FIFO"}`)
	f.bodyMatches(request(wire.GetTopicConfig, "", "topic", "t"), `"writeQueueNums":6,"perm":4`)
}

func TestAListMakesGroupsOrChangesNothing(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.AutoCreateGroups = false })
	const good = `{"groupConfigList":[{"groupName":"a","retryMaxTimes":3},`
	f.rejects(request(wire.PutGroups, good+`{"groupName":"b","retryQueueNums":-1}]}`), wire.BadParameter, `group "b": retryQueueNums`)
	f.rejects(request(wire.GetGroup, "", "group", "a"), wire.NoGroup, "a")
	f.do(request(wire.PutGroups, good+`{"groupName":"b","consumeEnable":false}]}`))
	f.restart()
	f.bodyMatches(request(wire.GetGroup, "", "group", "a"), `"retryMaxTimes":3`)
	f.bodyMatches(request(wire.GetGroup, "", "group", "b"), `"consumeEnable":false`)
}

func TestEveryGroupsProgressIsInOneResponse(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(5, "b")
	f.do(commit("g", 1))
	f.do(commit("h", 3))
	f.bodyMatches(request(wire.GetAllConsumeStats, "", "isOrder", "false"),
		`\[{"g":\[{"offsetTable":{{[^}]*"queueId":0[^}]*}:{"brokerOffset":5,"consumerOffset":1,`, `},{"h":\[`, `"totalDiff":6,`)
	f.bodyMatches(request(wire.GetAllConsumeStats, "", "isOrder", "true"), `\[{"g":\[\]},{"h":\[\]}\]`, `"totalDiff":0,`)
}

func TestAQueuesEntriesPointAtItsMessages(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "first")
	second := f.send("a", "second")
	f.send("", "third")
	entries := with(queue.Request(wire.QueryConsumeQueue), "index", "1", "count", "1")
	size := len(f.await(queue, 3)[1])
	f.bodyMatches(entries, fmt.Sprintf(`"maxQueueIndex":3,"queueData":\[{"physicOffset":%s,"physicSize":%d,"tagsCode":97}\]`, handleOf(second), size))
	f.bodyMatches(with(entries, "index", "-1"), `^{"minQueueIndex":0,"maxQueueIndex":3}$`)
	f.bodyMatches(with(entries, "index", "9223372036854775807", "consumerGroup", "g"), `3,"filterData":"no member of group`)
	f.rejects(with(entries, "count", "1025"), wire.BadParameter, "1 to 1024")
}

func TestCleaningUpSparesWhatIsUnread(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond})
	f.do(commit("g", 0))
	f.sendMany(100, strings.Repeat("x", 2000))
	cleanUp := func() (oldest int64) {
		for _, code := range []int{wire.DeleteExpiredLog, wire.CleanExpiredQueues, wire.CleanUnusedTopics} {
			f.do(request(code, ""))
		}
		return f.offset(queue.Request(wire.GetMinOffset))
	}
	cleanUp()
	harness.Eventually(t, "retention has looked at the log", func() bool { return f.lags()[0].Held > 50 })
	if oldest := cleanUp(); oldest != 0 {
		t.Errorf("the queue starts at %d", oldest)
	}
	f.do(commit("g", 100))
	harness.Eventually(t, "what was read is deleted", func() bool { return cleanUp() > 50 })
}

func TestReplicasSayHowTheyStand(t *testing.T) {
	t.Parallel()
	master, status := newFixture(t, store.Options{}), request(wire.GetReplicaStatus, "")
	master.bodyMatches(status, `^{"master":true,"masterCommitLogMaxOffset":[1-9]\d*,"inSyncSlaveNums":0}$`)
	master.become(node.SyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	master.send("", "both")
	master.bodyMatches(status, `"inSyncSlaveNums":1,"haConnectionInfo":\[{"addr":"127.0.0.1:\d+","inSync":true,"diff":\d+,"slaveAckOffset":[1-9]`)
	slave.redial()
	slave.bodyMatches(status, `"master":false`, `"masterAddr":"`+master.config.ReplicaListen+`","maxOffset":[1-9]`)
}

func TestToolsReadTheColdReadLimitAndTheNameServersSettings(t *testing.T) {
	f := newFixture(t, store.Options{}, func(f *fixture) { f.config.ColdReadRate = 1 << 20 })
	f.bodyMatches(request(wire.GetColdReadLimits, ""), `"coldDataFlowControlEnable":true,"globalColdReadThreshold":1048576,"runtimeTable":{}`)
	f.Conn = f.dial(f.at.Namesrv)
	f.bodyMatches(request(wire.GetNamesrvConfig, ""), fmt.Sprintf("(?m)^listenPort=%d$", f.at.Namesrv.Port()))
}

func TestRuntimeInfoTimesSendsAndPulls(t *testing.T) {
	f := newFixture(t, store.Options{})
	for range 20 {
		f.send("", "b")
	}
	f.rejects(queue.SendRequest(nil, nil), wire.IllegalMessage, "empty")
	f.await(queue, 20)
	var info struct{ Table map[string]string }
	number := func(text string) float64 {
		value, err := strconv.ParseFloat(text, 64)
		must(t, err)
		return value
	}
	harness.Eventually(t, "the pull is counted", func() bool {
		must(t, json.Unmarshal(f.do(request(wire.GetRuntimeInfo, "")).Body, &info))
		return info.Table["putLatency99"] == "" || number(info.Table["getMessageEntireTimeMax"]) > 0
	})
	ranges, sends := strings.Fields(info.Table["putMessageDistributeTime"]), 0.0
	for _, r := range ranges {
		_, count, _ := strings.Cut(r, ":")
		sends += number(count)
	}
	p99, p999, longest := number(info.Table["putLatency99"]), number(info.Table["putLatency999"]), number(info.Table["putMessageEntireTimeMax"])
	if len(ranges) != 13 || sends != 20 || p99 <= 0 || p999 < p99 || longest < p999 {
		t.Errorf("got %v, with the percentiles %v and %v and the longest %v", ranges, p99, p999, longest)
	}
}
