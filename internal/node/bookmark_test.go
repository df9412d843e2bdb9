package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/testhost"
)

func TestTheBookmarkOfRedriveIsNoLaggingGroup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond})
	for range 3 {
		f.do(request(remoting.SendMessageBack, "", "group", "g", "offset", handleOf(f.send("", "failed")), "delayLevel", "-1"))
	}
	f.do(with(commit("uringmq-redrive", 1), "topic", "%DLQ%g"))
	f.sendMany(100, strings.Repeat("x", 2000))
	testhost.Eventually(t, "the dead letters hold the log back", func() bool {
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
	f.bodyMatches(request(remoting.GetAllGroups, ""), `"uringmq-redrive":`)

	f.do(with(commit("uringmq-redrive", 3), "topic", "%DLQ%g"))
	testhost.Eventually(t, "the log expires", func() bool { return f.offset(queue.Request(remoting.GetMinOffset)) > 50 })
}
