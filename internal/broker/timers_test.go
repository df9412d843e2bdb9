package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func TestTimersEnterInTheirOwnOrderAndNeverEarly(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		due := time.Now().Add(time.Minute).UnixMilli()
		far := f.send(queue, "far", "TIMER_DELAY_SEC=31000000")
		f.send(queue, "last", fmt.Sprint("TIMER_DELIVER_MS=", due+1))
		f.send(queue, "first", fmt.Sprint("KEYS=k TIMER_DELIVER_MS=", due))
		f.restart()
		f.send(queueAt(1), "past", "TIMER_DELIVER_MS=5")
		f.holds(queueAt(1), "past")
		if got := f.await(queue, 2); bodies(got) != "first last" || got[0].StoreTime() != due || got[1].StoreTime() != due+1 {
			t.Errorf("got %q, the first at %d for %d", bodies(got), got[0].StoreTime(), due)
		}

		var found, viewed store.Records
		must(t, f.broker.Messages.FindByKey(t.Context(), auth.Root, "t", store.KeyQuery{Key: "k", To: due + 1}, &found))
		must(t, f.broker.Messages.FindAt(t.Context(), auth.Root, far.logOffset, &viewed))
		if bodies(found.List) != "first" || bodies(viewed.List) != "far" {
			t.Errorf("found %q by key, and %q by id", bodies(found.List), bodies(viewed.List))
		}
		found.Release()
		viewed.Release()
		f.rejects(f.tryRetry("g", far.logOffset, 0, -1), errs.MessageNotFound, "no message starts")
		f.restart()
		f.holds(queue, "first last")
	})
}

func TestEachDefaultLevelHasRocketMQsDelay(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		seconds, began := []int64{1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200, 7200}, time.Now().UnixMilli()
		for level := range seconds {
			f.send(queue, "m", fmt.Sprint("DELAY=", level+1))
		}
		time.Sleep(2 * time.Hour)
		for i, r := range f.await(queue, len(seconds)) {
			if got := r.StoreTime() - began; got != 1000*seconds[i] {
				t.Errorf("level %d took %d ms, want %d s", i+1, got, seconds[i])
			}
		}
	})
}

func TestPendingMessagesOutliveRetentionUpToALimit(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		half, filler := f.send(queue, "half", inGroupP), strings.Repeat("x", 10_000)
		timer := message(queue, filler, "TIMER_DELAY_SEC=3600")
		for range 6 {
			f.submit(timer)
		}
		f.rejects(errorOf(f.trySend(timer)), errs.TooManyPending, "may take 64 KiB")
		for range 100 {
			f.send(queueAt(1), filler, "")
		}
		if f.fetch(pull("uringmq", queueAt(1), 0)).min == 0 {
			t.Fatal("nothing has expired")
		}
		f.restart()
		f.end(verdict(half, record.FlagCommitted))
		f.holds(queue, "half")
		time.Sleep(time.Hour)
		f.await(queue, 7)
	}, smallLog(6*64<<10, 0))
}

func TestTimersGoOnWhileTheClockIsWrong(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.send(queue, "tomorrow", "TIMER_DELAY_SEC=86400")
		for i, skew := range []time.Duration{96 * time.Hour, -96 * time.Hour, 0} {
			f.options.Clock.(*clocktest.Host).Skew(skew)
			f.restart()
			f.send(queue, "soon", "TIMER_DELAY_MS=10")
			last := f.await(queue, i+1)[i]
			if string(last.Body()) != "soon" || time.Since(time.UnixMilli(last.StoreTime())).Abs() > time.Second {
				t.Errorf("with the clock off by %v, got %q from %v", skew, last.Body(), time.UnixMilli(last.StoreTime()))
			}
		}
	})
}
