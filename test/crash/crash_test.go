package crash

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
)

var (
	crashes   = flag.Int("crashes", defaultCrashes, "how many crashes to simulate, at least")
	firstSeed = flag.Uint64("seed", 1, "the first seed; each further world takes the next")
)

// deterministically runs a test on a simulated clock. One processor, and no
// garbage collection while it runs, leave the scheduler little to choose.
func deterministically(t *testing.T, seed uint64, test func(*testing.T)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, test)
}

func simulate(t *testing.T, seed uint64, counts tally) (trace uint64) {
	deterministically(t, seed, func(t *testing.T) { trace = runWorld(t, seed, counts) })
	return trace
}

func (counts tally) log(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[name], name)
	}
}

func (counts tally) require(t *testing.T, names ...string) {
	for _, name := range names {
		if counts[name] == 0 {
			t.Errorf("the simulation had no %s", name)
		}
	}
}

func TestCrashes(t *testing.T) {
	counts := tally{}
	for seed := *firstSeed; counts["crashes"] < *crashes; seed++ {
		simulate(t, seed, counts)
	}
	counts.log(t)
	if *crashes < 200 {
		return // too few to reach everything; this is a replay
	}
	counts.require(t,
		"crashes in append", "crashes in rollover", "crashes in reuse", "crashes in checkpoint", "crashes in recovery", "crashes in trimming",
		"writes of an event loop", "writes beside another", "writes that overtook another", "changes between buffered and direct writes",
		"torn tails", "unpromised changes lost", "failed writes and syncs", "rejections for lack of space",
		"readers overtaken by retention", "topics deleted", "derived files damaged", "rejections for too much pending",
		"updates", "positions read", "changes of leases", "commits over leases", "crashes in a snapshot of leases", "windows rebuilt from an expired log",
		"timers recalled", "timers recalled that had outlived their segments",
		"timers delivered that had outlived their segments", "transactions committed that had outlived their segments")
}
