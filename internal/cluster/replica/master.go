package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A master cannot tell from its own directory that it was emptied, or restored from an older
// copy. Only its slaves can show that, so three rules protect what they have:
//
//   - A starting master first copies whatever of its slaves' logs it lacks.
//   - A synchronous master writes nothing until every slave has called or is retired.
//     It serves reads meanwhile. So its log cannot diverge from that of a slave that it knows of.
//   - Where two logs have diverged all the same, the master stops, and both are kept.
//     A slave truncates only batches that a crash of the master explains.

const defaultSlaveWait = 2 * time.Second

var errDiverged = errors.New("this master has lost messages that its slave has, and has stored others since")

// A master is a node that leads by configuration.
type master struct {
	*localNode
	policy
	// firstEnd is where the log ended before this process wrote to it.
	firstEnd int64

	mu sync.Mutex
	// called has the addresses of the slaves whose logs were compared during a startup.
	called map[string]bool
	// hasLinked is set once a slave has linked. Until then no slave has what was written from firstEnd on.
	hasLinked bool
}

// RunMaster leads until ctx ends. A synchronous master waits for its slaves while they keep up.
// With none in sync it rejects sends, unless minInSync is 1.
func (m *Member) RunMaster(ctx context.Context, synchronous bool, minInSync int) error {
	ms := &master{
		localNode: newLocalNode(m), called: map[string]bool{},
		policy: policy{synchronous: synchronous, minInSync: max(minInSync, 2), mayGoAlone: minInSync == 1},
	}
	ms.isMaster = true
	slaveWait := cmp.Or(m.SlaveWait, defaultSlaveWait)
	return ms.run(ctx, func() error {
		ms.setHandler(respondStarting)
		start := startup{master: ms, slaveWait: slaveWait, ownEnd: -1}
		if err := ms.withFollowerStore(ctx, func(s *store.Store) error { return start.run(ctx, s) }); err != nil || ctx.Err() != nil {
			return err
		}
		ms.repair.knowsSet.Store(true)
		yielded, err := ms.lead(ctx, context.Background(), leaderConfig{
			policy: ms.policy, inSync: start.slaves, slaveOffsets: start.offsets, shouldYield: ms.shouldYield, onLink: ms.onLink,
		})
		if yielded {
			slaveWait = max(slaveWait, defaultSlaveWait) // that slave needs the time to call again
		}
		return err
	})
}

func (m *master) needsSlave() bool { return m.synchronous && !m.mayGoAlone }

func (m *master) markCalled(address string) (isFirstCall bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isFirstCall = !m.called[address]
	m.called[address] = true
	return isFirstCall
}

// onLink saves the slave's address before it gets a batch, so that the next start waits for it.
func (m *master) onLink() {
	m.mu.Lock()
	m.hasLinked = true
	m.mu.Unlock()
	_ = m.members.save() // saveRegularly logs why it fails
}

func (m *master) hasHadLink() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hasLinked
}

// awaitedSlaves returns the slaves that must call before the master may write.
func (m *master) awaitedSlaves() (addresses []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.needsSlave() || m.hasLinked {
		return nil
	}
	for _, member := range m.members.read().Members {
		if !m.called[member.Address] && !member.WasMaster && member.Address != m.Address {
			addresses = append(addresses, member.Address)
		}
	}
	return addresses
}

// mayWrite reports whether the master can lead without overruling a slave that has not called.
func (m *master) mayWrite(s *store.Store) bool {
	m.mu.Lock()
	heardNone := !m.hasLinked && len(m.called) == 0
	m.mu.Unlock()
	// A backup has no list of members. Sends fail without a slave, but pending messages would be delivered.
	if timers, halves := s.Pending(); m.needsSlave() && heardNone && timers.Count+halves.Count > 0 {
		return false
	}
	return len(m.awaitedSlaves()) == 0
}

// shouldYield reports whether a leading master must start anew: to copy the slave's log, or
// to wait for other slaves that this one knows of. It fails if the two logs have diverged.
func (m *master) shouldYield(ctx context.Context, s *store.Store, h hello) (bool, error) {
	if better, err := m.hasBetterLog(ctx, s, 0, h); better || err != nil {
		return better, err
	}
	if m.hasHadLink() || h.History.Origin != s.Replication().History().Origin {
		return false, nil
	}
	m.members.include(h.Members...)
	return slices.ContainsFunc(m.awaitedSlaves(), func(address string) bool { return address != h.Node.Address }), nil
}

// hasBetterLog reports whether the master should copy the slave's log. It fails if the slave's batches may
// have been acknowledged, and the master has other messages in their place that are committed, or below keep.
func (m *master) hasBetterLog(ctx context.Context, s *store.Store, keep int64, h hello) (bool, error) {
	own, theirs := m.info(s), h.History
	shared, related := own.History.SharedWith(theirs)
	isExpired := !related && theirs.Origin == own.History.Origin && theirs.End <= own.History.Start
	hasTail := m.isOwnSlave(h, own.History) && !h.Partial && !isExpired && theirs.End > max(shared, theirs.Start)
	// Even a tail that was never acknowledged is kept, if that costs no other replica anything.
	if hasTail && !m.hasHadLink() && shared >= m.firstEnd && shared > own.History.Start && !s.Replication().HasMessagesFrom(ctx, shared) {
		return true, nil
	}
	mustKeep := hasTail && !m.crashExplains(h, shared)
	if !mustKeep && !h.info().isBetter(own) {
		return false, nil
	}
	if _, err := yieldTo(ctx, s, keep, theirs); err == nil || !hasTail {
		return err == nil, nil
	}
	return false, fmt.Errorf("%w: %s has %d bytes from log offset %d on. To go on with those, move this directory aside and start on an empty one; "+
		"to go on with this log, do so with the slave's", errDiverged, h.Node.Address, theirs.End-shared, shared)
}

// isOwnSlave reports whether a slave got its log from this master, perhaps at an earlier address. That is
// not so after a promotion, where the operator has chosen this log over the old master's and its slaves'.
func (m *master) isOwnSlave(h hello, own store.History) bool {
	replaced := m.members.read().Master
	return h.Master == m.Address || h.Master != "" && h.Master != replaced && h.Node.Address != replaced && h.History.Origin == own.Origin
}

// crashExplains reports whether a slave may have got its batches from shared on just before this master crashed,
// and so before they were acknowledged. Only a synchronous master streams a batch that is not durable on it yet.
func (m *master) crashExplains(h hello, shared int64) bool {
	file := m.members.read()
	// A master that needs a slave copies such batches before it writes, unless the slave was retired.
	if h.History.Committed > max(shared, h.History.Start) || m.needsSlave() && !slices.Contains(file.Retired, h.Node.Address) {
		return false
	}
	for _, epoch := range slices.Backward(h.History.Epochs) {
		if !slices.Contains(file.SyncEpochs, epoch.ID) {
			return false
		}
		if epoch.Start <= shared {
			break
		}
	}
	return true
}
