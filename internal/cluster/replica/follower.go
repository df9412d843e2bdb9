package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// sideInterval is how often consumers' offsets go to the side file, and to the leader.
	sideInterval = time.Second
	// startPatience is how long a new leader may take to open its store before another may stand.
	startPatience = 15 * time.Second
)

var (
	errRefused  = errors.New("this node is refused as a replica")
	errResigned = errors.New("the leader has resigned")
	errDamaged  = errors.New("this node has to mend its log first")
)

// A follower is a member whose store is open for copying.
type follower struct {
	*Member
	store *store.Store
	side  *offsets.Side
	// heard is when a leader last showed that it is alive.
	heard time.Time
	// startingSince is when the leader first said that it is starting, or zero.
	startingSince time.Time
	// leaderAddress is what the node that last responded calls itself.
	leaderAddress string
	// trouble is the last one that was logged.
	trouble string
	// called is raised when a call has been accepted, or has found nobody.
	called wait.Signal
}

// following runs keep on the store, beside the service.
func (m *Member) following(ctx context.Context, keep func(context.Context, *follower) error) error {
	return m.reopening(ctx, func(s *store.Store) error {
		f := &follower{Member: m, store: s, side: offsets.OpenSide(s, m.Logger), heard: time.Now(), called: wait.NewSignal()}
		err := f.serveBeside(ctx, keep)
		return cmp.Or(f.side.Save(), err)
	})
}

func (f *follower) serveBeside(ctx context.Context, keep func(context.Context, *follower) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		f.awaitMaster(ctx)
		return f.Service.Follow(ctx, f.store, f.side)
	})
	group.Go(func() error {
		for failing := false; pause(ctx, sideInterval); {
			err := f.side.Save()
			if err != nil && !failing {
				f.Logger.Error("cannot save consumers' offsets; they are kept in memory", "error", err)
			}
			failing = err != nil
		}
		return nil
	})
	err := f.untilStale(ctx, keep)
	stop()
	return errors.Join(group.Wait(), err)
}

// awaitMaster gives a master that was emptied the time to yield. The name servers
// would otherwise show this slave a stranger under its name, to which it would have to give way.
func (f *follower) awaitMaster(ctx context.Context) {
	if f.roster.read().Master == "" {
		return
	}
	select {
	case <-f.called:
	case <-ctx.Done():
	case <-time.After(slaveWait):
	}
}

// untilStale ends keep with errStale once the views have to be made anew.
func (f *follower) untilStale(ctx context.Context, keep func(context.Context, *follower) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-f.store.Stale():
			stop(errStale)
		case <-ctx.Done():
		}
	}()
	err := keep(ctx, f)
	if err == nil && errors.Is(context.Cause(ctx), errStale) {
		return errStale
	}
	return err
}

func (f *follower) node() Node { return Node{f.Address, f.store.Incarnation()} }

// attempt follows a leader for as long as it can. It returns an error only if the
// store must be closed, or if the leader has resigned.
func (f *follower) attempt(ctx context.Context, address string, term int64) error {
	if f.store.NeedsMending() {
		f.heard = time.Now() // it has not been listening
		return f.store.Err()
	}
	err := f.follow(ctx, address, term)
	switch {
	case f.store.Err() != nil:
		return f.store.Err()
	case errors.As(err, new(*store.Reshape)), errors.Is(err, errRefused), errors.Is(err, errResigned):
		return err
	case err != nil && ctx.Err() == nil && f.trouble != address:
		f.Logger.Warn("cannot follow the leader; trying again", "leader", address, "error", err)
		f.trouble = address
	}
	return nil
}

func (f *follower) follow(ctx context.Context, address string, term int64) error {
	// The hello must tell of every batch that an earlier link brought.
	if err := f.store.Sync(ctx); err != nil {
		return err
	}
	own := f.report(f.store)
	h := hello{
		Node: own.Node, Namesrv: f.Namesrv, Term: term, History: own.History, Offsets: f.side.List(),
		Blank: own.Blank, Partial: own.Partial, Members: own.Members, Master: f.roster.read().Master, LacksQueueEnds: f.store.LacksQueueEnds(),
	}
	c, w, err := call(ctx, f.Dial, address, h)
	if err != nil || w.Verdict == streaming {
		f.called.Raise()
	}
	if err != nil {
		return err
	}
	defer c.closeWith(ctx)()
	f.leaderAddress = cmp.Or(w.Address, address)
	if w.Verdict == notLeading {
		return errors.New("it does not lead")
	}
	if w.Verdict == starting {
		if f.startingSince.IsZero() {
			f.startingSince = time.Now()
		}
		if time.Since(f.startingSince) < startPatience {
			f.heard = time.Now()
		}
		return nil
	}
	switch f.heard, f.startingSince = time.Now(), (time.Time{}); {
	case w.Verdict == fetching:
		return giveTail(ctx, f.store, c, w.From)
	case w.Verdict == reshaping && w.Reshape != nil:
		if w.Reshape.Origin == nil {
			f.Logger.Warn("dropping a tail that was never committed", "bytes", h.History.End-w.Reshape.End, "leader", address)
		} else if h.History.End > h.History.Start {
			f.Logger.Warn("starting afresh, since the leader no longer has what comes next", "leader", address)
		}
		return w.Reshape
	case w.Verdict != streaming:
		return fmt.Errorf("%w by %s: %s", errRefused, address, w.Reason)
	}
	if term == 0 {
		f.roster.change(func(file *rosterFile) { file.Master = f.leaderAddress })
	}
	if err := f.noteTerm(term); err != nil {
		return err
	}
	f.Logger.Info("following", "leader", address, "term", term, "from", h.History.End, "protocol", c.version)
	f.store.RetryMending()
	f.trouble = ""
	group, ctx := errgroup.WithContext(ctx)
	defer c.closeWith(ctx)()
	group.Go(func() error { return f.acknowledge(ctx, c) })
	group.Go(func() error { return f.take(ctx, c, w.End) })
	return group.Wait()
}

// take appends what the leader sends, without waiting for the writes. The leader's log ended at leaderEnd.
func (f *follower) take(ctx context.Context, c *conn, leaderEnd int64) error {
	for {
		k, payload, err := c.receive()
		if err != nil {
			return err
		}
		var taken []offsets.Position
		var members memberList
		f.heard = time.Now()
		if !f.confirmed.IsZero() || k == kindLog && f.hasCaughtUp(payload, leaderEnd) {
			f.confirmed = f.heard
		}
		switch {
		case k == kindLog, k == kindHole:
			err = takeLog(ctx, f.store, k, payload)
		case k == kindMembers && json.Unmarshal(payload, &members) == nil:
			f.roster.adopt(members)
			members.State.Revision = members.Revision
			if f.view != nil {
				f.view.learn(members.State)
			}
		case k == kindOffsets && json.Unmarshal(payload, &taken) == nil:
			f.side.Forget(taken)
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

// hasCaughtUp reports whether the log has all that its leader has committed. From then on it is as new as the ledger says.
func (f *follower) hasCaughtUp(logMessage []byte, leaderEnd int64) bool {
	h, _, err := parseLog(logMessage)
	return err == nil && f.store.Committed() >= max(leaderEnd, h.Committed)
}

func (f *follower) acknowledge(ctx context.Context, c *conn) error {
	for offered := (time.Time{}); ; {
		durable := f.store.Committed() // which on a follower is all that is durable
		if err := c.send(kindAck, be.AppendUint64(nil, uint64(durable)), nil); err != nil {
			return err
		}
		if time.Since(offered) >= sideInterval {
			if f.store.NeedsMending() {
				return errDamaged
			}
			if list := f.side.List(); len(list) > 0 {
				if err := sendJSON(c, kindOffsets, list); err != nil {
					return err
				}
			}
			offered = time.Now()
		}
		if err := withinHeartbeat(ctx, f.store.AwaitCommitted, durable+1); err != nil {
			return err
		}
	}
}

// withinHeartbeat waits for an offset, or else until the next heartbeat is due.
func withinHeartbeat(ctx context.Context, await func(context.Context, int64) error, offset int64) error {
	timed, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	if err := await(timed, offset); err != nil && timed.Err() == nil {
		return err
	}
	return ctx.Err()
}
