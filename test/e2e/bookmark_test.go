package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/test/harness"
)

func TestTheBookmarkOfRedriveIsNoLaggingGroup(t *testing.T) {
	t.Parallel()
	f := withDeadLetters(t, store.Options{})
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

	f.do(with(commit("uringmq-redrive", 3), "topic", "%DLQ%g"))
	harness.Eventually(t, "the log expires", func() bool { return f.offset(queue.Request(wire.GetMinOffset)) > 50 })
}

// withDeadLetters has three of group g, and the bookmark after the first.
func withDeadLetters(t *testing.T, options store.Options) *fixture {
	options.SegmentSize, options.RetentionAge = 64<<10, time.Millisecond
	f := newFixture(t, options)
	for range 3 {
		f.do(request(wire.SendMessageBack, "", "group", "g", "offset", handleOf(f.send("", "failed")), "delayLevel", "-1"))
	}
	f.do(with(commit("uringmq-redrive", 1), "topic", "%DLQ%g"))
	return f
}

func TestLagShowsABookmarkThatAloneHoldsTheLogBack(t *testing.T) {
	t.Parallel()
	f := withDeadLetters(t, store.Options{})
	f.do(with(commit("g", 3), "topic", "%DLQ%g"))
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "the bookmark is shown", func() bool {
		return slices.ContainsFunc(f.lags(), func(row admin.TopicLag) bool { return row.Group == "uringmq-redrive" && row.Held == 2 })
	})
}

func TestAResetOfTheBookmarkClearsItsOwnersLosses(t *testing.T) {
	t.Parallel()
	f := withDeadLetters(t, store.Options{StrictRetention: true})
	f.sendMany(100, strings.Repeat("x", 2000))
	hasLost := func() bool {
		return slices.ContainsFunc(f.lags(), func(row admin.TopicLag) bool { return row.Lost > 0 })
	}
	harness.Eventually(t, "the dead letters are lost", hasLost)
	f.do(request(wire.ResetOffset, "", "group", "uringmq-redrive", "topic", "%DLQ%g", "timestamp", "-1", "isForce", "true"))
	harness.Eventually(t, "the count begins again", func() bool { return !hasLost() })
}

func TestATopicWithTheBrokersNameKeepsItsGroupsWhenItIsMadeAgain(t *testing.T) {
	f := newFixture(t, store.Options{})
	own := client.Queue{Topic: f.config.BrokerName}
	f.sendWith(own, "old", "")
	f.do(with(commit("g", 1), "topic", own.Topic))
	f.do(request(wire.DeleteTopic, "", "topic", own.Topic))
	f.sendWith(own, "new", "")
	if rows := f.lags(); !slices.ContainsFunc(rows, func(row admin.TopicLag) bool { return row.Topic == own.Topic && row.Lag == 1 }) {
		t.Errorf("got %+v", rows)
	}
}
