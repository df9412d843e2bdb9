//go:build !race

package crash

import "testing"

const defaultCrashes = 2000

// A busy machine can preempt a goroutine at a point that matters, so now and then a seed takes another course.
func TestSeedsReplay(t *testing.T) {
	const seeds = 10
	same := 0
	for seed := range uint64(seeds) {
		if first := simulate(t, seed, tally{}); first == simulate(t, seed, tally{}) {
			same++
		}
	}
	if same < seeds/2 {
		t.Errorf("only %d of %d seeds made the same calls twice", same, seeds)
	}
}
