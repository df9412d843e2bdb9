package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// slaveWait is how long a starting master listens for slaves that have gone on without it.
const slaveWait = 2 * time.Second

var errSuperseded = errors.New("this master has lost messages that its slave has, and has stored others since")

// RunSlave copies the master's log until ctx ends. Master returns its replica
// address, or "" if none is known, and is told whether the last one has failed.
func (m *Member) RunSlave(ctx context.Context, master func(failed bool) string) error {
	ctx, stop := context.WithCancel(ctx)
	var lending sync.WaitGroup
	defer lending.Wait()
	defer stop()
	lending.Go(func() { m.lendToMaster(ctx) })
	return m.run(ctx, func() error {
		return m.following(ctx, func(ctx context.Context, f *follower) error {
			for tries := 0; ; tries++ {
				// Asking the name servers is not for every try.
				if address := master(tries%10 == 9); address != "" {
					if err := f.attemptAsSlave(ctx, address); err != nil {
						return err
					}
				}
				if !pause(ctx, retryPause) {
					return nil
				}
			}
		})
	})
}

func (f *follower) attemptAsSlave(ctx context.Context, address string) error {
	f.master.Store(&address)
	f.knowsSet.Store(true)
	switch err := f.attempt(ctx, address, 0); {
	case errors.Is(err, errRefused) && f.roster.read().Master == address:
		// It has followed there before, so it is the master that has changed.
		if f.trouble != err.Error() {
			f.Logger.Error("the master has lost what this slave has; serving on without it. Keep this directory: it may be the only copy", "error", err)
			f.trouble = err.Error()
		}
	case !errors.Is(err, errResigned):
		return err
	}
	return nil
}

// RunMaster leads until ctx ends. A synchronous master waits for its slaves while they keep up.
// With none in sync it refuses sends, unless minInSync is 1.
func (m *Member) RunMaster(ctx context.Context, synchronous bool, minInSync int) error {
	m.isMaster = true
	return m.run(ctx, func() error {
		r := rules{waits: synchronous, copies: max(minInSync, 2), goesOnAlone: minInSync == 1}
		m.setGreeter(sayStarting)
		meeting := meeting{Member: m, rules: &r}
		if err := m.reopening(ctx, func(s *store.Store) error { return meeting.hold(ctx, s) }); err != nil || ctx.Err() != nil {
			return err
		}
		m.knowsSet.Store(true)
		return m.lead(ctx, context.Background(), r)
	})
}

// judge reports whether a follower has a better log, which this node could take. It fails
// for a slave of this master's that has one, if the master has stored messages of its own.
func (m *Member) judge(ctx context.Context, s *store.Store, h hello) (better bool, err error) {
	own, wasMaster := m.report(s), m.isMaster && h.Master == m.Address
	shared, _ := own.History.SharedWith(h.History)
	// A slave does not know that its last batches were acknowledged. They are kept if that costs no other copy anything.
	if wasMaster && !h.Partial && !m.hadFollower.Load() && h.History.End > shared && shared >= m.firstEnd && shared > own.History.Start && !s.HasMessagesFrom(ctx, shared) {
		return true, nil
	}
	if !h.report().isBetter(own) && (!wasMaster || h.Partial || h.History.Committed <= max(shared, h.History.Start)) {
		return false, nil
	}
	if _, err = yieldTo(ctx, s, h.History); err == nil || !wasMaster {
		return err == nil, nil
	}
	return false, fmt.Errorf("%w: %s has %d committed bytes from log offset %d on. To go on with those, move this directory aside and start on an empty one; "+
		"to go on with this log, do so with the slave's", errSuperseded, h.Node.Address, h.History.Committed-shared, shared)
}

// A meeting is a starting master's wait for its slaves. It takes from them what it lacks: consumers'
// offsets, sound bytes for its damage, and the log that a power cut or a new disk has taken from it.
type meeting struct {
	*Member
	*rules
	// owed is where the log of a better slave ends.
	owed int64
}

type visit struct {
	conn  *conn
	hello hello
	done  chan struct{}
}

func (m *meeting) hold(ctx context.Context, s *store.Store) error {
	if m.firstEnd == 0 {
		m.firstEnd = s.History().End
	}
	visits := make(chan visit)
	open, stop := context.WithCancel(ctx)
	defer stop()
	m.setGreeter(func(c *conn, h hello) {
		if v := (visit{c, h, make(chan struct{})}); !h.StatusOnly && h.Term == 0 {
			select {
			case visits <- v:
				<-v.done
			case <-time.After(heartbeat):
			case <-open.Done():
			}
		}
		sayStarting(c, h)
	})
	defer m.setGreeter(sayStarting)
	for began, told := time.Now(), false; ctx.Err() == nil && s.Err() == nil; {
		own, late := s.History(), time.Since(began) > slaveWait
		lacking := !s.IsWhole() || own.End < m.owed
		switch {
		case lacking && late && !told:
			m.Logger.Error("not serving until a slave has given the rest of its log", "end", own.End)
			told = true
		case lacking:
		case late, own.End > own.Start && m.hasMetAll() && !s.NeedsMending() && !s.AwaitsReplica():
			return nil
		}
		select {
		case <-s.Stale():
			return errStale
		case <-time.After(retryPause / 4):
		case v := <-visits:
			err := m.receive(ctx, s, v)
			close(v.done)
			if err != nil {
				return err
			}
		}
	}
	return s.Err()
}

func (m *meeting) hasMetAll() bool {
	return len(m.inSync) > 0 && !slices.ContainsFunc(m.others(), func(address string) bool {
		return !slices.ContainsFunc(m.inSync, func(n Node) bool { return n.Address == address })
	})
}

// receive returns an error only if the store must be closed.
func (m *meeting) receive(ctx context.Context, s *store.Store, v visit) error {
	slave := v.hello
	better, err := m.judge(ctx, s, slave)
	if err != nil {
		return err
	}
	if better {
		if err := m.takeLog(ctx, s, v); err != nil {
			return err
		}
	}
	if slave.History.Origin != s.History().Origin {
		return nil
	}
	m.roster.admit(membership{slave.Node, max(slave.Version, slave.Newest)})
	m.roster.include(slave.Members...)
	// The first sends wait for this slave, instead of going without it.
	if !slices.Contains(m.inSync, slave.Node) && len(m.inSync) < maxMembers {
		m.offsets, m.inSync = append(m.offsets, slave.Offsets...), append(m.inSync, slave.Node)
	}
	return nil
}

func (m *meeting) takeLog(ctx context.Context, s *store.Store, v visit) error {
	slave := v.hello
	reshape, err := yieldTo(ctx, s, slave.History)
	if err != nil {
		return err
	}
	if m.owed = slave.History.End; reshape != nil {
		m.Logger.Warn("this master's log is empty or out of date; taking the slave's", "slave", slave.Node.Address)
		return reshape
	}
	defer v.conn.closeWith(ctx)()
	from := s.History().End
	if err = v.conn.welcome(welcome{Verdict: fetching, From: from}); err == nil {
		err = takeTail(ctx, s, v.conn)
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
