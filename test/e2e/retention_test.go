package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/test/harness"
)

func TestLagShowsWhatAGroupHoldsBackAndWhatItLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond})
	f.do(commit("g", 0))
	f.sendMany(300, strings.Repeat("x", 2000))
	f.restart()
	var row admin.TopicLag
	harness.Eventually(t, "the group holds messages back", func() bool {
		row = f.lags()[0]
		return row.Held > 250
	})
	if row.Lag != 300 || row.Lost != 0 {
		t.Errorf("got %+v", row)
	}
	f.shows(`uringmq_retention_held_messages{.*consumer_group="g".*} [23]\d\d`, `uringmq_retention_held_bytes{.*} [1-9].*`, `uringmq_expired_unread_messages_total{.*} 0`)

	f.config.Store.StrictRetention = true
	f.restart()
	f.shows(`uringmq_expired_unread_messages_total{.*} [23]\d\d`)
	f.do(commit("g", 300))
	harness.Eventually(t, "the loss is remembered, though the group has moved on", func() bool { return f.lags()[0].Lost > 250 })
	if !f.log.has(`msg="deleted messages that were never consumed" group=g topic=t`) {
		t.Error("the loss is not logged")
	}
	f.do(with(rewind, "timestamp", "-1"))
	if row := f.lags()[0]; row.Lag+row.Held+row.Lost != 0 {
		t.Errorf("after a reset: got %+v", row)
	}
}

func TestLagCountsTheQueuesThatLeftTheRoute(t *testing.T) {
	f := newFixture(t, store.Options{})
	f.do(commit("g", 0))
	f.do(with(queue.SendRequest(nil, []byte("b")), "e", "3"))
	must(t, f.CreateTopic(t.Context(), "t", 2))
	if rows := f.lags(); rows[0].Lag != 1 {
		t.Errorf("got %+v", rows)
	}
}

func TestTimersGoOnWhileTheClockIsWrong(t *testing.T) {
	t.Parallel()
	host := clocktest.New()
	f := newFixture(t, store.Options{Clock: host})
	f.sendWith(queue, "tomorrow", "TIMER_DELAY_SEC=86400")
	for i, skew := range []time.Duration{96 * time.Hour, -96 * time.Hour, 0} {
		host.Skew(skew)
		f.restart()
		f.shows(fmt.Sprintf(`uringmq_clock_skew_seconds{.*} %.0f`, skew.Seconds()))
		f.sendWith(queue, "soon", "TIMER_DELAY_MS=10")
		last := f.await(queue, i+1)[i]
		if string(last.Body()) != "soon" || time.Since(time.UnixMilli(last.StoreTime())).Abs() > time.Hour {
			t.Errorf("with the clock off by %v, got %q from %v", skew, last.Body(), time.UnixMilli(last.StoreTime()))
		}
	}
}

func TestDeadLettersOfADeletedGroupAreShownAndCanBeGivenUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond})
	f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(f.send("", "failed")), "delayLevel", "-1"))
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "lag shows the dead letter", func() bool {
		rows := f.lags()
		return len(rows) == 1 && rows[0].Topic == "%DLQ%g" && rows[0].Held == 1
	})
	f.do(with(rewind, "group", "uringmq-redrive", "topic", "%DLQ%g", "timestamp", "-1"))
	harness.Eventually(t, "the log expires", func() bool { return f.offset(queue.Request(wire.GetMinOffset)) > 50 })
	f.shows(`uringmq_expired_unread_messages_total{.*} 0`)
}
