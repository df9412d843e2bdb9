package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/test/harness"
)

var expiringAtOnce = store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond}

func TestTheMetricsMqadminAndTheLagCommandAgreeBeforeAndAfterExpiry(t *testing.T) {
	t.Parallel()
	const sent, committed = 100, 10
	f := newFixture(t, expiringAtOnce)
	agreeOn := func(lag, inFlight int64) admin.TopicLag {
		t.Helper()
		f.shows(fmt.Sprint(`rocketmq_consumer_lag_messages{.*consumer_group="g".*} `, lag), fmt.Sprint(`rocketmq_consumer_inflight_messages{.*consumer_group="g".*} `, inFlight))
		f.responds(request(wire.GetAllConsumeStats, ""), fmt.Sprintf(`"totalDiff":%d,"totalInflightDiff":%d}`, lag, inFlight))
		rows := f.lags()
		if len(rows) != 1 || rows[0].Lag != lag {
			t.Fatalf("uringmq lag shows %+v, want %d", rows, lag)
		}
		return rows[0]
	}
	f.do(commit("g", 0))
	f.sendMany(sent, strings.Repeat("x", 2000))
	f.do(commit("g", committed))
	f.restart()
	f.pull(with(queue.PullRequest(committed, 5, "*", 0), "consumerGroup", "g"))
	f.shows(`uringmq_retention_held_messages{.*consumer_group="g".*} [5-9]\d`, `uringmq_retention_held_bytes{.*} [1-9].*`, `uringmq_expired_unread_messages_total{.*} 0`)
	if row := agreeOn(sent-committed, 5); row.Held < 50 || row.Lost != 0 {
		t.Errorf("got %+v", row)
	}

	f.config.Store.StrictRetention = true
	f.restart()
	f.shows(`uringmq_expired_unread_messages_total{.*} [5-9]\d`)
	oldest := f.offset(queue.Request(wire.GetMinOffset))
	if row := agreeOn(sent-oldest, 0); row.Lost != oldest-committed || oldest == sent {
		t.Errorf("got %+v, in a queue that starts at %d", row, oldest)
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

// withDeadLetters has three dead letters of group g, and the bookmark of uringmq redrive after the first.
func withDeadLetters(t *testing.T) *fixture {
	f := newFixture(t, expiringAtOnce)
	for range 3 {
		f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(f.send("", "failed")), "delayLevel", "-1"))
	}
	f.do(with(commit("uringmq-redrive", 1), "topic", "%DLQ%g"))
	return f
}

func TestTheBookmarkOfRedriveIsNoLaggingGroup(t *testing.T) {
	t.Parallel()
	f := withDeadLetters(t)
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "the dead letters hold the log back", func() bool {
		rows := f.lags()
		return len(rows) > 0 && rows[len(rows)-1].Held > 0
	})
	if rows := f.lags(); len(rows) != 1 || rows[0].Group != "g" || rows[0].Topic != "%DLQ%g" || rows[0].Lag != 2 || rows[0].Held != 2 {
		t.Errorf("got %+v", rows)
	}
	f.shows(`uringmq_retention_held_messages{.*consumer_group="g".*} 2`)
	for line := range strings.Lines(f.get("/metrics")) {
		if strings.Contains(line, "uringmq-redrive") {
			t.Errorf("the page has %s", line)
		}
	}
	f.bodyMatches(request(wire.GetAllGroups, ""), `"uringmq-redrive":`)
}

func TestLagShowsABookmarkThatAloneHoldsTheLogBack(t *testing.T) {
	t.Parallel()
	f := withDeadLetters(t)
	f.do(with(commit("g", 3), "topic", "%DLQ%g"))
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "the bookmark is shown", func() bool {
		return slices.ContainsFunc(f.lags(), func(row admin.TopicLag) bool { return row.Group == "uringmq-redrive" && row.Held == 2 })
	})
}

func TestDeadLettersOfADeletedGroupAreShown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, expiringAtOnce)
	f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(f.send("", "failed")), "delayLevel", "-1"))
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "lag shows the dead letter", func() bool {
		rows := f.lags()
		return len(rows) == 1 && rows[0].Topic == "%DLQ%g" && rows[0].Held == 1
	})
}
