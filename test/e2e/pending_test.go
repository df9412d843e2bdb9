package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/test/harness"
)

func (f *fixture) find(key string) (found []admin.Message) {
	f.t.Helper()
	cluster, err := admin.Open(f.t.Context(), f.id, f.at.Namesrv.String(), func(string) {})
	must(f.t, err)
	defer cluster.Close()
	must(f.t, cluster.Find(f.t.Context(), admin.Search{Key: key}, func(m admin.Message) error {
		found = append(found, m)
		return nil
	}))
	return found
}

func (f *fixture) findsPending(key string, due time.Time) {
	f.t.Helper()
	if found := f.find(key); len(found) != 1 || !found[0].Pending || found[0].Offset != -1 || !found[0].Due.Equal(due) || *found[0].Body != "later" {
		f.t.Errorf("by %s: got %+v", key, found)
	}
}

func (f *fixture) sendForLater() (sent client.Sent, due time.Time) {
	due = time.Now().Add(time.Hour).Truncate(time.Millisecond)
	return f.sendWith(queue, "later", fmt.Sprint("KEYS=order UNIQ_KEY=U TIMER_DELIVER_MS=", due.UnixMilli())), due
}

func TestADelayedMessageIsFoundAsPendingUntilItIsDue(t *testing.T) {
	f := newFixture(t, store.Options{})
	sent, due := f.sendForLater()
	for _, key := range []string{"order", "U", sent.ID} {
		f.findsPending(key, due)
	}
	f.sendWith(queue, "half", "KEYS=undecided TRAN_MSG=true PGROUP=p")
	f.sendWith(queue, "soon", "KEYS=soon TIMER_DELAY_MS=50")
	f.await(queue, 1)
	if found := append(f.find("soon"), f.find("undecided")...); len(found) != 1 || found[0].Pending || found[0].Offset != 0 {
		t.Errorf("got %+v", found)
	}

	// A stop writes the index's file, and its repair must give the same keys.
	f.Close()
	must(t, f.stop())
	files, err := filepath.Glob(filepath.Join(f.config.Dir, "index", "*"))
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	must(t, os.Remove(files[0]))
	f.start()
	f.findsPending("order", due)
}

func TestADelayedMessageIsFoundAfterItsSegmentHasExpired(t *testing.T) {
	t.Parallel()
	f := newFixture(t, store.Options{SegmentSize: 64 << 10, RetentionAge: time.Millisecond})
	_, due := f.sendForLater()
	f.sendMany(100, strings.Repeat("x", 2000))
	harness.Eventually(t, "the log expires", func() bool { return f.offset(queue.Request(wire.GetMinOffset)) > 50 })
	f.findsPending("order", due)
	f.findsPending("U", due)
}
