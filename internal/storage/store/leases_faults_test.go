package store

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/lease"
)

// Such a frame would stop the process when it is applied, and every start after that.
func TestAMalformedChangeOfLeasesStaysOutOfTheLog(t *testing.T) {
	simulate(t, Options{SegmentSize: 64 << 10}, func(r *rig) {
		for _, malformed := range []lease.Change{lease.Finish(3, 3), lease.Finish(0, lease.End), lease.Restart(-1)[0], {Op: lease.Drop + 1}} {
			if _, err := r.Leases().Submit(r.t.Context(), "g", r.topic.Queues()[0], lease.Finish(0, 1), malformed); !errors.Is(err, ErrInvalid) {
				r.t.Errorf("%+v gets %v", malformed, err)
			}
		}
		must(r.t, r.Sync(r.t.Context()))
		if windows := r.Leases().Windows(); len(windows) > 0 {
			r.t.Errorf("the log has %+v", windows)
		}
	})
}

func TestLeasesWaitForARepairOfWhatTheReplayMissed(t *testing.T) {
	options := Options{SegmentSize: 256 << 10}
	dir := t.TempDir()
	fillForRepair(t, dir, options, repairedMessages, 1000)
	zeroFirstSegment(t, dir, 20_000, 100)
	away := func(context.Context, RepairRequest) ([]byte, error) { return nil, errors.New("it is away") }
	for _, c := range []struct {
		replication Replication
		want        error
	}{{Replication{Peers: func() []Peer { return []Peer{{"peer", away}} }}, ErrRepairing}, {Replication{}, nil}} {
		must(t, os.RemoveAll(checkpointPath(dir)))
		options.Replication = c.replication
		s, err := Open(dir, options)
		must(t, err)
		if _, err := s.Leases().Submit(t.Context(), "g", s.Topics()[0].Queues()[0], lease.Finish(0, 1)); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
		must(t, s.Close())
	}
}
