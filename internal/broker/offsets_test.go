package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
)

// toStart and toEnd move group g in every queue of t.
var (
	toStart = broker.ResetRequest{Group: "g", Topic: "t", QueueID: -1, Offset: -1}
	toEnd   = broker.ResetRequest{Group: "g", Topic: "t", QueueID: -1, Offset: -1, Time: -1}
)

func toOffset(offset int64) broker.ResetRequest {
	return broker.ResetRequest{Group: "g", Topic: "t", Offset: offset}
}

func (c *client) tryReset(r broker.ResetRequest) ([]broker.QueueOffset, error) {
	return c.f.broker.Groups.Reset(c.begin(), c.user, &r)
}

// reset checks where the group then stands in queue 0.
func (c *client) reset(r broker.ResetRequest, want int64) {
	c.f.t.Helper()
	if got, err := c.tryReset(r); err != nil || got[0] != (broker.QueueOffset{Offset: want}) {
		c.f.t.Errorf("the reset gave %v (%v), want %d in queue 0", got, err, want)
	}
}

func TestOffsetsSurviveARestart(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendMany(5, "b")
		f.hasNoOffset("new")
		f.commit("back", 4)
		f.commit("back", 1)
		f.rejects(f.tryCommit(in("beyond", queue), 99), errs.Invalid, "ends at 5")
		committing := pull("pulled", queue, 5)
		committing.Commits, committing.Consumed = true, 3
		f.fetch(committing)
		f.restart()
		f.sendEach("b")
		f.restart()
		for group, want := range map[string]int64{"new": 0, "back": 1, "pulled": 3, "beyond": 0} {
			f.standsAt(group, want)
		}
	})
}

func TestAnOffsetThatCameWithAFetchIsSavedWithinASecond(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("a b c")
		f.join("c", clustering).fetch(pushPull(0, 0))
		f.fetch(pushPull(2, 2))
		time.Sleep(time.Second + time.Millisecond)
		f.crash()
		f.standsAt("g", 2)
	})
}

func TestWhereANewGroupStartsDoesNotDependOnARestart(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("young")
		for range 2 {
			f.standsAt("new", 0)
			f.restart()
		}
		f.sendMany(100, strings.Repeat("x", 10_000))
		f.eventually("the first message has expired", func() bool { return f.store.LogStart() > 0 })
		for range 2 {
			f.rejects(errorOf(f.startOffset(in("new", queue))), errs.OffsetNotFound, "no offset")
			f.startsAt(in("new", queueAt(1)), 0)
			f.restart()
		}
	}, smallLog(256<<10, 0), func(f *fixture) { f.options.Flush, f.options.FlushInterval = flush.Memory, time.Hour })
}

func TestANewGroupThatStartsAtATimeDecidesForItself(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendMany(2, "old")
		declared := clustering
		declared.FromWhere = "CONSUME_FROM_TIMESTAMP"
		f.join("c", declared)
		f.rejects(errorOf(f.startOffset(in("g", queue))), errs.OffsetNotFound, "no offset")
		f.startsAt(in("g", retryQueue), 0)
		// Where it began counts before its first commit, and a new queue is not new to it.
		f.fetch(memberPull(2))
		f.putTopic("t", 5)
		f.restart()
		f.standsAt("g", 2)
		must(t, errorOf(f.broker.Groups.Committed(f.user, in("g", queueAt(4)))))
	})
}

func TestAResetOutlastsALiveConsumersCommits(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("a b c")
		f.join("c", clustering).standsAt("g", 0)
		parked := f.connect().join("c", clustering).park(pushPull(3, 3))
		f.reset(toStart, 0)
		f.expect(<-parked, "again, next 3 of 3")
		f.commit("g", 3)
		f.fetches(pushPull(3, 3), "redirected, next 0 of 3")
		f.commit("g", 3)
		f.standsAt("g", 0)
		f.fetches(pushPull(0, 0), "found, next 3 of 3 a b c")
		f.commit("g", 1)
		f.standsAt("g", 1)

		onlyBack := toEnd
		onlyBack.OnlyBack = true
		f.reset(onlyBack, 1)
		// Skipping must also drop what the consumer has fetched and not consumed.
		f.reset(toEnd, 3)
		f.fetches(pushPull(3, 1), "redirected, next 3 of 3")
		f.standsAt("g", 3)
	})
}

func TestAResetOfAnOfflineGroup(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b c")
		f.commit("g", 3)
		f.rejects(errorOf(f.tryReset(toOffset(4))), errs.OutOfRange, "between 0 and 3")
		f.reset(toOffset(2), 2)
		f.join("c", clustering).fetches(pushPull(2, 2), "found, next 3 of 3 c")
		f.reset(toOffset(1), 1)
		progress, _, err := f.broker.Groups.Progress(t.Context(), f.user, "g", nil, readBuffers)
		must(t, err)
		if q := progress[0].Queues[0]; q.Committed != 1 || q.Pulled != 1 {
			t.Errorf("got %+v", q)
		}
		f.restart()
		f.standsAt("g", 1)
	})
}

func TestAResetOutlastsACrash(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendMany(3, "m")
		f.commit("g", 3)
		f.reset(toStart, 0)
		f.crash()
		f.commit("g", 3)
		f.join("c", clustering).isSentTo(pushPull(3, 3), 0)
		f.fetches(pushPull(0, 0), "found, next 3 of 3 m m m")
		f.commit("g", 1)
		f.restart()
		f.join("c", clustering).fetches(pushPull(1, 1), "found, next 3 of 3 m m")
	})
}

func TestAResetReachesEachMemberOfABroadcastGroup(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a")
		members := []*client{f.connect().join("0", broadcasting), f.connect().join("1", broadcasting)}
		f.reset(toEnd, 1)
		for _, m := range members {
			if len(m.resets) != 1 || m.resets[0][0].Offset != 1 {
				t.Errorf("a member got %v", m.resets)
			}
		}
	})
}

func TestAConsumerOfADeletedTopicStartsItsSuccessorAtZero(t *testing.T) {
	for _, count := range []int{4, 20, 25} {
		simulate(t, func(t *testing.T, f *fixture) {
			f.sendMany(20, "old")
			f.fetch(pull("g", queue, 0))
			f.deleteTopic("t")
			f.sendMany(count, "new")
			f.putGroup(`{"groupName":"g"}`)
			f.lags("g", backlog{lag: int64(count)})
			f.restart()
			_ = f.tryCommit(in("g", queue), 20) // It is rejected or ignored.
			f.isSentTo(pull("g", queue, 20), 0)
			f.standsAt("g", 0)
			if got := f.fetch(pull("g", queue, 0)); len(got.records) != count {
				t.Errorf("got %q", got)
			}
			f.commit("g", 2)
			f.restart()
			f.standsAt("g", 2)
		})
	}
}

func TestEachMemberOfABroadcastGroupStartsASuccessorAtZero(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendEach("old")
		members := []*client{f.connect().join("0", broadcasting), f.connect().join("1", broadcasting)}
		f.deleteTopic("t")
		f.sendEach("new new")
		for _, m := range members {
			m.isSentTo(memberPull(1), 0)
			m.fetches(memberPull(0), "found, next 2 of 2 new new")
		}
		f.hasNoOffset("g")
	})
}

// restore starts the broker on a store that ends at 3 with 2 committed. The group's consumer had gone on to 8 in the store that was lost.
func (f *fixture) restore(newMessages int) {
	f.sendMany(3, "kept")
	f.commit("g", 2)
	f.restart()
	f.sendMany(newMessages, "new")
}

func TestARunningConsumerSkipsNothingOfARestoredStore(t *testing.T) {
	for _, count := range []int{2, 9} {
		simulate(t, func(_ *testing.T, f *fixture) {
			f.restore(count)
			f.join("c", clustering).isSentTo(pushPull(8, 8), 2)
			_ = f.tryCommit(in("g", queue), 8) // It is rejected or ignored.
			f.standsAt("g", 2)
			f.fetches(pushPull(2, 2), fmt.Sprintf("found, next %d of %[1]d kept%s", 3+count, strings.Repeat(" new", count)))
		})
	}
}

func TestACommitFromAnotherHistoryMovesNoOtherMember(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.restore(9)
		f.connect().commit("g", 8)
		f.join("c", clustering).standsAt("g", 3)
		f.connect().join("stale", clustering).isSentTo(pushPull(8, 8), 3)
	})
}

func TestAConsumerOfAnEmptiedStoreCommitsNothingBeforeItsHeartbeat(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendMany(9, "new")
		f.rejects(f.fetch(pushPull(8, 8)).err, errs.NoSubscription, "heartbeat")
		f.commit("g", 8)
		f.standsAt("g", 0)
	})
}

func TestAToolMayStartANewGroupAnywhere(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.restore(9)
		f.deleteGroup("g", true)
		f.commit("g", 8)
		f.join("c", clustering).standsAt("g", 8)
		f.fetches(pushPull(8, 8), "found, next 12 of 12 new new new new")
	})
}

func TestARestartSendsNoConsumerBack(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.sendMany(3, "old")
		f.commit("g", 1)
		f.restart()
		f.sendEach("new new")
		f.join("c", clustering).fetches(pushPull(3, 1), "found, next 5 of 5 new new")
		f.sendEach("newer")
		f.connect().join("c", clustering).fetches(pushPull(5, 5), "found, next 6 of 6 newer")
	})
}

// Most of a consumer's commits do without the table's lock, and must still heed all that is done under it.
func TestCommitsThroughAHandleHeedTheTable(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		var handle offsets.Handle
		commit := func(values ...int64) {
			topic, err := f.store.Topic("t")
			must(t, err)
			for _, offset := range values {
				must(t, f.broker.Offsets().SetThrough(&handle, "g", topic.Queues()[0], offset))
			}
		}
		f.sendMany(20, "b")
		commit(1, 2, 3)
		f.standsAt("g", 3)
		commit(2)
		f.standsAt("g", 2)

		f.deleteGroup("g", true)
		commit(4, 5)
		f.standsAt("g", 5)

		time.Sleep(2 * time.Second) // which saves it
		commit(6, 7)
		f.restart()
		if got, err := f.broker.Groups.Committed(f.user, in("g", queue)); got != 7 {
			t.Errorf("the restart found %d (%v)", got, err)
		}

		// A commit beyond the end at the start is suspect, so a push consumer begins before it.
		handle = offsets.Handle{}
		f.sendMany(5, "b")
		commit(8, 9, 23)
		f.join("c", clustering).startsAt(in("g", queue), 20)

		commit(21, 22)
		f.reset(toOffset(10), 10)
		commit(23)
		f.restart()
		f.fetch(pull("g", queue, 10))
		f.fetch(pull("g", queue, 10))
		f.standsAt("g", 10)
	})
}
