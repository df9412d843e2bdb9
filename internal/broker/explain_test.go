package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func (f *fixture) stories(key string) []explain.Story {
	f.t.Helper()
	stories, err := f.broker.Messages.Explain(f.t.Context(), auth.Root, broker.ExplainRequest{Topic: "t", Key: key})
	must(f.t, err)
	return stories
}

// explains checks the finding about a message for its one group or, if it has none, as a whole.
func (f *fixture) explains(key string, state explain.State, words string) {
	f.t.Helper()
	stories := f.stories(key)
	if len(stories) != 1 || len(stories[0].Groups) > 1 {
		f.t.Fatalf("the key %s has the stories %+v", key, stories)
	}
	got := stories[0].Finding
	for _, fate := range stories[0].Groups {
		got = fate.Finding
	}
	if got.State != state || !strings.Contains(got.Text+" "+got.Advice, words) {
		f.t.Errorf("the key %s has the finding %+v, want %s with %q", key, got, state, words)
	}
}

func idOf(s sent) string { return string(record.AppendOffsetID(nil, storeHost, s.logOffset)) }

func TestExplainFollowsAPushConsumer(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b")
		wanted := f.send(queue, "c", "KEYS=k TAGS=A")
		f.send(queue, "d", "KEYS=other TAGS=B")
		f.explains("k", explain.Stored, "No group has read this topic")
		f.commit("g", 0)
		f.explains(idOf(wanted), explain.NoMember, "waits behind 2 messages in queue 0")

		member := f.connect().join("one", consuming("CLUSTERING", "A"))
		f.explains("k", explain.Waiting, "behind 2 messages")
		f.explains("other", explain.Filtered, `will be filtered out: the group subscribes with the tag filter "A", which does not select it. Its tag is "B"`)
		f.putGroup(`{"groupName":"g","consumeEnable":false}`)
		f.explains("k", explain.Blocked, "turned off")
		f.putGroup(`{"groupName":"g"}`)
		member.fetches(memberPull(0), "found, next 4 of 4 c")
		f.explains("k", explain.InFlight, "has pulled it")

		other := f.connect().join("two", consuming("CLUSTERING", "B"))
		f.explains("k", explain.Disagree, `some subscribe with the tag filter "A", which selects it, and others with the tag filter "B"`)
		other.close()
		member.commit("g", 4)
		f.explains("k", explain.Consumed, "has consumed it")
		member.close()
		f.explains("other", explain.Filtered, `was filtered out: the group last read with the tag filter "A"`)
		f.restart()
		f.explains("other", explain.Consumed, "may have filtered it out")
		if stories := f.stories("never sent"); len(stories) > 0 {
			t.Errorf("a key that no message has got %+v", stories)
		}
		f.rejects(errorOf(f.broker.Messages.Explain(t.Context(), auth.Root, broker.ExplainRequest{Topic: "t", Key: "k", Group: "typo"})), errs.GroupNotFound, "typo")
	})
}

func TestExplainFollowsRetriesToTheDeadLetterQueueAndBack(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.join("one", clustering)
		failed, twin := f.send(queue, "a", "KEYS=k UNIQ_KEY=u"), f.send(queue, "a", "UNIQ_KEY=u")
		retry := func(logOffset int64) {
			must(t, f.broker.Messages.Retry(f.begin(), auth.Root, broker.RetryRequest{Group: "g", LogOffset: logOffset, MaxRetries: 1}, readBuffers))
		}
		retry(failed.logOffset)
		f.commit("g", 2)
		f.explains("k", explain.Retrying, "failed on it 1 time. The next attempt is at")
		f.explains(idOf(twin), explain.Consumed, "has consumed it")
		retry(f.await(retryQueue, 1)[0].LogOffset())
		f.explains("k", explain.DeadLettered, "after 2 attempts. Fix what the consumer fails on, and then: uringmq redrive g --key u --send")
		f.send(retryQueue, "a", "KEYS=k UNIQ_KEY=u RETRY_TOPIC=t")
		f.explains("k", explain.Waiting, "has been redriven")
		must(t, f.tryCommit(in("g", retryQueue), 2))
		f.explains("k", explain.Consumed, "consumed it since")
	})
}

func TestExplainFollowsPop(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","retryMaxTimes":1}`)
		for _, key := range []string{"a", "b", "c"} {
			f.send(queue, key, "KEYS="+key+" n="+key)
		}
		r := popping(1)
		r.Filter = groups.Subscription{Type: "SQL92", Expression: "n <> 'b'"}
		f.receives(r, "a")
		f.explains("a", explain.InFlight, "on attempt 1")
		f.explains("c", explain.Waiting, "behind 1 message")
		f.ack(f.receives(r, "c")...)
		f.explains("b", explain.Filtered, `was filtered out: the group subscribes with the SQL92 filter "n <> 'b'"`)
		f.explains("c", explain.Consumed, "has consumed it")
		time.Sleep(2 * invisible)
		f.explains("a", explain.NoMember, "given out 1 time and not acknowledged")
		f.receives(r, "a#2")
		f.explains("a", explain.InFlight, "its last attempt")
		time.Sleep(2 * invisible)
		f.receives(r, "")
		f.explains("a", explain.DeadLettered, "after 2 attempts")
	})
}

func TestExplainTellsAJumpFromAConsumption(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for _, key := range []string{"a", "b", "c"} {
			f.send(queue, key, "KEYS="+key)
		}
		f.join("one", clustering).commit("g", 1)
		reset := func(offset int64) {
			must(t, errorOf(f.broker.Groups.Reset(t.Context(), auth.Root, &broker.ResetRequest{Group: "g", Topic: "t", Offset: offset})))
		}
		reset(3)
		f.explains("a", explain.Consumed, "has consumed it")
		f.crash()
		f.explains("b", explain.Skipped, "uringmq reset g t --only-back --to 2000-01-01T00:00:0")
		reset(2)
		f.ack(f.receives(popping(9), "c")...)
		f.explains("b", explain.Skipped, "jumped over it")
		f.explains("c", explain.Consumed, "has consumed it")
	})
}

func TestExplainFollowsPendingMessages(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		timer := f.send(queue, "later", "KEYS=timer TIMER_DELAY_SEC=90")
		f.send(queue, "never", "KEYS=recalled UNIQ_KEY=r TIMER_DELAY_SEC=90")
		f.explains("timer", explain.NotDue, "(in 1m30s)")
		handle := broker.RecallHandle{Topic: "t", Broker: "broker-a", Due: f.stories("recalled")[0].Due.UnixMilli(), UniqueKey: "r"}
		_, receipt, err := f.broker.Messages.Recall(f.begin(), auth.Root, "t", handle.String())
		must(t, f.acknowledged(receipt, err))

		halves := map[string]sent{}
		for _, key := range []string{"open", "committed", "aborted"} {
			halves[key] = f.send(queue, key, "TRAN_MSG=true PGROUP=p KEYS="+key)
		}
		for key, outcome := range map[string]int64{"committed": record.FlagCommitted, "aborted": record.FlagRolledBack} {
			must(t, f.acknowledged(f.broker.Transactions.End(f.begin(), auth.Root, transactions.Verdict{Handle: halves[key].logOffset, Outcome: outcome, Group: "p"})))
		}
		f.explains("open", explain.Undecided, "uringmq transactions --id "+idOf(halves["open"]))
		f.explains(idOf(halves["committed"]), explain.Stored, "at offset 0")
		f.explains("aborted", explain.RolledBack, "rolled back")
		f.eventually("it is given up", func() bool {
			f.begin() // The producer is alive, and ignores the checks.
			return f.stories("open")[0].State == explain.GivenUp
		})
		time.Sleep(2 * time.Minute)
		f.explains(idOf(timer), explain.Stored, "at offset 1")
		f.explains("recalled", explain.Recalled, "recalled it")
	})
}

func TestExplainTellsOfExpiredMessages(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.commit("g", 0)
		first := f.send(queue, "a", "KEYS=k")
		for f.store.LogStart() == 0 {
			f.send(queue, strings.Repeat("x", 8<<10), "")
			time.Sleep(time.Second)
		}
		f.send(deadLetters, "of an unknown topic", "KEYS=k")
		time.Sleep(2 * time.Second)
		f.explains(idOf(first), explain.Expired, "expired before the group had consumed them")
		if byID, byKey := f.stories(idOf(first))[0], f.stories("k")[0]; byID.State != explain.Expired || byKey.State != explain.Unknown {
			t.Errorf("by its id it is %+v, and by its key %+v", byID.Finding, byKey.Finding)
		}
	}, smallLog(512<<10, 0))
}

func TestExplainTellsOfRetriesThatNoMemberReads(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.send(queue, "a", "KEYS=k UNIQ_KEY=u")
		f.send(retryQueue, "a", "KEYS=k UNIQ_KEY=u RETRY_TOPIC=t")
		f.ack(f.receives(popping(9), "a")...)
		f.explains("k", explain.Waiting, "") // The broker is about to forward it.
		must(t, errorOf(f.tryReset(broker.ResetRequest{Group: "g", Topic: retryQueue.Topic, Offset: 1})))
		f.explains("k", explain.Skipped, "jumped over it")

		f.send(retryQueue, "a", "KEYS=k UNIQ_KEY=u RETRY_TOPIC=t")
		f.explains("k", explain.Waiting, "has been redriven")
		f.join("puller", clustering).commit("g", 1)
		f.explains("k", explain.Blocked, "neither use POP nor pull retries")
	})
}

func TestExplainDoesNotTakeADeadLetterWithoutAKeyForConsumed(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		keyless := f.submit(batch(queue, entry("a", ""), entry("b", "KEYS=k")))
		for _, d := range f.receives(popping(9), "a b") {
			must(t, f.acknowledged(f.session.Consumer.DeadLetter(f.begin(), f.user, inT, d.Handle, readBuffers)))
		}
		f.explains(idOf(keyless), explain.Unknown, "has no key")
		f.explains("k", explain.DeadLettered, "--key "+idOf(sent{logOffset: f.read(deadLetters)[1].LogOffset()}))
	})
}

func TestPopMembersDisagreeOnlyOnTheSameTopic(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		join := func(id string, subscriptions ...groups.Subscription) []string {
			f.connect().join(id, groups.Declaration{Group: "g", Subscriptions: subscriptions, Pops: true})
			online, err := f.broker.Groups.Describe(auth.Root, "g")
			must(t, err)
			return online.Conflicts
		}
		join("a", groups.Subscription{Topic: "t", Expression: "A"})
		join("yet to subscribe")
		if conflicts := join("b", groups.Subscription{Topic: "u"}); len(conflicts) > 0 {
			t.Errorf("members with different topics conflict on %v", conflicts)
		}
		if conflicts := join("c", groups.Subscription{Topic: "t", Expression: "C"}); len(conflicts) != 1 {
			t.Errorf("members with different filters conflict on %v", conflicts)
		}
	})
}
