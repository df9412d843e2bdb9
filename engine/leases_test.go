package engine_test

import (
	"slices"
	"testing"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// asBroker closes the store for a while, and opens it as a broker does.
func (f *fixture) asBroker(use func(*store.Store)) {
	f.close()
	s, err := store.Open(f.dir, store.Options{SegmentSize: f.options.SegmentSize})
	must(f.t, err)
	use(s)
	must(f.t, s.Close())
	f.open()
}

func TestACommitReplacesTheLeasesOfPop(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 10)
	must(t, f.queues[0].Commit(t.Context(), "g", 1))
	must(t, f.queues[1].Commit(t.Context(), "g", 6))
	f.asBroker(func(s *store.Store) {
		inFlight := lease.Change{Op: lease.Set, Range: lease.Range{From: 4, To: 5, Lease: lease.Lease{LeasedAt: 1, Deadline: 2, Attempts: 1}}}
		for _, group := range []string{"g", "h"} {
			for _, q := range s.Topics()[0].Queues() {
				_, err := s.Leases().Submit(t.Context(), group, q, lease.Finish(0, 8), inFlight)
				must(t, err)
			}
		}
	})
	// Of the offset and the first message that is not acknowledged, the one that is further counts.
	f.wantPosition("g", 0, 4)
	f.wantPosition("g", 1, 6)
	_, err := f.Update(t.Context(), engine.Update{Commits: []engine.Commit{{Group: "g", Queue: f.queues[0], From: 4, To: 2}}})
	must(t, err)
	must(t, f.DeleteGroup(t.Context(), "h"))
	f.asBroker(func(s *store.Store) {
		if left := s.Leases().Windows(); !slices.EqualFunc(left, []int{1}, func(w store.GroupWindow, id int) bool { return w.Group == "g" && w.Queue.ID() == id }) {
			t.Errorf("the windows are %+v, want only that of g in queue 1", left)
		}
	})
	f.wantPosition("g", 0, 2)
	f.wantPosition("h", 0, 0)
}
