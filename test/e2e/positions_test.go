package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/test/harness"
)

// pushing is the heartbeat of a push consumer of group g, as stock clients fill it in.
func pushing(clientID, model, fromWhere, tags string) client.Request {
	return request(wire.Heartbeat, fmt.Sprintf(`{"clientID":%q,"consumerDataSet":[{"groupName":"g","consumeType":"CONSUME_PASSIVELY","messageModel":%q,`+
		`"consumeFromWhere":"CONSUME_FROM_%s","subscriptionDataSet":[{"topic":"t","subString":%q,"expressionType":"TAG"}]}]}`, clientID, model, fromWhere, tags))
}

var pushingAll = pushing("c", "CLUSTERING", "LAST_OFFSET", "*")

func (f *fixture) sendMany(count int, body string) {
	for range count {
		f.send("", body)
	}
}

func (f *fixture) isSentTo(pull client.Request, want int64) {
	f.t.Helper()
	if got := f.pull(pull); got.Code != wire.OffsetMoved || got.Next != want {
		f.t.Errorf("got %q, and want to be sent to %d", outcome(got), want)
	}
}

func (f *fixture) lags() (rows []admin.TopicLag) {
	cluster, err := admin.Open(f.t.Context(), f.id, f.at.Namesrv.String(), func(text string) { f.t.Error(text) })
	must(f.t, err)
	defer cluster.Close()
	must(f.t, cluster.TopicLags(f.t.Context(), "", func(row admin.TopicLag) error {
		rows = append(rows, row)
		return nil
	}))
	return rows
}

var deletion = request(wire.DeleteTopic, "", "topic", "t")

func TestAConsumerOfADeletedTopicStartsItsSuccessorAtZero(t *testing.T) {
	for _, count := range []int{4, 20, 25} {
		f := newFixture(t, store.Options{})
		pull := func(from int64) client.Request {
			return with(queue.PullRequest(from, 99, "*", 0), "consumerGroup", "g")
		}
		f.sendMany(20, "old")
		f.pull(pull(0))
		f.do(deletion)
		f.sendMany(count, "new")
		f.do(request(wire.PutGroup, `{"groupName":"g"}`))
		if rows := f.lags(); len(rows) != 1 || rows[0].Lag != int64(count) {
			t.Errorf("lag shows %+v", rows)
		}
		f.restart()
		_, _ = f.Do(t.Context(), commit("g", 20)) // refused, or ignored
		f.isSentTo(pull(20), 0)
		f.standsAt("g", 0)
		if got := f.pull(pull(0)); len(got.Records) != count {
			t.Errorf("got %q", outcome(got))
		}
		f.do(commit("g", 2))
		f.restart()
		f.standsAt("g", 2)
	}
}

func TestEachMemberOfABroadcastGroupStartsASuccessorAtZero(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("", "old")
	members := []*fixture{f.on(f.at.Broker), f.on(f.at.Broker)}
	for i, m := range members {
		m.do(pushing(fmt.Sprint(i), "BROADCASTING", "LAST_OFFSET", "*"))
	}
	f.do(deletion)
	f.sendMany(2, "new")
	for _, m := range members {
		m.isSentTo(with(pushPull(1, 0), "sysFlag", "0"), 0)
		m.pulls(with(pushPull(0, 0), "sysFlag", "0"), "0 next 2 of 2: new new")
	}
	f.refuses(with(position("g"), "setZeroIfNotFound", "false"), wire.NotFound, "no offset")
}

// restored is a node whose backup ended at 3, with 2 committed, while the group's consumer went on to 8.
func restored(t *testing.T, newMessages int) *fixture {
	f := newFixture(t, store.Options{})
	f.sendMany(3, "kept")
	f.do(commit("g", 2))
	f.restart()
	backup := t.TempDir()
	_, err := store.Backup(t.Context(), f.config.Dir, backup, store.BackupOptions{})
	must(t, err)
	f.sendMany(5, "lost")
	f.config.Dir = backup
	f.restart()
	f.sendMany(newMessages, "new")
	return f
}

func TestARunningConsumerSkipsNothingOfARestoredStore(t *testing.T) {
	for _, count := range []int{2, 9} {
		f := restored(t, count)
		f.do(pushingAll)
		f.isSentTo(pushPull(8, 8), 2)
		_, _ = f.Do(t.Context(), commit("g", 8)) // refused, or ignored
		f.standsAt("g", 2)
		f.pulls(pushPull(2, 2), fmt.Sprintf("0 next %d of %[1]d: kept%s", 3+count, strings.Repeat(" new", count)))
	}
}

func TestACommitFromAnotherHistoryMovesNoOtherMember(t *testing.T) {
	f := restored(t, 9)
	f.on(f.at.Broker).do(commit("g", 8))
	f.do(pushingAll)
	f.standsAt("g", 3)

	stale := f.on(f.at.Broker)
	stale.do(pushing("stale", "CLUSTERING", "LAST_OFFSET", "*"))
	stale.isSentTo(pushPull(8, 8), 3)
}

func TestAConsumerOfAnEmptiedStoreCommitsNothingBeforeItsHeartbeat(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(9, "new")
	f.refuses(pushPull(8, 8), wire.NoSubscription, "heartbeat")
	f.do(commit("g", 8))
	f.standsAt("g", 0)
}

func TestAToolMayStartANewGroupAnywhere(t *testing.T) {
	f := restored(t, 9)
	f.do(request(wire.DeleteGroup, "", "groupName", "g", "cleanOffset", "true"))
	f.do(commit("g", 8))
	f.do(pushingAll)
	f.standsAt("g", 8)
	f.pulls(pushPull(8, 8), "0 next 12 of 12: new new new new")
}

func TestARestartSendsNoConsumerBack(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(3, "old")
	f.do(commit("g", 1))
	f.restart()
	f.sendMany(2, "new")
	f.do(pushingAll)
	f.pulls(pushPull(3, 1), "0 next 5 of 5: new new")
	f.send("", "newer")
	again := f.on(f.at.Broker)
	again.do(pushingAll)
	again.pulls(pushPull(5, 5), "0 next 6 of 6: newer")
}

func TestAConsumerOfASlavesDroppedTailIsSentBack(t *testing.T) {
	t.Parallel()
	master := newFixture(t, store.Options{})
	master.send("", "shared")
	master.become(node.AsyncMaster, nil)
	slave := newSlave(master, store.Options{})
	master.awaitSlave()
	master.Close()
	must(t, master.stop())
	slave.redial()
	slave.do(commit("g", 3))
	slave.Close()
	must(t, slave.stop())

	master.start()
	master.sendMany(4, "new")
	slave.start()
	harness.Eventually(t, "the master has the slave's offset", func() bool {
		offset, err := master.Offset(t.Context(), with(position("g"), "setZeroIfNotFound", "false"))
		return err == nil && offset == 1
	})
	master.isSentTo(with(queue.PullRequest(3, 1, "*", 0), "consumerGroup", "g"), 1)
}

func TestAPullIsFilteredByItsOwnMember(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.send("A", "a")
	f.send("B", "b")
	a, b := f.on(f.at.Broker), f.on(f.at.Broker)
	a.do(pushing("a", "CLUSTERING", "LAST_OFFSET", "A || C"))
	b.do(pushing("b", "CLUSTERING", "LAST_OFFSET", "C||A"))
	if f.log.has("subscribe differently") {
		t.Error("two spellings of one filter count as a conflict")
	}
	b.do(pushing("b", "CLUSTERING", "LAST_OFFSET", "B"))
	a.pulls(pushPull(0, 0), "0 next 2 of 2: a")
	b.pulls(pushPull(0, 0), "0 next 2 of 2: b")
	f.refuses(pushPull(0, 0), wire.NoSubscription, "on this connection")

	f.shows(`uringmq_subscription_conflict{.*consumer_group="g",.*topic="t"} 1`)
	if rows := f.lags(); len(rows) != 1 || !rows[0].Conflict || !f.log.has("subscribe differently") {
		t.Errorf("lag shows %+v", rows)
	}
	b.do(request(wire.UnregisterClient, "", "consumerGroup", "g"))
	if rows := f.lags(); rows[0].Conflict {
		t.Errorf("with one member, lag shows %+v", rows)
	}
}

func TestAParkedPullEndsWhenItsMemberSubscribesAnew(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(pushing("c", "CLUSTERING", "LAST_OFFSET", "A"))
	result := make(chan string)
	go func() {
		pulled, _ := f.Pull(t.Context(), pushPull(0, 0))
		result <- outcome(pulled)
	}()
	f.shows(`uringmq_parked_pulls{.*} 1`)
	f.do(pushing("c", "CLUSTERING", "LAST_OFFSET", "A || B"))
	f.send("B", "b")
	f.send("A", "a")
	if got := <-result; !strings.HasPrefix(got, "20 next 0 ") {
		t.Errorf("the parked pull got %q", got)
	}
}

func TestANewGroupThatStartsAtATimeDecidesForItself(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.sendMany(2, "old")
	f.do(pushing("c", "CLUSTERING", "TIMESTAMP", "*"))
	f.refuses(position("g"), wire.NotFound, "no offset")
	if got := f.offset(with(position("g"), "topic", "%RETRY%g")); got != 0 {
		t.Errorf("its retries start at %d", got)
	}
	// Where it began counts before its first commit, and a new queue is not new to it.
	f.pull(with(pushPull(2, 0), "sysFlag", "0"))
	must(t, f.CreateTopic(t.Context(), "t", 5))
	f.restart()
	f.standsAt("g", 2)
	f.answers(with(position("g"), "queueId", "4", "setZeroIfNotFound", "false"))
}

func TestLocksAndResetsOutlastARestart(t *testing.T) {
	f := newFixture(t, store.Options{})
	lock := func(code int, clientID string) client.Request {
		return request(code, fmt.Sprintf(`{"consumerGroup":"g","clientId":%q,"mqSet":[%s]}`, clientID, queue0))
	}
	f.sendMany(3, "m")
	f.do(commit("g", 3))
	f.answers(lock(wire.LockQueues, "a"), queue0)
	f.do(rewind)
	// A copy of the running store is what a kill would leave.
	killed := t.TempDir()
	must(t, os.CopyFS(killed, os.DirFS(f.config.Dir)))
	f.config.Dir = killed
	f.restart()
	f.answers(lock(wire.LockQueues, "b"), "[]")
	f.answers(lock(wire.LockQueues, "a"), queue0)
	f.do(commit("g", 3))
	f.do(pushingAll)
	f.isSentTo(pushPull(3, 3), 0)
	f.pulls(pushPull(0, 0), "0 next 3 of 3: m m m")
	f.do(commit("g", 1))
	f.do(lock(wire.UnlockQueues, "a"))

	f.restart()
	f.answers(lock(wire.LockQueues, "b"), queue0)
	f.do(pushingAll)
	f.pulls(pushPull(1, 1), "0 next 3 of 3: m m")
}

func TestALockIsNotGrantedWhileTheDiskStalls(t *testing.T) {
	f, device := simulated(t)
	defer stall(device)()
	lock := request(wire.LockQueues, `{"consumerGroup":"g","clientId":"a","mqSet":[`+queue0+`]}`)
	var asking sync.WaitGroup
	for range 2 {
		asking.Go(func() { f.refuses(lock, wire.Unavailable, "not acknowledged") })
	}
	asking.Wait()
}
