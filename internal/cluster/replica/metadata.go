package replica

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// pollInterval is how often a member reads the ledger.
	pollInterval = 200 * time.Millisecond
	// pollBreak is too short for a state to be written, and the ledger to be restored to an older one.
	pollBreak = 2 * time.Second
	// lostTerms are skipped when the state is written again. A node that is away may have
	// led a few of which nobody else has heard, and name servers prefer the higher term.
	lostTerms = 100
)

// State is what the members of a set agree on. Before its first leader, its Term is 0.
type State struct {
	Term   int64 `json:"term"`
	Leader Node  `json:"leader"`
	// InSync includes the leader.
	InSync []Node `json:"in_sync"`
	// Committed is a position that was committed. A log that lacks it has gone back in time.
	// Nodes of version 1 ignore it, and write the state without it.
	Committed Position `json:"committed,omitzero"`
	// Revision rises with every change.
	Revision int64 `json:"-"`
}

// A Position is a log offset, with the epoch of the batch that ends there. Two logs that have it are the same up to it.
type Position struct {
	Epoch  uint64 `json:"epoch,string"`
	Offset int64  `json:"offset"`
}

func positionIn(epochs []store.Tenure, offset int64) Position {
	for _, epoch := range slices.Backward(epochs) {
		if epoch.Start < offset {
			return Position{epoch.ID, offset}
		}
	}
	return Position{}
}

// isIn reports whether a log reaches the position, or has expired it.
func (p Position) isIn(h store.History) bool {
	return p.Offset <= h.Start || p.Offset <= h.End && positionIn(h.Tenures, p.Offset) == p
}

func later(a, b Position) Position {
	if b.Offset > a.Offset {
		return b
	}
	return a
}

// isNewer goes by the term first, since revisions begin again in a ledger that was restored, and then so does a term.
func (s State) isNewer(other State) bool {
	return s.Term > other.Term || s.Term == other.Term && s.Leader == other.Leader && s.Revision > other.Revision
}

func (s State) isSame(other State) bool {
	return s.Term == other.Term && s.Leader == other.Leader && s.Revision == other.Revision
}

// A Ledger holds one State, and is linearizable until an operator empties or restores it.
type Ledger interface {
	Load(ctx context.Context) (State, error)
	// Swap stores next if the present Revision is next's, and returns what is stored afterwards.
	// After an error it may have happened, or may happen yet.
	Swap(ctx context.Context, next State) (now State, swapped bool, err error)
}

// A view is the newest State that a member knows.
type view struct {
	ledger Ledger
	logger *slog.Logger
	roster *roster
	// failing says that the last read has failed.
	failing atomic.Bool

	mu    sync.Mutex
	state State
	known bool
	// lost is what the ledger holds instead, if it has gone back.
	lost *State
	// The ledger has been read without a break from readFrom to readAt.
	readFrom, readAt time.Time
	// term ends when a higher one is read.
	term    context.Context
	endTerm context.CancelFunc
}

func newView(ledger Ledger, roster *roster, logger *slog.Logger) *view {
	v := &view{ledger: ledger, roster: roster, logger: logger}
	v.term, v.endTerm = context.WithCancel(context.Background())
	return v
}

func (v *view) poll(ctx context.Context) {
	for live := true; live; live = pause(ctx, pollInterval) {
		_, err := v.load(ctx)
		switch failing := v.failing.Swap(err != nil); {
		case err == nil:
			if failing {
				v.logger.Info("can read etcd again")
			}
		case !failing && ctx.Err() == nil:
			v.logger.Warn("cannot read etcd; until then there is no election, and the in-sync set stays as it is", "error", err)
		}
	}
}

func (v *view) load(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	before, _, _ := v.current()
	stored, err := v.ledger.Load(ctx)
	if err == nil {
		v.note(before, stored)
	}
	return stored, err
}

// note takes what the ledger held during a call. That cannot be older than what was known before it, unless the ledger has gone back.
func (v *view) note(before, stored State) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if now.Sub(v.readAt) > pollBreak {
		v.readFrom = now
	}
	v.readAt, v.known = now, true
	switch {
	case stored.isNewer(v.state) || stored.isSame(v.state):
		if v.lost != nil {
			v.logger.Info("etcd has the set's state again", "term", stored.Term)
		}
		v.lost = nil
		v.advance(stored)
	case !stored.isNewer(before) && !stored.isSame(before) && before.isSame(v.state):
		if v.lost == nil {
			v.logger.Error("etcd has lost the set's state, or gone back to an older one; the nodes will compare their logs, and write it again",
				"term", v.state.Term, "term_in_etcd", stored.Term)
		}
		v.lost, v.readFrom = &stored, now
	}
}

// learn takes a state that this node, or another, has read before.
func (v *view) learn(state State) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.advance(state)
}

func (v *view) advance(state State) {
	if !state.isNewer(v.state) {
		return
	}
	if state.Term != v.state.Term {
		v.endTerm()
		v.term, v.endTerm = context.WithCancel(context.Background())
	}
	// A new position alone is not worth an fsync of the roster.
	onlyPosition := state.Term == v.state.Term && len(state.InSync) > 1 && slices.Equal(state.InSync, v.state.InSync)
	v.state = state
	if onlyPosition {
		return
	}
	v.roster.change(func(f *rosterFile) { f.State, f.Revision = state, state.Revision })
	for _, n := range state.InSync {
		v.roster.include(membership{Node: n})
	}
}

func (v *view) isLost() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lost != nil
}

// hasWatchedSince reports whether every state since a moment has been seen.
func (v *view) hasWatchedSince(moment time.Time) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lost == nil && v.readFrom.Before(moment) && time.Since(v.readAt) < pollBreak
}

func (v *view) current() (state State, term context.Context, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.state, v.term, v.known
}

// swap stores next in the place of basis, which is the newest state that is known. It reads first, since a
// restored ledger uses its revisions again. Only a new term may replace what such a ledger holds.
func (v *view) swap(ctx context.Context, basis, next State) (swapped bool, err error) {
	stored, err := v.load(ctx)
	if err != nil {
		return false, err
	}
	if newest, _, _ := v.current(); !newest.isSame(basis) {
		return false, nil
	}
	if !stored.isSame(basis) {
		if next.Term == basis.Term {
			return false, errLedgerLost
		}
		next.Term += lostTerms
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	next.Revision = stored.Revision
	now, swapped, err := v.ledger.Swap(ctx, next)
	if err == nil {
		v.note(basis, now)
	}
	return swapped && err == nil, err
}
