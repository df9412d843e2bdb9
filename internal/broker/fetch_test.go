package broker_test

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func filtered(from int64, kind, expression string) broker.FetchRequest {
	r := pull("uringmq", queue, from)
	r.Filter = groups.Subscription{Type: kind, Expression: expression}
	return r
}

// A missed wake-up shows as a fetch that takes its whole minute.
func TestAParkedFetchNeverMissesItsMessage(t *testing.T) {
	eachFlushMode(t, func(t *testing.T, f *fixture) {
		consumer, began := f.connect(), time.Now()
		for i := range 300 {
			result := consumer.startFetch(waiting(filtered(int64(2*i), "TAG", "wanted")))
			f.send(queue, "other", "TAGS=other")
			f.send(queue, strconv.Itoa(i), "TAGS=wanted")
			got := <-result
			if got.status == broker.Again {
				got = consumer.fetch(waiting(filtered(got.next, "TAG", "wanted")))
			}
			if bodies(got.records) != strconv.Itoa(i) || time.Since(began) >= time.Minute {
				t.Fatalf("message %d did not wake its fetch, which got %q", i, got)
			}
		}
	}, func(f *fixture) { f.options.FlushInterval = time.Hour })
}

func TestAFetchWaitsAsLongAsItAsksUpToAMinute(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for asked, want := range map[time.Duration]time.Duration{0: 0, 15 * time.Second: 15 * time.Second, time.Hour: time.Minute} {
			r, began := pull("g", queue, 0), time.Now()
			r.MaxWait = asked
			f.fetches(r, "nothing new, next 0 of 0")
			if took := time.Since(began); took != want {
				t.Errorf("asked for %v, it waited %v", asked, took)
			}
		}
	})
}

func TestAConsumerThatFellBehindIsToldWhereTheQueueStarts(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendMany(100, strings.Repeat("x", 10_000))
		f.restart()
		if got := f.fetch(pull("uringmq", queue, 0)); got.status != broker.OutOfRange || got.next != got.min || got.min < 70 || f.oldest() < got.min {
			t.Errorf("got %q, in a queue that starts at %d", got, got.min)
		}
		f.rejects(errorOf(f.startOffset(in("new", queue))), errs.OffsetNotFound, "no offset")
	}, smallLog(256<<10, 0))
}

func TestGroupSettingsAreKeptAndHonoured(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		parked := f.join("c", clustering).park(pushPull(0, 0))
		f.putGroup(`{"groupName":"g","consumeEnable":false,"retryQueueNums":3,"retryMaxTimes":2}`)
		f.expect(<-parked, "again, next 0 of 0")
		f.rejects(f.fetch(pushPull(0, 0)).err, errs.Forbidden, "consumeEnable")
		f.commit("g", 0)

		f.restart()
		if got, err := f.broker.Groups.Config(f.user, "g"); err != nil || got.MayConsume || got.RetryMaxTimes != 2 || got.TimeoutMinutes != 15 {
			t.Errorf("got %+v, %v", got, err)
		}
		if got, err := f.broker.Topics.Config(f.user, retryQueue.Topic); err != nil || got.ReadQueues != 3 {
			t.Errorf("got %+v, %v", got, err)
		}
		f.putGroup(`{"groupName":"g","consumeBroadcastEnable":false,"notifyConsumerIdsChangedEnable":false}`)
		f.sendEach("m")
		f.join("c", clustering).fetches(pushPull(0, 1), "found, next 1 of 1 m")
		f.rejects(f.join("c", broadcasting).fetch(pushPull(0, 0)).err, errs.Forbidden, "consumeBroadcastEnable")
		if f.notices.Load() > 0 {
			t.Error("a group that wants no notices got one")
		}

		f.deleteGroup("g", false)
		f.standsAt("g", 1)
		f.deleteGroup("g", true)
		f.restart()
		if listed, err := f.broker.Groups.List(f.user); len(listed) > 0 || err != nil {
			t.Errorf("got %v, %v", listed, err)
		}
		f.hasNoOffset("g")
	})
}

func TestAParkedFetchHeedsOnlyChangesToItsOwnGroup(t *testing.T) {
	forbid := func(f *fixture, group string) { f.putGroup(`{"groupName":"` + group + `","consumeEnable":false}`) }
	reset := func(f *fixture, group string) { f.reset(broker.ResetRequest{Group: group, Topic: "t"}, 0) }
	for _, change := range []func(*fixture, string){forbid, reset} {
		for group, want := range map[string]string{"other": "found, next 2 of 2 new", "g": "again, next 1 of 2"} {
			simulate(t, func(_ *testing.T, f *fixture) {
				f.sendEach("old")
				f.commit("g", 1)
				f.commit("other", 1)
				// It has not joined the group, so only the message wakes it.
				parked := f.connect().park(waiting(pull("g", queue, 1)))
				change(f, group)
				f.sendEach("new")
				f.expect(<-parked, want)
			})
		}
	}
}

func TestAParkedFetchEndsWhenItsMemberSubscribesAnew(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		parked := f.join("c", consuming("CLUSTERING", "A")).park(pushPull(0, 0))
		f.join("c", consuming("CLUSTERING", "A || B"))
		f.expect(<-parked, "again, next 0 of 0")
	})
}

func TestAFetchIsFilteredByItsOwnMember(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.send(queue, "a", "TAGS=A")
		f.send(queue, "b", "TAGS=B")
		a, b := f.connect().join("a", consuming("CLUSTERING", "A || C")), f.connect().join("b", consuming("CLUSTERING", "C||A"))
		if f.log.has("subscribe differently") {
			t.Error("two spellings of one filter count as a conflict")
		}
		b.join("b", consuming("CLUSTERING", "B"))
		a.fetches(pushPull(0, 0), "found, next 2 of 2 a")
		b.fetches(pushPull(0, 0), "found, next 2 of 2 b")
		f.rejects(f.fetch(pushPull(0, 0)).err, errs.NoSubscription, "on this connection")

		f.lags("g", backlog{lag: 2, conflict: true})
		if lags := f.broker.Report().Lags; len(lags) != 1 || !lags[0].Conflict || !f.log.has("subscribe differently") {
			t.Errorf("the report has %+v", lags)
		}
		b.session.Leave("", "g")
		f.lags("g", backlog{lag: 2})
	})
}

func TestSQLFilters(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		var numbered []record.Message
		for i := range 3000 {
			numbered = append(numbered, entry(strconv.Itoa(i), "n="+strconv.Itoa(i)))
		}
		f.submit(batch(queue, numbered...))
		sql := func(from int64, count int, expression string) broker.FetchRequest {
			r := filtered(from, "SQL92", expression)
			r.Limits.Count = count
			return r
		}
		f.fetches(sql(0, 2, "n >= 500"), "found, next 502 of 3000 500 501")
		f.fetches(sql(0, 32, "n = 2999"), "again, next 2016 of 3000")
		f.fetches(sql(2016, 32, "n = 2999"), "found, next 3000 of 3000 2999")

		declared := consuming("CLUSTERING", "n < 0")
		declared.Subscriptions[0].Type = "SQL92"
		f.join("c", declared).standsAt("g", 0)
		parked := f.park(pushPull(3000, 0))
		f.submit(batch(queue, entry("1", "n=1"), entry("-1", "n=-1")))
		f.expect(<-parked, "found, next 3002 of 3002 -1")
	}, func(f *fixture) { f.options.SegmentSize = 1 << 20 })
}

func TestEachOfAConsumersFetchesEndsAtItsOwnTime(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		began, parked := time.Now(), map[time.Duration]<-chan fetched{}
		for _, seconds := range []int{30, 10, 50, 20, 40} {
			r := pull("g", queue, 0)
			r.MaxWait = time.Duration(seconds) * time.Second
			parked[r.MaxWait] = f.park(r)
		}
		// The timer is set for this one, which then gets its message.
		early := pull("g", queueAt(1), 0)
		early.MaxWait = 5 * time.Second
		woken := f.park(early)
		f.send(queueAt(1), "a", "")
		f.expect(<-woken, "found, next 1 of 1 a")
		for _, wait := range slices.Sorted(maps.Keys(parked)) {
			f.expect(<-parked[wait], "nothing new, next 0 of 0")
			if took := time.Since(began); took != wait {
				t.Errorf("the fetch for %v ended after %v", wait, took)
			}
		}
	})
}

func TestAFetchFindsAllThatWasAcknowledgedBeforeIt(t *testing.T) {
	eachFlushMode(t, func(_ *testing.T, f *fixture) {
		f.sendEach("a")
		f.fetches(waiting(pull("g", queue, 0)), "found, next 1 of 1 a")
		f.sendEach("b c")
		f.fetches(waiting(pull("g", queue, 0)), "found, next 3 of 3 a b c")
		f.sendEach("d")
		f.fetches(pull("g", queue, 3), "found, next 4 of 4 d")
		f.sendEach("e")
		f.fetches(pull("g", queue, 5), "nothing new, next 5 of 5")
	}, func(f *fixture) { f.options.FlushInterval = time.Hour })
}

func TestEachFetchHasItsOwnFilter(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.send(queue, "a", "TAGS=a")
		f.send(queue, "b", "TAGS=b")
		for range 2 {
			f.fetches(filtered(0, "TAG", "a"), "found, next 2 of 2 a")
			f.fetches(filtered(0, "TAG", "b"), "found, next 2 of 2 b")
			f.fetches(filtered(0, "SQL92", "b"), "again, next 2 of 2")
			f.fetches(filtered(0, "TAG", "*"), "found, next 2 of 2 a b")
		}
	})
}
