package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// offsetsInterval is how often consumers' offsets go to the follower's own file, and to the leader.
	offsetsInterval = time.Second
	// leaderStartTimeout is how long a new leader may take to open its store before another node may stand.
	leaderStartTimeout = 15 * time.Second
)

var (
	errRejected = errors.New("this node is refused as a replica")
	errResigned = errors.New("the leader has resigned")
	errDamaged  = errors.New("this node has to repair its log first")
)

// A follower is a node whose store is open for copying a leader's.
type follower struct {
	*localNode
	// election is nil on a slave.
	election *election
	store    *store.Store
	side     *offsets.Slave
	// heardAt is when a leader last showed that it is alive.
	heardAt time.Time
	// startingSince is when the leader first said that it is starting, or zero.
	startingSince time.Time
	// leaderAddress is what the node that last responded calls itself.
	leaderAddress string
	// loggedProblem keeps a failure that repeats from being logged again.
	loggedProblem string
	// settled is raised when a leader has accepted the follower, or could not be reached.
	settled wait.Signal
}

// asFollower runs follow beside the service, on each opening of the store.
func (n *localNode) asFollower(ctx context.Context, e *election, follow func(context.Context, *follower) error) error {
	return n.withFollowerStore(ctx, func(s *store.Store) error {
		f := &follower{localNode: n, election: e, store: s, side: offsets.OpenSlave(s, n.Logger), heardAt: time.Now(), settled: wait.NewSignal()}
		ctx, stop := context.WithCancel(ctx)
		service, ctx := errgroup.WithContext(ctx)
		service.Go(func() error {
			f.awaitMaster(ctx)
			return serveFollower(ctx, n.Service, s, f.side, n.Logger)
		})
		err := untilStale(ctx, s, func(ctx context.Context) error { return follow(ctx, f) })
		stop()
		return errors.Join(service.Wait(), err)
	})
}

// serveFollower runs a follower's service, and saves the offsets that its consumers commit.
func serveFollower(ctx context.Context, service Service, s *store.Store, side *offsets.Slave, logger *slog.Logger) error {
	saving, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() {
		for failing := false; wait.Sleep(saving, offsetsInterval) == nil; {
			err := side.SaveIfDue()
			if err != nil && !failing {
				logger.Error("cannot save consumers' offsets; they are kept in memory", "error", err)
			}
			failing = err != nil
		}
	})
	err := service.Follow(ctx, s, side)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil // the service was still starting
	}
	stop()
	background.Wait()
	return errors.Join(err, side.Save())
}

// untilStale ends run with errStale once the store's derived structures have to be rebuilt.
func untilStale(ctx context.Context, s *store.Store, run func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-s.Repair().Stale():
			stop(errStale)
		case <-ctx.Done():
		}
	}()
	err := run(ctx)
	if err == nil && errors.Is(context.Cause(ctx), errStale) {
		return errStale
	}
	return err
}

// awaitMaster gives a master that was emptied the time to step down before this slave registers. The
// name servers would otherwise list another store under the slave's name, and the slave would have to stop.
func (f *follower) awaitMaster(ctx context.Context) {
	if f.members.read().Master == "" {
		return
	}
	select {
	case <-f.settled:
	case <-ctx.Done():
	case <-time.After(defaultSlaveWait):
	}
}

// tryFollow follows a leader for as long as it can. It returns an error only if the
// store must be closed, or if the leader has resigned.
func (f *follower) tryFollow(ctx context.Context, address string, term int64) error {
	if f.store.Repair().Needed() {
		f.heardAt = time.Now() // the leader's silence means nothing while the node is not listening
		return f.store.Err()
	}
	err := f.follow(ctx, address, term)
	switch {
	case f.store.Err() != nil:
		return f.store.Err()
	case errors.As(err, new(*store.Realignment)), errors.Is(err, errRejected), errors.Is(err, errResigned):
		return err
	case err != nil && ctx.Err() == nil && f.loggedProblem != address:
		f.Logger.Warn("cannot follow the leader; trying again", "leader", address, "error", err)
		f.loggedProblem = address
	}
	return nil
}

func (f *follower) follow(ctx context.Context, address string, term int64) error {
	// The hello must tell of every batch that an earlier link brought.
	if err := f.store.Sync(ctx); err != nil {
		return err
	}
	own := f.info(f.store)
	c, w, err := f.call(ctx, address, hello{
		Node: own.Node, Namesrv: f.Namesrv, GRPC: f.GRPC, Term: term, History: own.History, Offsets: f.side.List(),
		Blank: own.Blank, Partial: own.Partial, Members: own.Members, Master: f.members.read().Master, LacksQueueEnds: f.store.Replication().LacksQueueEnds(),
	})
	if err != nil || w.Result == streaming {
		f.settled.Raise()
	}
	if err != nil {
		return err
	}
	defer c.closeWith(ctx)()
	f.leaderAddress = cmp.Or(w.Address, address)
	switch w.Result {
	case notLeading:
		return errors.New("it does not lead")
	case starting:
		f.startingSince = cmp.Or(f.startingSince, time.Now())
		if time.Since(f.startingSince) < leaderStartTimeout {
			f.heardAt = time.Now()
		}
		return nil
	}
	f.heardAt, f.startingSince = time.Now(), time.Time{}
	switch {
	case w.Result == fetching:
		return sendTail(ctx, f.store, c, w.From)
	case w.Result == realigning && w.Realignment != nil:
		if w.Realignment.Origin == nil {
			f.Logger.Warn("dropping a tail that was never committed", "bytes", own.History.End-w.Realignment.End, "leader", address)
		} else if !own.isEmpty() {
			f.Logger.Warn("starting afresh, since the leader no longer has what comes next", "leader", address)
		}
		return w.Realignment
	case w.Result != streaming:
		return fmt.Errorf("%w by %s: %s", errRejected, address, w.Reason)
	}
	if term == 0 {
		f.members.change(func(file *membersFile) { file.Master = f.leaderAddress })
	}
	if err := f.members.saveTerm(term); err != nil {
		return err
	}
	f.Logger.Info("following", "leader", address, "term", term, "from", own.History.End, "protocol", c.version)
	f.store.Repair().Retry()
	f.loggedProblem = ""
	group, ctx := errgroup.WithContext(ctx)
	defer c.closeWith(ctx)()
	group.Go(func() error { return f.acknowledge(ctx, c) })
	group.Go(func() error { return f.receive(ctx, c, w.End) })
	return group.Wait()
}

// receive appends what the leader sends, without waiting for the writes. The leader's log ended at leaderEnd when the link began.
func (f *follower) receive(ctx context.Context, c *conn, leaderEnd int64) error {
	for {
		k, payload, err := c.receive()
		if err != nil {
			return err
		}
		f.heardAt = time.Now()
		if e := f.election; e != nil && (!e.currentAt.IsZero() || k == kindLog && f.hasCaughtUp(payload, leaderEnd)) {
			e.currentAt = f.heardAt
		}
		var committed []offsets.Entry
		var list memberList
		switch {
		case k == kindLog, k == kindHole:
			err = appendLog(ctx, f.store, k, payload)
		case k == kindMembers && json.Unmarshal(payload, &list) == nil:
			f.members.adopt(list)
			if f.election != nil {
				f.election.watcher.learn(list.State, list.Revision)
			}
		case k == kindOffsets && json.Unmarshal(payload, &committed) == nil:
			f.side.Forget(committed)
		case k == kindResign:
			err = errResigned
		default:
			err = errUnexpected(k)
		}
		if err != nil {
			return err
		}
	}
}

// hasCaughtUp reports whether the log has all that its leader has committed. From then on the node knows that its directory is current.
func (f *follower) hasCaughtUp(logMessage []byte, leaderEnd int64) bool {
	h, _, err := parseLog(logMessage)
	return err == nil && f.store.Replication().Committed() >= max(leaderEnd, h.Committed)
}

// acknowledge tells the leader how far the log is durable, and offers it the consumers' offsets.
func (f *follower) acknowledge(ctx context.Context, c *conn) error {
	var offeredAt time.Time
	for {
		durable := f.store.Replication().Committed() // a follower's store commits all that is durable
		if err := c.send(kindAck, be.AppendUint64(nil, uint64(durable)), nil); err != nil {
			return err
		}
		if time.Since(offeredAt) >= offsetsInterval {
			if f.store.Repair().Needed() {
				return errDamaged
			}
			if list := f.side.List(); len(list) > 0 {
				if err := sendJSON(c, kindOffsets, list); err != nil {
					return err
				}
			}
			offeredAt = time.Now()
		}
		if err := awaitOrHeartbeat(ctx, f.store.Replication().AwaitCommitted, durable+1); err != nil {
			return err
		}
	}
}

// awaitOrHeartbeat waits for an offset, or else until the next heartbeat is due.
func awaitOrHeartbeat(ctx context.Context, await func(context.Context, int64) error, offset int64) error {
	timed, cancel := context.WithTimeout(ctx, heartbeatInterval)
	defer cancel()
	if err := await(timed, offset); err != nil && timed.Err() == nil {
		return err
	}
	return ctx.Err()
}
