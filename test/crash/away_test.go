package crash

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Random faults rarely bring a reader to damage just while every sound copy is out of reach, so this simulation arranges it.
func TestDamageWhileTheSlavesAreAway(t *testing.T) {
	const wanted, maxClusters = "reads that waited for a replica", 20
	counts := tally{}
	// A seed that is a multiple of four makes a master with two slaves.
	for seed := uint64(0); counts[wanted] == 0 && seed < 4*maxClusters; seed += 4 {
		deterministically(t, seed, func(t *testing.T) {
			c, end := newCluster(t, seed, counts)
			defer end()
			c.heal()
			time.Sleep(5 * time.Second)
			master := c.hosts[0]
			c.crash(c.hosts[1], false)
			c.crash(c.hosts[2], false)
			if c.damage(master, func(data []byte, at int) { data[at] ^= 1 }) && master.life != nil {
				master.life.readAll()
			}
			c.checkEnd()
			if t.Failed() {
				t.Fatalf("to replay this, run %s instead", t.Name())
			}
		})
	}
	counts.require(t, wanted)
}

// readAll reads the queue from its oldest message on, until it ends or a read fails.
func (l *life) readAll() {
	s, ctx := l.store.Load(), l.t.Context()
	if s == nil || len(s.Topics()) == 0 {
		return
	}
	q := s.Topics()[0].Queues()[0]
	var out store.Records
	defer out.Release()
	for from, end, err := q.Bounds(ctx); err == nil && from < end; from = out.Next {
		err = l.read(ctx, q, from, &out)
	}
}
