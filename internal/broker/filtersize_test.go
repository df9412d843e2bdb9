package broker_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/groups"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first leaves what is in the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The limit on parked fetches relies on Size. Each term has as many nodes for each byte as its operator allows.
func TestAFiltersSizeCoversItsMemory(t *testing.T) {
	chain := func(first, link string) string { return first + strings.Repeat(link, 40) }
	for _, term := range []string{
		"a", "a=1", chain("a", "=1"), chain("a", "=a"), chain("a", "=''"), chain("a", "<>1"), chain("a", "=1<1"), chain("a", "=-1"), chain("a", "=a IN('')"),
		"a=" + chain("", "- ") + "1", chain("", "NOT ") + "a", "a IN('')", "a BETWEEN 1AND 2", "a CONTAINS'a'",
	} {
		text := term + strings.Repeat(" OR "+term, 2000/(len(term)+4))
		compile := func() filters.Filter {
			filter, err := new(filters.Cache).Compile(&groups.Subscription{Type: "SQL92", Expression: strings.Clone(text)})
			must(t, err)
			return filter
		}
		var kept [2]filters.Filter
		size, before := int64(compile().Size()), liveHeap()
		for i := range kept {
			kept[i] = compile()
		}
		if used := (liveHeap() - before) / int64(len(kept)); used > size {
			t.Errorf("%.20q takes %d bytes, %d for each of its text, and its size is %d", term, used, used/int64(len(text)), size)
		}
		runtime.KeepAlive(kept)
	}
}
