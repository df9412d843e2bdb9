package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A master cannot tell from its own directory that it was emptied, or restored from an older
// copy. Only its slaves can show that, so three rules protect what they have:
//
//   - A starting master first copies whatever of its slaves' logs it lacks.
//   - A synchronous master writes nothing until every slave has called or is retired.
//     It serves reads meanwhile. So its log cannot diverge from a slave's that it knows of.
//   - Where two logs have diverged all the same, the master stops, and both are kept.
//     A slave truncates only batches that a crash of the master explains.

// slaveWait is how long a starting master listens for its slaves before it serves.
const slaveWait = 2 * time.Second

var errSuperseded = errors.New("this master has lost messages that its slave has, and has stored others since")

// A master is a Member that leads by configuration.
type master struct {
	*Member
	rules rules
	// called holds the addresses of the slaves that have called during a startup.
	called    sync.Map
	anyCalled atomic.Bool
	// hadFollower is set once a slave has linked. Until then no slave has what this master wrote from firstEnd on.
	hadFollower atomic.Bool
	firstEnd    int64
	// ownEnd is where the log ended before the master copied from a slave. Anything below it may have been acknowledged.
	ownEnd int64
	// wantedEnd is where the log of a better slave ends.
	wantedEnd int64
}

// RunMaster leads until ctx ends. A synchronous master waits for its slaves while they keep up.
// With none in sync it refuses sends, unless minInSync is 1.
func (m *Member) RunMaster(ctx context.Context, synchronous bool, minInSync int) error {
	m.isMaster = true
	ms := &master{Member: m}
	return m.run(ctx, func() error {
		ms.rules = rules{waits: synchronous, copies: max(minInSync, 2), goesOnAlone: minInSync == 1, judge: ms.judge, onLink: ms.onLink}
		ms.ownEnd, ms.wantedEnd = -1, 0
		m.setGreeter(sayStarting)
		if err := m.reopening(ctx, func(s *store.Store) error { return ms.startUp(ctx, s) }); err != nil || ctx.Err() != nil {
			return err
		}
		m.knowsSet.Store(true)
		return m.lead(ctx, context.Background(), ms.rules)
	})
}

func (m *master) needsSlave() bool { return m.rules.waits && !m.rules.goesOnAlone }

// awaitedSlaves returns the slaves that must call before the master may write.
func (m *master) awaitedSlaves() (addresses []string) {
	if !m.needsSlave() || m.hadFollower.Load() {
		return nil
	}
	for _, member := range m.roster.read().Members {
		if _, called := m.called.Load(member.Address); !called && !member.WasMaster && member.Address != m.Address {
			addresses = append(addresses, member.Address)
		}
	}
	return addresses
}

// mayWrite reports whether the master can lead without overruling a slave that has not called.
func (m *master) mayWrite(s *store.Store) bool {
	// A backup has no list of members. Sends fail without a slave, but pending messages would be delivered.
	timers, halves := s.Pending()
	awaitsAny := m.needsSlave() && !m.anyCalled.Load() && timers.Count+halves.Count > 0
	return !awaitsAny && len(m.awaitedSlaves()) == 0
}

// onLink saves the slave's name before it gets a batch, so that the next start waits for it.
func (m *master) onLink() {
	m.hadFollower.Store(true)
	m.anyCalled.Store(true)
	_ = m.saveRoster() // keepRoster reports why it cannot
}

// judge reports whether the master must not lead before it has copied the slave's log, or has
// heard the other slaves that this one knows of. It fails if the two logs cannot be reconciled.
func (m *master) judge(ctx context.Context, s *store.Store, h hello) (yield bool, err error) {
	if better, err := m.hasBetterLog(ctx, s, h); better || err != nil {
		return better, err
	}
	if m.hadFollower.Load() || h.History.Origin != s.History().Origin {
		return false, nil
	}
	m.roster.include(h.Members...)
	return slices.ContainsFunc(m.awaitedSlaves(), func(address string) bool { return address != h.Node.Address }), nil
}

// hasBetterLog reports whether the master should copy the slave's log. It fails if
// the master has stored messages of its own, and the slave's may have been acknowledged.
func (m *master) hasBetterLog(ctx context.Context, s *store.Store, h hello) (bool, error) {
	own, theirs := m.report(s), h.History
	shared, related := own.History.SharedWith(theirs)
	isExpired := !related && theirs.Origin == own.History.Origin && theirs.End <= own.History.Start
	hasTail := m.isOwnSlave(h, own.History) && !h.Partial && !isExpired && theirs.End > max(shared, theirs.Start)
	// Even a tail that was never acknowledged is kept, if that costs no other replica anything.
	if hasTail && !m.hadFollower.Load() && shared >= m.firstEnd && shared > own.History.Start && !s.HasMessagesFrom(ctx, shared) {
		return true, nil
	}
	mustKeep := hasTail && !m.crashExplains(h, shared)
	if !mustKeep && !h.report().isBetter(own) {
		return false, nil
	}
	if _, err := yieldTo(ctx, s, m.ownEnd, theirs); err == nil || !hasTail {
		return err == nil, nil
	}
	return false, fmt.Errorf("%w: %s has %d bytes from log offset %d on. To go on with those, move this directory aside and start on an empty one; "+
		"to go on with this log, do so with the slave's", errSuperseded, h.Node.Address, theirs.End-shared, shared)
}

// isOwnSlave reports whether a slave got its log from this master, perhaps at an earlier address. That is
// not so after a promotion, where the operator has chosen this log over the old master's and its slaves'.
func (m *master) isOwnSlave(h hello, own store.History) bool {
	replaced := m.roster.read().Master
	return h.Master == m.Address || h.Master != "" && h.Master != replaced && h.Node.Address != replaced && h.History.Origin == own.Origin
}

// crashExplains reports whether a slave may have got its batches from shared on just before this master crashed,
// and so before they were acknowledged. Only a synchronous master streams a batch that is not durable on it yet.
func (m *master) crashExplains(h hello, shared int64) bool {
	file := m.roster.read()
	// A master that needs a slave copies such batches before it writes, unless the slave was retired.
	if h.History.Committed > max(shared, h.History.Start) || m.needsSlave() && !slices.Contains(file.Retired, h.Node.Address) {
		return false
	}
	for _, epoch := range slices.Backward(h.History.Tenures) {
		if !slices.Contains(file.SyncEpochs, epoch.ID) {
			return false
		}
		if epoch.Start <= shared {
			break
		}
	}
	return true
}

// A slaveCall is a slave that waits for the starting master's response.
type slaveCall struct {
	conn  *conn
	hello hello
	done  chan struct{}
}

// startUp returns nil once the master may lead. Until then it takes from the slaves what it lacks: consumers'
// offsets, sound bytes for its damage, and the log that a power cut or a restore has taken from it.
func (m *master) startUp(ctx context.Context, s *store.Store) (err error) {
	end := s.History().End
	if m.firstEnd == 0 {
		m.firstEnd = end
	}
	if m.ownEnd < 0 || m.ownEnd > end {
		m.ownEnd = end
	}
	calls := make(chan slaveCall)
	open, stop := context.WithCancel(ctx)
	var readOnly sync.WaitGroup
	var serviceErr error
	defer func() {
		stop()
		readOnly.Wait()
		if serviceErr != nil {
			err = serviceErr
		}
	}()
	m.setGreeter(func(c *conn, h hello) {
		if call := (slaveCall{c, h, make(chan struct{})}); !h.StatusOnly && h.Term == 0 {
			select {
			case calls <- call:
				<-call.done
			case <-time.After(heartbeat):
			case <-open.Done():
			}
		}
		sayStarting(c, h)
	})
	defer m.setGreeter(sayStarting)
	reportLack := sync.OnceFunc(func() {
		m.Logger.Error("not serving until a slave has given the rest of its log", "end", s.History().End)
	})
	serveReadOnly := sync.OnceFunc(func() {
		m.Logger.Error("serving only reads until the slaves have called, since they may have newer messages: start them, or retire them with "+
			"`uringmq cluster --master "+m.Address+" --forget ADDRESS`", "slaves", strings.Join(m.awaitedSlaves(), " "))
		m.knowsSet.Store(true)
		readOnly.Go(func() {
			defer stop()
			side := offsets.OpenSide(s, m.Logger)
			serviceErr = errors.Join(m.Service.Follow(open, s, side), side.Save())
		})
	})
	for began := time.Now(); open.Err() == nil && s.Err() == nil; {
		own, late := s.History(), time.Since(began) > slaveWait
		switch {
		case !s.IsWhole() || own.End < m.wantedEnd:
			if late {
				reportLack()
			}
		case !m.mayWrite(s):
			if late {
				serveReadOnly()
			}
		case late, own.End > own.Start && m.hasMetAll() && !s.NeedsMending() && !s.AwaitsReplica():
			return nil
		}
		select {
		case <-s.Stale():
			return errStale
		case <-time.After(retryPause / 4):
		case call := <-calls:
			err := m.receive(ctx, s, call)
			close(call.done)
			if err != nil {
				return err
			}
		}
	}
	return s.Err()
}

func (m *master) hasMetAll() bool {
	return len(m.rules.inSync) > 0 && !slices.ContainsFunc(m.others(), func(address string) bool {
		return !slices.ContainsFunc(m.rules.inSync, func(n Node) bool { return n.Address == address })
	})
}

// receive returns an error only if the store must be closed.
func (m *master) receive(ctx context.Context, s *store.Store, call slaveCall) error {
	slave := call.hello
	better, err := m.hasBetterLog(ctx, s, slave)
	if err == nil && better {
		err = m.takeLog(ctx, s, call)
	}
	if err != nil {
		return err
	}
	m.called.Store(slave.Node.Address, true)
	m.anyCalled.Store(true)
	if slave.History.Origin != s.History().Origin {
		return nil
	}
	m.roster.retireFormerAddress(slave.Node, func(n Node) bool { return slices.Contains(m.rules.inSync, n) })
	m.roster.admit(slave.membership())
	m.roster.include(slave.Members...)
	// The first sends wait for this slave, instead of going without it.
	if r := &m.rules; !slices.Contains(r.inSync, slave.Node) && len(r.inSync) < maxMembers {
		r.offsets, r.inSync = append(r.offsets, slave.Offsets...), append(r.inSync, slave.Node)
	}
	return nil
}

func (m *master) takeLog(ctx context.Context, s *store.Store, call slaveCall) error {
	slave := call.hello
	reshape, err := yieldTo(ctx, s, m.ownEnd, slave.History)
	if err != nil {
		return err
	}
	m.wantedEnd = slave.History.End
	if reshape != nil {
		m.Logger.Warn("this master's log is empty or out of date; taking the slave's", "slave", slave.Node.Address)
		return reshape
	}
	defer call.conn.closeWith(ctx)()
	from := s.History().End
	if err = call.conn.welcome(welcome{Verdict: fetching, From: from}); err == nil {
		err = takeTail(ctx, s, call.conn)
	}
	m.firstEnd = s.History().End
	switch {
	case errors.As(err, new(*store.Reshape)):
		return err
	case err != nil:
		m.Logger.Warn("could not take the slave's longer log", "slave", slave.Node.Address, "error", err)
	default:
		m.Logger.Info("took the slave's longer log", "slave", slave.Node.Address, "bytes", s.History().End-from)
	}
	return nil
}
