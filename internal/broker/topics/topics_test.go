package topics

import (
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

type noWatcher struct{}

func (noWatcher) SetTopics(map[string]Config) {}
func (noWatcher) PutTopic(string, Config)     {}
func (noWatcher) DropTopic(string)            {}

func TestLookUpsTakeNoLockAndSeeEachChange(t *testing.T) {
	s, err := store.Open("/", store.Options{Disk: simdisk.New(1).Boot().Disk(), SegmentSize: 1 << 20})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	r, err := Load(s, Rules{MaxTopics: 2, Memory: quota.New("topics", 1<<20), Traffic: new(stats.Registry)}, noWatcher{})
	must(t, err)
	long, other := []byte(strings.Repeat("t", 100)), []byte("other")
	var cursor Cursor
	check := func(want *Topic, count int) {
		t.Helper()
		r.mu.Lock()
		defer r.mu.Unlock()
		if got := r.FindAgain(long, &cursor); got != want || r.Len() != count || len(r.All()) != count {
			t.Errorf("got %v of %d topics, want %v of %d", got, r.Len(), want, count)
		}
	}
	for queues := 1; queues <= 2; queues++ {
		put, err := r.Put(t.Context(), string(long), Plain(queues))
		must(t, err)
		check(put, 1)
	}
	if n := testing.AllocsPerRun(100, func() { _, _ = r.FindAgain(other, &cursor), r.FindAgain(long, &cursor) }); n != 0 {
		t.Errorf("%v allocations for two look-ups", n)
	}
	_, err = r.Delete(t.Context(), string(long))
	must(t, err)
	check(nil, 0)
}
