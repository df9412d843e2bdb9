package topics

import (
	"math/rand/v2"
	"strconv"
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

func openStore(t *testing.T) *store.Store {
	s, err := store.Open("/", store.Options{Disk: simdisk.New(1).Boot().Disk(), SegmentSize: 1 << 20})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestTheTableAgreesWithAMap(t *testing.T) {
	const names = 100
	s, random := openStore(t), rand.New(rand.NewPCG(1, 1))
	table, want := newTable(), map[string]*Topic{}
	for range 50 * names {
		name := strconv.Itoa(random.IntN(names))
		if random.IntN(2) == 0 {
			table.delete(name)
			delete(want, name)
		} else {
			stored, err := s.Catalog().CreateTopic(t.Context(), name, 1, nil)
			must(t, err)
			want[name] = &Topic{Topic: stored}
			table.put(want[name])
		}
		for n := range names {
			if got, _ := table.probe([]byte(strconv.Itoa(n))); got != want[strconv.Itoa(n)] {
				t.Fatalf("after a change of %s, %d is %v", name, n, got)
			}
		}
		if slots := len(*table.slots.Load()); len(table.all()) != len(want) || int(table.count.Load()) != len(want) || slots > 6*names {
			t.Fatalf("%d topics in %d slots, want %d topics", table.count.Load(), slots, len(want))
		}
	}
}

func TestLookUpsTakeNoLockAndSeeEachChange(t *testing.T) {
	s := openStore(t)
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
