package timerindex

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// firstFrom returns up to count timers from a key on.
func firstFrom(t testing.TB, x *Index, from Key, count int) (entries []Entry) {
	must(t, x.Ascend(from, func(e Entry) bool {
		entries = append(entries, e)
		return len(entries) < count
	}))
	return entries
}

// expectAscent compares what Ascend gives from a random key with the pending timers.
func expectAscent(t *testing.T, x *Index, pending []Entry, random *rand.Rand) {
	t.Helper()
	want := slices.SortedFunc(slices.Values(pending), func(a, b Entry) int { return a.compare(b.Key) })
	var from Key
	if skipped := random.IntN(len(want) + 1); skipped > 0 {
		from, want = Key{want[skipped-1].Due, want[skipped-1].Handle + 1}, want[skipped:]
	}
	if got := firstFrom(t, x, from, 400); !slices.Equal(got, want[:min(len(want), 400)]) {
		t.Fatalf("from %v it gave %d timers, which are not the first of the %d pending", from, len(got), len(want))
	}
}

func TestAscendGivesATimerOnceWhileItIsRelocated(t *testing.T) {
	x := newIndex(simdisk.New(0).Boot())
	for i := range int64(301) {
		x.Add(Entry{Key: Key{i % 300, i % 300}, LogOffset: i})
	}
	if got := firstFrom(t, x, Key{}, 1000); len(got) != 300 {
		t.Errorf("got %d timers", len(got))
	}
}

// BenchmarkAscend takes a page from the middle of four million timers in files.
func BenchmarkAscend(b *testing.B) {
	const timers = 4 << 20
	dir := b.TempDir()
	fs, _, err := disk.Open(dir, disk.PageCache)
	must(b, err)
	defer func() { must(b, fs.Close()) }()
	x, random := New(fs, dir, 7, DefaultRunTimers, wait.NewSignal()), rand.New(rand.NewPCG(1, 0))
	for i := range int64(timers) {
		x.Add(Entry{Key: Key{random.Int64N(timers), i}, LogOffset: i})
		must(b, x.Flush())
	}
	for name, count := range map[string]int{"page": 256, "scan": 1 << 18} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				firstFrom(b, x, Key{Due: timers / 2}, count)
			}
		})
	}
}
