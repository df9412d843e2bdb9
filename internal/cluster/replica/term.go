package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A leader records its committed position once a second while the log grows. But etcd keeps every
// revision unless it is told to compact, so after positionBurst writes there is one in each positionRefill.
const (
	positionInterval = time.Second
	positionBurst    = 600
	positionRefill   = 5 * time.Minute
)

// A term is an elected leader's right to change the State.
type term struct {
	number    int64
	leader    Node
	minInSync int
	watcher   *stateWatcher
	members   *membership
}

// canRecord is false while a write of the state would fail.
func (t *term) canRecord() bool { return !t.watcher.failing.Load() && !t.watcher.hasLostState() }

// recordInSync writes even a set that seems to be recorded already, so that no earlier swap can still happen.
func (t *term) recordInSync(ctx context.Context, followers []Node, committed Position) error {
	for {
		basis, _ := t.watcher.current()
		if basis.Term != t.number {
			return errDeposed
		}
		next := basis
		next.InSync = append(slices.Clip(followers), t.leader)
		next.Committed = later(basis.Committed, committed)
		if swapped, err := t.watcher.swap(ctx, basis, next); swapped || err != nil {
			return err
		}
	}
}

// refresh records the committed position and the members, if either is out of date. A budget, if there is one, limits the writes for a position.
func (t *term) refresh(ctx context.Context, committed Position, budget *rate.Limiter) {
	basis, _ := t.watcher.current()
	if basis.Term != t.number || !t.canRecord() {
		return
	}
	// The position of a leader that is alone does not matter: no other node could be asked for what it commits.
	hasAdvanced := len(basis.InSync) > 1 && committed.Offset > basis.Committed.Offset
	if !slices.Equal(basis.Members, t.members.all()) || hasAdvanced && (budget == nil || budget.Allow()) {
		next := basis
		next.Committed = later(basis.Committed, committed)
		_, _ = t.watcher.swap(ctx, basis, next) // the older position stays true, and the next call tries again
	}
}

// keepFresh calls refresh until ctx ends.
func (t *term) keepFresh(ctx context.Context, committed func() Position) {
	budget := rate.NewLimiter(rate.Every(positionRefill), positionBurst)
	for wait.Sleep(ctx, positionInterval) == nil {
		t.refresh(ctx, committed(), budget)
	}
}

// checkAlone must pass before the last follower is dropped. A leader that was cut off could
// otherwise believe a metadata store that was restored meanwhile, and has forgotten its successor.
func (t *term) checkAlone(followerHeardAt time.Time) error {
	if len(t.members.others()) < max(t.minInSync, 2) || t.watcher.hasWatchedSince(followerHeardAt) {
		return nil
	}
	return errors.New("neither etcd nor any follower was heard for a while, so another node may have been elected: waiting for a follower")
}
