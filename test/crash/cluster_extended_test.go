package crash

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// leasesInFlight is how many leases a cluster's consumer keeps open.
const leasesInFlight = 6

// isExtended says that the cluster has leases and recalls. Where a block is lost everywhere, nothing says which of those it held.
func (c *cluster) isExtended() bool { return !c.mayLose && c.seed%2 == 0 }

// A popTruth is what the one POP consumer of a cluster has been told.
type popTruth struct {
	// Every offset below leased has had a lease.
	leased int64
	// acks has the offsets that it has tried to acknowledge, and whether that was confirmed.
	acks map[int64]bool
}

func windowOf(s *store.Store) lease.Window {
	window := lease.NewWindow()
	for _, stored := range s.Leases().Windows() {
		for _, change := range stored.Changes {
			window.Apply(change, nil)
		}
	}
	return window
}

func (c *cluster) checkWindow(name string, window lease.Window, told popTruth) {
	for offset := range max(told.leased, window.Tail().From) {
		r := window.From(offset)
		confirmed, tried := told.acks[offset]
		switch isDone := r.From > offset; {
		case isDone && !tried:
			c.fail("%s is done with offset %d, which was never acknowledged", name, offset)
		case !isDone && confirmed:
			c.fail("%s has lost the ack of offset %d", name, offset)
		case !isDone && r.Attempts == 0:
			c.fail("%s has lost the lease of offset %d", name, offset)
		default:
			continue
		}
		return
	}
}

// lease goes on from the window that the leader has started with, as a broker does. That
// must have all that earlier leaders confirmed, once this one confirms a change of its own.
func (l *life) lease(ctx context.Context, s *store.Store, q *store.Queue) {
	window, random := windowOf(s), rand.New(rand.NewPCG(l.seed, 5))
	inherited, isChecked := window.Copy(), false
	l.mu.Lock()
	told := popTruth{l.truth.pop.leased, maps.Clone(l.truth.pop.acks)}
	l.mu.Unlock()
	for wait.Sleep(ctx, 150*time.Millisecond) == nil {
		next := window.Tail().From
		changes := []lease.Change{{Op: lease.Set, Range: lease.Range{From: next, To: next + 1, Lease: leaseOf('a')}}}
		acked := int64(-1)
		if open := slices.Collect(window.All()); len(open) > leasesInFlight {
			acked = open[random.IntN(leasesInFlight)].From
			changes = append(changes, lease.Finish(acked, acked+1))
		}
		if !l.tryAck(acked) {
			continue
		}
		receipt, err := s.Leases().Submit(ctx, popGroup, q, changes...)
		if err != nil {
			continue
		}
		for _, change := range changes {
			window.Apply(change, nil)
		}
		l.confirm(ctx, s, receipt, "acks replicated", func(t *truth) {
			t.pop.leased, t.pop.acks[acked] = max(t.pop.leased, next+1), true
			if !isChecked && told.leased > 0 {
				l.tally["leaders that took over leases"]++
				l.checkWindow(l.name, inherited, told)
			}
			isChecked = true
		})
	}
}

// tryAck reports false once the clients are to stop.
func (l *life) tryAck(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, tried := l.truth.pop.acks[offset]; !tried && !l.idle {
		l.truth.pop.acks[offset] = false
	}
	return !l.idle
}

func (l *life) recall(ctx context.Context, s *store.Store, topic *store.Topic, id string) {
	isPending := false
	receipt, err := s.Timers().Recall(ctx, topic, []byte(id), func(all []store.Timer) ([]store.Timer, error) {
		isPending = len(all) == 1 && all[0].State == store.TimerPending
		return all, nil
	})
	if err != nil || !isPending {
		return
	}
	l.confirm(ctx, s, receipt, "timers recalled", func(t *truth) {
		t.recalled[id] = true
		if _, delivered := t.offsetOf[id]; delivered {
			l.fail("%s has recalled the timer %s after its delivery", l.name, id)
		}
	})
}

// confirm changes the truth, under its lock, if a live process has had the write replicated.
func (l *life) confirm(ctx context.Context, s *store.Store, receipt store.Receipt, what string, change func(*truth)) {
	if s.Await(ctx, receipt) != nil || l.process.Dead() || !s.Replication().IsReplicated(receipt) {
		return
	}
	committed := s.Replication().Committed()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally[what]++
	l.truth.logEnd = max(l.truth.logEnd, committed)
	change(&l.truth)
}

// checkFeatureBit reads the manifest before a start can set the bit. A follower must have set it by itself.
func (c *cluster) checkFeatureBit(l *life) {
	log, err := segment.Open(l.process.Disk(), storeDir, 128<<10, false)
	if err != nil {
		c.fail("%s: %v", l.name, err)
		return
	}
	defer log.Close()
	if has := log.Manifest.IsExtended(); has && !c.isExtended() || !has && c.truth.pop.leased > 0 {
		c.fail("%s has the feature bit: %t, after %d leases", l.name, has, c.truth.pop.leased)
	}
}
