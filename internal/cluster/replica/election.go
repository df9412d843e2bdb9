package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// electionTimeout is longer than linkTimeout, so that a leader drops a follower that it cannot reach before that one deposes it.
	electionTimeout = 2 * time.Second
	// damagedDelay holds back a node whose damage only an absent member can repair, so that a sound node wins.
	damagedDelay = 2 * time.Second
)

// An election is a node that follows and leads in turn.
type election struct {
	*localNode
	watcher   *stateWatcher
	minInSync int
	// stateAtStart is the state that the directory remembered.
	stateAtStart State
	// currentAt is when the node last led, or heard a leader with which it had caught up. Zero means never.
	currentAt time.Time
	// loggedObstacle is the last one that was logged in this term.
	loggedObstacle obstacle
}

// RunElected follows and leads in turn until ctx ends. A send needs minInSync replicas.
func (m *Member) RunElected(ctx context.Context, metadata MetadataStore, minInSync int) error {
	e := &election{localNode: newLocalNode(m), minInSync: minInSync}
	e.watcher = newStateWatcher(metadata, &e.members, m.Logger)
	var background sync.WaitGroup
	defer background.Wait()
	// A leader that is stopping still has to know whether it is deposed.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	// The watcher starts from the directory's state, so that it notices a metadata store that holds an older one.
	startWatcher := sync.OnceFunc(func() {
		e.stateAtStart = e.members.read().State
		e.watcher.learn(e.stateAtStart, e.stateAtStart.Revision)
		background.Go(func() { e.watcher.run(running) })
	})
	return e.run(ctx, func() error {
		defer e.handler.Store(nil)
		var won State
		err := e.asFollower(ctx, e, func(ctx context.Context, f *follower) (err error) {
			startWatcher()
			if won.Term == 0 {
				won, err = e.followUntilElected(ctx, f)
			}
			return err
		})
		if err != nil || won.Term == 0 {
			return err
		}
		return e.leadTerm(ctx, won)
	})
}

// followUntilElected returns the zero State if ctx ends first.
func (e *election) followUntilElected(ctx context.Context, f *follower) (State, error) {
	var followedTerm int64
	var nextStand time.Time
	for resigned := false; ctx.Err() == nil; {
		known := e.watcher.hasRead()
		state, term := e.watcher.current()
		if state.Term != followedTerm {
			followedTerm, resigned, e.loggedObstacle = state.Term, false, ""
			f.heardAt, f.startingSince = time.Now(), time.Time{}
		}
		if known {
			e.repair.knowsSet.Store(true)
		}
		leaderless := resigned || time.Since(f.heardAt) > electionTimeout
		if known && isSound(f) && !time.Now().Before(nextStand) {
			won, err := e.stand(ctx, f, state, leaderless)
			if o, blocked := errors.AsType[obstacle](err); blocked {
				nextStand = time.Now().Add(heartbeatInterval)
				e.logObstacle(o)
			} else if won.Term > 0 || err != nil {
				return won, err
			}
		}
		err := f.store.Err()
		if state.Term > 0 && state.Leader.Address != e.Address && term.Err() == nil {
			err = followDuring(ctx, term, f, state)
		}
		if errors.Is(err, errResigned) {
			resigned = true
			continue
		} else if err != nil {
			return State{}, err
		}
		_ = wait.Sleep(ctx, retryInterval/2) // the loop notices the end of ctx
	}
	return State{}, nil
}

// followDuring follows the state's leader until the link or the term ends.
func followDuring(ctx, term context.Context, f *follower, state State) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	return f.tryFollow(ctx, state.Leader.Address, state.Term)
}

func isSound(f *follower) bool {
	return !f.store.Repair().Needed() && (!f.store.Repair().AwaitsReplica() || time.Since(f.heardAt) > electionTimeout+damagedDelay)
}

func (e *election) logObstacle(o obstacle) {
	if o != errTryAgain && o != e.loggedObstacle {
		e.Logger.Warn("the set has no leader, and this node cannot stand yet", "cause", string(o))
		e.loggedObstacle = o
	}
}

// stand tries to become the leader. It returns the new state if it has won.
func (e *election) stand(ctx context.Context, f *follower, state State, leaderless bool) (State, error) {
	eligible := isEligible(f, state, leaderless)
	// Any other node can lead only if the recorded in-sync replicas are all gone.
	if !eligible && (!leaderless || state.Term == 0) {
		return State{}, nil
	}
	if err := f.store.Sync(ctx); err != nil {
		return State{}, f.store.Err()
	}
	self := e.nodeOf(f.store)
	// The old leader must catch up with the new one before it counts again.
	inSync := without(state.InSync, state.Leader, self)
	if !eligible || !e.watcher.hasWatchedSince(e.currentAt) || !state.Committed.isIn(f.store.Replication().History()) {
		var err error
		c := candidate{election: e, store: f.store, state: state}
		if inSync, err = c.prepare(ctx); err != nil {
			return State{}, err
		}
	}
	own := f.store.Replication().History()
	next := State{Term: state.Term + 1, Leader: self, InSync: append(inSync, self), Committed: positionIn(own.Epochs, own.Committed)}
	if state.Committed.isIn(own) {
		next.Committed = later(next.Committed, state.Committed)
	}
	won, _ := e.watcher.swap(ctx, state, next) // the watcher logs that etcd fails
	if now, _ := e.watcher.current(); won && now.Leader == self {
		e.setHandler(respondStarting)
		return now, nil
	}
	return State{}, nil
}

func isEligible(f *follower, state State, leaderless bool) bool {
	if state.Term == 0 {
		// A node with messages gets a head start over empty ones, which would have to reject it.
		h := f.store.Replication().History()
		return f.store.Replication().IsWhole() && (h.End > h.Start || leaderless)
	}
	self := f.nodeOf(f.store)
	return state.Leader == self || leaderless && slices.Contains(state.InSync, self)
}

func without(nodes []Node, unwanted ...Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return slices.Contains(unwanted, n) })
}

func (e *election) leadTerm(ctx context.Context, won State) error {
	state, termCtx := e.watcher.current()
	if state.Term != won.Term {
		return nil
	}
	e.Logger.Info("elected", "term", won.Term)
	yielded, err := e.lead(ctx, termCtx, leaderConfig{
		policy:      policy{synchronous: true, minInSync: e.minInSync},
		inSync:      without(won.InSync, won.Leader),
		term:        &term{number: won.Term, leader: won.Leader, watcher: e.watcher, members: &e.members, minInSync: e.minInSync},
		shouldYield: e.hasBetterLog,
	})
	if termCtx.Err() != nil {
		e.Logger.Warn("deposed", "term", won.Term)
	}
	e.currentAt = time.Now()
	if yielded {
		e.currentAt = time.Time{}
	}
	return err
}

// hasBetterLog reports whether a follower has a log that this leader should copy.
func (e *election) hasBetterLog(ctx context.Context, s *store.Store, h hello) (bool, error) {
	if !h.info().isBetter(e.info(s)) {
		return false, nil
	}
	_, conflict := yieldTo(ctx, s, 0, h.History)
	return conflict == nil, nil
}
