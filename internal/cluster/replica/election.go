package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// electionSilence is longer than silence, so that a leader drops a follower that it cannot reach before that one deposes it.
	electionSilence = 2 * time.Second
	// damageHandicap lets a node without damage win, if the only sound copy is on a node that is away.
	damageHandicap = 2 * time.Second
)

type election struct {
	*Member
	minInSync int
	// startedAt is the state that the directory remembered.
	startedAt State
	// obstacle is the last one that was logged.
	obstacle errNotYet
}

// RunElected follows and leads in turn until ctx ends. A send needs minInSync copies.
func (m *Member) RunElected(ctx context.Context, ledger Ledger, minInSync int) error {
	m.view = newView(ledger, &m.roster, m.Logger)
	e := election{Member: m, minInSync: minInSync}
	var polling sync.WaitGroup
	defer polling.Wait()
	// A leader that is stopping still has to know whether it is one.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	// What the ledger holds means something only beside what the directory remembers.
	watch := sync.OnceFunc(func() {
		e.startedAt = m.roster.read().State
		e.view.learn(e.startedAt)
		polling.Go(func() { e.view.poll(running) })
	})
	return m.run(ctx, func() error {
		defer m.greeter.Store(nil)
		var won State
		err := m.following(ctx, func(ctx context.Context, f *follower) (err error) {
			watch()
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
	var followed int64 // the term
	var canvassAt time.Time
	for resigned := false; ctx.Err() == nil; {
		state, term, known := e.view.current()
		if state.Term != followed {
			followed, f.heard, f.startingSince, resigned, e.obstacle = state.Term, time.Now(), time.Time{}, false, ""
		}
		if known {
			e.knowsSet.Store(true)
		}
		leaderless := resigned || time.Since(f.heard) > electionSilence
		if known && e.isSound(f) && !time.Now().Before(canvassAt) {
			won, err := e.stand(ctx, f, state, leaderless)
			obstacle, notYet := errors.AsType[errNotYet](err)
			if won.Term > 0 || err != nil && !notYet {
				return won, err
			}
			if notYet {
				canvassAt = time.Now().Add(heartbeat)
				e.explain(obstacle)
			}
		}
		if state.Term > 0 && state.Leader.Address != e.Address && term.Err() == nil {
			within, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(term, cancel)
			err := f.attempt(within, state.Leader.Address, state.Term)
			stop()
			if cancel(); errors.Is(err, errResigned) {
				resigned = true
				continue
			} else if err != nil {
				return State{}, err
			}
		} else if err := f.store.Err(); err != nil {
			return State{}, err
		}
		pause(ctx, retryPause/2)
	}
	return State{}, nil
}

func (e *election) isSound(f *follower) bool {
	return !f.store.NeedsMending() && (!f.store.AwaitsReplica() || time.Since(f.heard) > electionSilence+damageHandicap)
}

func (e *election) explain(obstacle errNotYet) {
	if obstacle != "" && obstacle != e.obstacle {
		e.Logger.Warn("the set has no leader, and this node cannot stand yet", "cause", string(obstacle))
		e.obstacle = obstacle
	}
}

// stand returns the state in which this node leads, if it has won.
func (e *election) stand(ctx context.Context, f *follower, state State, leaderless bool) (State, error) {
	entitled := e.mayStand(f, state, leaderless)
	// Any other node can lead only if the copies that the ledger lists are all gone.
	if !entitled && (!leaderless || state.Term == 0) {
		return State{}, nil
	}
	if err := f.store.Sync(ctx); err != nil {
		return State{}, f.store.Err()
	}
	// The old leader has failed this one, so it must catch up before it counts again.
	inSync := without(state.InSync, state.Leader, f.node())
	if !entitled || !e.view.hasWatchedSince(e.confirmed) {
		var err error
		if inSync, err = e.prepare(ctx, f, state); err != nil {
			return State{}, err
		}
	}
	own := f.store.History()
	next := State{Term: state.Term + 1, Leader: f.node(), InSync: append(inSync, f.node()), Committed: positionIn(own.Tenures, own.Committed)}
	if state.Committed.isIn(own) {
		next.Committed = later(next.Committed, state.Committed)
	}
	if won, _ := e.view.swap(ctx, state, next); !won { // the poll reports an error
		return State{}, nil
	}
	if now, _, _ := e.view.current(); now.Leader == f.node() {
		e.setGreeter(sayStarting)
		return now, nil
	}
	return State{}, nil
}

func (e *election) mayStand(f *follower, state State, leaderless bool) bool {
	if state.Term == 0 {
		// A node with messages gets a head start over empty ones, which would have to refuse it.
		h := f.store.History()
		return f.store.IsWhole() && (h.End > h.Start || leaderless)
	}
	return state.Leader == f.node() || leaderless && slices.Contains(state.InSync, f.node())
}

func without(nodes []Node, unwanted ...Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return slices.Contains(unwanted, n) })
}

// mayBeAlone keeps a leader that was cut off from believing a ledger that was restored meanwhile, and has forgotten its successor.
func (e *election) mayBeAlone(heard time.Time) error {
	if len(e.others()) < max(e.minInSync, 2) || e.view.hasWatchedSince(heard) {
		return nil
	}
	return errors.New("neither etcd nor any follower was heard for a while, so another node may have been elected: waiting for a follower")
}

func (e *election) leadTerm(ctx context.Context, won State) error {
	state, term, _ := e.view.current()
	if state.Term != won.Term {
		return nil
	}
	e.Logger.Info("elected", "term", won.Term)
	err := e.lead(ctx, term, rules{
		term: won.Term, waits: true, copies: e.minInSync, inSync: without(won.InSync, won.Leader),
		mayRecord:  func() bool { return !e.view.failing.Load() && !e.view.isLost() },
		ledgerLost: e.view.isLost, mayBeAlone: e.mayBeAlone, judge: e.hasBetterLog,
		recordCommitted: func(ctx context.Context, committed Position) {
			// What a leader commits alone is on no other node, so nobody could be asked for it.
			if basis, _, _ := e.view.current(); basis.Term == won.Term && len(basis.InSync) > 1 && committed.Offset > basis.Committed.Offset && !e.view.failing.Load() {
				next := basis
				next.Committed = committed
				_, _ = e.view.swap(ctx, basis, next) // the older position stays true
			}
		},
		record: func(ctx context.Context, followers []Node, committed Position) error {
			// It writes even what the ledger seems to hold already, so that no earlier swap can still happen.
			for {
				basis, _, _ := e.view.current()
				if basis.Term != won.Term {
					return errDeposed
				}
				next := basis
				next.InSync, next.Committed = append(slices.Clip(followers), won.Leader), later(basis.Committed, committed)
				if swapped, err := e.view.swap(ctx, basis, next); swapped || err != nil {
					return err
				}
			}
		},
	})
	if term.Err() != nil {
		e.Logger.Warn("deposed", "term", won.Term)
	}
	return err
}

// hasBetterLog reports whether a follower has a log that this leader should copy.
func (e *election) hasBetterLog(ctx context.Context, s *store.Store, h hello) (bool, error) {
	if !h.report().isBetter(e.report(s)) {
		return false, nil
	}
	_, conflict := yieldTo(ctx, s, 0, h.History)
	return conflict == nil, nil
}
