package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// schedule sends a timer, and returns its recall handle.
func (c *client) schedule(body, text string) string {
	c.f.t.Helper()
	r := message(queue, body, text)
	sent, err := c.session.Producer.Send(c.begin(), c.user, &r)
	must(c.f.t, c.acknowledged(sent.Receipt, err))
	return sent.RecallHandle
}

func (f *fixture) tryRecall(handle string) error {
	_, receipt, err := f.broker.Messages.Recall(f.t.Context(), f.user, "t", handle)
	if err != nil {
		return err
	}
	return f.broker.Await(f.t.Context(), receipt)
}

func (f *fixture) hasTimers(uniqueKey string, want ...store.TimerState) {
	f.t.Helper()
	topic, err := f.store.Topic("t")
	must(f.t, err)
	timers, err := f.store.Timers().Find(f.t.Context(), topic, []byte(uniqueKey))
	must(f.t, err)
	if !slices.EqualFunc(timers, want, func(t store.Timer, state store.TimerState) bool { return t.State == state }) {
		f.t.Errorf("the timers of %s are %+v, want the states %v", uniqueKey, timers, want)
	}
}

func (f *fixture) countsTimers(want int64) {
	f.t.Helper()
	if got, _ := f.store.Pending(); got.Count != want || (got.Bytes == 0) != (want == 0) {
		f.t.Errorf("the pending timers are %+v, want %d", got, want)
	}
}

// rebuild starts the broker again with nothing but its log.
func (f *fixture) rebuild() {
	must(f.t, f.stop())
	f.options.Disk = f.device.Boot().Disk()
	must(f.t, errorOf(store.Rebuild(f.t.Context(), f.dir, f.options, nil)))
	f.start()
}

func TestARecalledTimerIsNeverDelivered(t *testing.T) {
	for name, disturb := range map[string]func(*fixture){"nothing": func(*fixture) {}, "restart": (*fixture).restart, "crash": (*fixture).crash, "rebuild": (*fixture).rebuild} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				recalled, kept := f.schedule("recalled", "UNIQ_KEY=R TIMER_DELAY_SEC=60"), f.schedule("kept", "UNIQ_KEY=K DELAY=6")
				must(t, f.tryRecall(recalled))
				disturb(f)
				must(t, f.tryRecall(recalled))
				f.countsTimers(1)
				f.hasTimers("R", store.TimerRecalled)
				f.hasTimers("K", store.TimerPending)

				time.Sleep(3 * time.Minute)
				disturb(f)
				f.holds(queue, "kept")
				f.countsTimers(0)
				must(t, f.tryRecall(recalled))
				f.rejects(f.tryRecall(kept), errs.MessageNotFound, "too late")
				f.hasTimers("R", store.TimerRecalled)
				f.hasTimers("K", store.TimerDelivered)
			})
		})
	}
}

func TestARecallOutlivesRetention(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		expire := func(sends int) {
			for range sends {
				f.send(queueAt(1), strings.Repeat("x", 10_000), "")
			}
		}
		early, late := f.schedule("early", "TIMER_DELAY_SEC=3600"), f.schedule("late", "TIMER_DELAY_SEC=3600")
		f.schedule("kept", "TIMER_DELAY_SEC=3600")
		must(t, f.tryRecall(early))
		expire(100)
		f.rejects(f.tryRecall(early), errs.MessageNotFound, "has no timer")
		must(t, f.tryRecall(late))
		for range 10 {
			f.rebuild()
			f.countsTimers(1)
			expire(7)
		}
		time.Sleep(2 * time.Hour)
		f.holds(queue, "kept")
		f.countsTimers(0)
	}, smallLog(6*64<<10, 0))
}

func TestARecallTakesEarlierTriesOfItsSendAndNoOtherTimer(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const inAMinute = "UNIQ_KEY=U TIMER_DELAY_SEC=60"
		later := func(body, text string) string {
			time.Sleep(3 * time.Second)
			return f.schedule(body, text)
		}
		later("sent-on", inAMinute)
		time.Sleep(time.Minute)
		later("sent-on", inAMinute) // The producer heard nothing of this try.
		later("other-body", inAMinute)
		later("sent-on", "UNIQ_KEY=U TIMER_DELAY_SEC=61")
		handle := later("sent-on", inAMinute)
		later("sent-on", inAMinute)
		must(t, f.tryRecall(handle))
		f.hasTimers("U", store.TimerDelivered, store.TimerRecalled, store.TimerPending, store.TimerPending, store.TimerRecalled, store.TimerPending)

		later("twice", "UNIQ_KEY=V TIMER_DELAY_SEC=10")
		handle = later("twice", "UNIQ_KEY=V TIMER_DELAY_SEC=10")
		time.Sleep(8 * time.Second)
		f.rejects(f.tryRecall(handle), errs.MessageNotFound, "too late")
	})
}

func TestADuplicateGetsTheSameHandleUntilItIsRecalled(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const text = "UNIQ_KEY=U TIMER_DELAY_SEC=60"
		first := f.schedule("m", text)
		time.Sleep(5 * time.Second)
		if again := f.schedule("m", text); again != first {
			t.Errorf("the handles are %s and %s", first, again)
		}
		must(t, f.tryRecall(first))
		f.schedule("m", text)
		f.schedule("m", text)
		f.hasTimers("U", store.TimerRecalled, store.TimerPending)
	}, func(f *fixture) { f.config.DedupWindow = time.Hour })
}

func TestARecallThatRacesTheDeliveryTellsTheTruth(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		random, due := rand.New(rand.NewPCG(1, 2)), time.Now().Add(time.Second)
		outcomes := make([]error, 100)
		var recalls sync.WaitGroup
		for i := range outcomes {
			at := due.Add(time.Duration(i%10) * time.Millisecond)
			handle := f.schedule(fmt.Sprint(i), fmt.Sprint("TIMER_DELIVER_MS=", at.UnixMilli()))
			at = at.Add(time.Duration(random.IntN(3)-1) * time.Millisecond)
			recalls.Go(func() {
				time.Sleep(time.Until(at))
				outcomes[i] = f.tryRecall(handle)
			})
		}
		recalls.Wait()
		time.Sleep(time.Second)
		delivered := strings.Fields(bodies(f.read(queue)))
		for i, err := range outcomes {
			if slices.Contains(delivered, fmt.Sprint(i)) {
				f.rejects(err, errs.MessageNotFound, "too late")
			} else {
				must(t, err)
			}
		}
		if len(delivered) == 0 || len(delivered) == len(outcomes) {
			t.Errorf("%d of %d were delivered, so there was no race", len(delivered), len(outcomes))
		}
		f.countsTimers(0)
	})
}

func TestABadRecallIsRejected(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		good, err := broker.ParseRecallHandle(f.schedule("m", "UNIQ_KEY=U TIMER_DELAY_SEC=60"))
		must(t, err)
		with := func(topic, name string, off int64, key string) string {
			return broker.RecallHandle{Topic: topic, Broker: name, Due: good.Due + off, UniqueKey: key}.String()
		}
		for _, malformed := range []string{"", "*", "djE=", with("t", "broker-a", 0, ""), with("t", "broker-a", -2*good.Due, "U")} {
			f.rejects(f.tryRecall(malformed), errs.Invalid, "not one that a send has returned")
		}
		f.rejects(f.tryRecall(with("u", "broker-a", 0, "U")), errs.Invalid, "for topic")
		f.rejects(f.tryRecall(with("t", "broker-b", 0, "U")), errs.Invalid, "for broker")
		f.rejects(f.tryRecall(with("t", "broker-a", 0, "V")), errs.MessageNotFound, "has no timer")
		f.rejects(f.tryRecall(with("t", "broker-a", 1001, "U")), errs.MessageNotFound, "has no timer")
		f.countsTimers(1)
		must(t, f.tryRecall(with("t", "broker-a", -999, "U"))) // Apache's broker, before an import, has rounded the time.
		if handle := f.schedule("at once", "TIMER_DELIVER_MS=5"); handle != "" {
			t.Errorf("a message that is in its queue has the handle %s", handle)
		}
	})
}

func TestASendCancelsATimer(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		at := fmt.Sprint(" TIMER_DELIVER_MS=", time.Now().Add(time.Minute).UnixMilli())
		for _, key := range []string{"A", "B", "C"} {
			f.send(queue, key, "UNIQ_KEY="+key+at)
		}
		f.send(queueAt(1), "-", "TIMER_DEL_UNIQKEY=A"+at)
		f.send(queue, "-", "TIMER_DEL_UNIQKEY=t+B"+at)
		f.rejects(errorOf(f.trySend(message(queue, "-", "TIMER_DEL_UNIQKEY=D"+at))), errs.MessageNotFound, "has no timer")
		f.rejects(errorOf(f.trySend(message(queue, "-", "TIMER_DEL_UNIQKEY=C"))), errs.InvalidMessage, "cannot cancel a timer without")
		f.rejects(errorOf(f.trySend(batch(queue, entry("-", "TIMER_DEL_UNIQKEY=C"+at), entry("-", "")))), errs.InvalidMessage, "cannot cancel")
		time.Sleep(2 * time.Minute)
		f.send(queue, "-", "TIMER_DEL_UNIQKEY=A"+at)
		f.rejects(errorOf(f.trySend(message(queue, "-", "TIMER_DEL_UNIQKEY=C"+at))), errs.MessageNotFound, "too late")
		f.holds(queue, "C")
		f.holds(queueAt(1), "")
	})
}

func TestRecallsCountTowardTheMemory(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		var err error
		for recalls := 0; err == nil && recalls < 1000; recalls++ {
			err = f.tryRecall(f.schedule("b", "TIMER_DELAY_SEC=3600"))
		}
		f.rejects(err, errs.NoMemory, "recalled timer")
		time.Sleep(2 * time.Hour)
		must(t, f.tryRecall(f.schedule("b", "TIMER_DELAY_SEC=3600")))
	}, func(f *fixture) { f.config.StateMemory = 48 << 10 })
}
