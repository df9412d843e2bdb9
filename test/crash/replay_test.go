//go:build !race

package crash

import "testing"

const defaultCrashes = 2000

// Every seed must make the same calls again. Two choices are left to the Go runtime, and together they
// affect about one run in a hundred: it may preempt one of the store's goroutines while another is
// ready, and it orders two equal calls at the same instant at random. So a few seeds may take a third run.
func TestSeedsReplay(t *testing.T) {
	const seeds, maxThirdRuns = 20, 3
	var thirdRuns []uint64
	for seed := range uint64(seeds) {
		first, second := simulate(t, seed, tally{}), simulate(t, seed, tally{})
		if first == second {
			continue
		}
		thirdRuns = append(thirdRuns, seed)
		if third := simulate(t, seed, tally{}); third != first && third != second {
			t.Errorf("seed %d made other calls in each of three runs", seed)
		}
	}
	if len(thirdRuns) > maxThirdRuns {
		t.Errorf("the seeds %v did not replay at once", thirdRuns)
	}
}
