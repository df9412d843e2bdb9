package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A startup is a master's wait for its slaves. It takes from them what it lacks: consumers'
// offsets, sound bytes for its damage, and the log that a power cut or a restore has taken from it.
type startup struct {
	*master
	slaveWait time.Duration
	// ownEnd is where the log ended before the master copied from a slave, or -1
	// until that is known. Anything below it may have been acknowledged.
	ownEnd int64
	// wantedEnd is where the log of a better slave ends.
	wantedEnd int64
	// slaves have called, with these consumers' offsets.
	slaves  []Node
	offsets []offsets.Entry
}

// A slaveCall is a slave that waits for the starting master's response.
type slaveCall struct {
	conn  *conn
	hello hello
	done  chan struct{}
}

// run returns nil once the master may lead, or ctx has ended.
func (u *startup) run(ctx context.Context, s *store.Store) error {
	end := s.Replication().History().End
	u.firstEnd = cmp.Or(u.firstEnd, end)
	if u.ownEnd < 0 || u.ownEnd > end {
		u.ownEnd = end
	}
	ctx, stop := context.WithCancel(ctx)
	service, ctx := errgroup.WithContext(ctx)
	calls := make(chan slaveCall)
	u.setHandler(func(c *conn, h hello) {
		if call := (slaveCall{c, h, make(chan struct{})}); !h.StatusOnly && h.Term == 0 {
			select {
			case calls <- call:
				<-call.done
			case <-time.After(heartbeatInterval):
			case <-ctx.Done():
			}
		}
		c.respond(starting)
	})
	err := u.awaitSlaves(ctx, s, calls, func() {
		service.Go(func() error { return u.serveReads(ctx, s) })
	})
	u.setHandler(respondStarting)
	stop()
	return errors.Join(service.Wait(), err)
}

func (u *startup) awaitSlaves(ctx context.Context, s *store.Store, calls <-chan slaveCall, serveReads func()) error {
	serveReads = sync.OnceFunc(serveReads)
	logIncomplete := sync.OnceFunc(func() {
		u.Logger.Error("not serving until a slave has given the rest of its log", "end", s.Replication().History().End)
	})
	for began := time.Now(); ctx.Err() == nil && s.Err() == nil; {
		own, late := s.Replication().History(), time.Since(began) > u.slaveWait
		switch {
		case !s.Replication().IsWhole() || own.End < u.wantedEnd:
			if late {
				logIncomplete()
			}
		case !u.mayWrite(s):
			if late {
				serveReads()
			}
		case late, own.End > own.Start && u.haveAllCalled() && !s.Repair().Needed() && !s.Repair().AwaitsReplica():
			return nil
		}
		select {
		case <-s.Repair().Stale():
			return errStale
		case <-time.After(retryInterval / 4):
		case call := <-calls:
			err := u.handleCall(ctx, s, call)
			close(call.done)
			if err != nil {
				return err
			}
		}
	}
	return s.Err()
}

// serveReads serves consumers as a slave does, until ctx ends.
func (u *startup) serveReads(ctx context.Context, s *store.Store) error {
	u.Logger.Error("serving only reads until the slaves have called, since they may have newer messages: start them, or retire them with "+
		"`uringmq cluster --master "+u.Address+" --forget ADDRESS`", "slaves", strings.Join(u.awaitedSlaves(), " "))
	u.repair.knowsSet.Store(true)
	return serveFollower(ctx, u.Service, s, offsets.OpenSlave(s, u.Logger), u.Logger)
}

func (u *startup) haveAllCalled() bool {
	return len(u.slaves) > 0 && !slices.ContainsFunc(u.members.others(), func(address string) bool {
		return !slices.ContainsFunc(u.slaves, func(n Node) bool { return n.Address == address })
	})
}

// handleCall returns an error only if the store must be closed.
func (u *startup) handleCall(ctx context.Context, s *store.Store, call slaveCall) error {
	slave := call.hello
	better, err := u.hasBetterLog(ctx, s, u.ownEnd, slave)
	if err == nil && better {
		err = u.copyLog(ctx, s, call)
	}
	if err != nil {
		return err
	}
	// A slave that has seen this master commit more than it has proves a restore. Its list of members is then the
	// newer one. That counts only once, so that an operator can still retire a member for which the master waits.
	if u.markCalled(slave.Node.Address) && slave.Master == u.Address && slave.History.Committed > u.ownEnd {
		for _, member := range slave.Members {
			u.members.admit(member)
		}
	}
	// A retired slave is admitted only when it links, since until then it may have a tail to truncate.
	if slave.History.Origin != s.Replication().History().Origin || slices.Contains(u.members.read().Retired, slave.Node.Address) {
		return nil
	}
	u.members.retireFormerAddress(slave.Node, u.slaves)
	u.members.admit(slave.member())
	u.members.include(slave.Members...)
	// The first sends wait for this slave, instead of going without it.
	if !slices.Contains(u.slaves, slave.Node) && len(u.slaves) < maxMembers {
		u.slaves = append(u.slaves, slave.Node)
		u.offsets = append(u.offsets, slave.Offsets...)
	}
	return nil
}

func (u *startup) copyLog(ctx context.Context, s *store.Store, call slaveCall) error {
	slave := call.hello
	realignment, err := yieldTo(ctx, s, u.ownEnd, slave.History)
	if err != nil {
		return err
	}
	u.wantedEnd = slave.History.End
	if realignment != nil {
		u.Logger.Warn("this master's log is empty or out of date; taking the slave's", "slave", slave.Node.Address)
		return realignment
	}
	defer call.conn.closeWith(ctx)()
	from := s.Replication().History().End
	if err = call.conn.welcome(welcome{Result: fetching, From: from}); err == nil {
		err = receiveTail(ctx, s, call.conn)
	}
	u.firstEnd = s.Replication().History().End
	switch {
	case errors.As(err, new(*store.Realignment)):
		return err
	case err != nil:
		u.Logger.Warn("could not take the slave's longer log", "slave", slave.Node.Address, "error", err)
	default:
		u.Logger.Info("took the slave's longer log", "slave", slave.Node.Address, "bytes", u.firstEnd-from)
	}
	return nil
}
