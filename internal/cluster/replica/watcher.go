package replica

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// probeInterval is the longest time between two reads of the metadata store. A watch tells of a
	// change at once, but its silence proves nothing: the store may be unreachable, or restored.
	probeInterval = time.Second
	// maxReadGap is too short for a state to be written, and the store then to be restored to an older one.
	maxReadGap = 2 * time.Second
	// lostTerms are skipped when a lost state is written again. A node that is away may have
	// led a few terms of which nobody else has heard, and name servers prefer the higher term.
	lostTerms = 100
)

// A stateWatcher has the newest State that a node knows, and notices when the metadata store loses it.
type stateWatcher struct {
	metadata MetadataStore
	members  *membership
	logger   *slog.Logger
	// failing says that the last read has failed.
	failing atomic.Bool

	mu    sync.Mutex
	state State
	// isLost says that the metadata store holds an older state than this one, or none.
	isLost bool
	// The metadata store has been read without a gap from readFrom to readAt.
	readFrom, readAt time.Time
	// term ends when a higher one is learnt.
	term    context.Context
	endTerm context.CancelFunc
}

func newStateWatcher(metadata MetadataStore, members *membership, logger *slog.Logger) *stateWatcher {
	w := &stateWatcher{metadata: metadata, members: members, logger: logger}
	w.term, w.endTerm = context.WithCancel(context.Background())
	return w
}

// run keeps the state up to date until ctx ends.
func (w *stateWatcher) run(ctx context.Context) {
	for {
		w.watch(ctx)
		if wait.Sleep(ctx, heartbeatInterval) != nil {
			return
		}
	}
}

// watch reads the state whenever it changes, and in each probeInterval. It returns when the watch cannot be trusted any more.
func (w *stateWatcher) watch(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changed := wait.NewSignal()
	background.Go(func() {
		defer stop()
		w.metadata.Watch(watching, changed.Raise)
	})
	for {
		probe := time.After(probeInterval)
		_, err := w.load(ctx)
		wasFailing := w.failing.Swap(err != nil)
		switch {
		case err == nil && wasFailing:
			w.logger.Info("can read etcd again")
		case err != nil && !wasFailing && ctx.Err() == nil:
			w.logger.Warn("cannot read etcd; until then there is no election, and the in-sync set stays as it is", "error", err)
		}
		if err != nil || w.hasLostState() {
			return
		}
		select {
		case <-watching.Done():
			return
		case <-changed:
		case <-probe:
		}
	}
}

func (w *stateWatcher) load(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	before, _ := w.current()
	stored, err := w.metadata.Load(ctx)
	if err == nil {
		w.observe(before, stored)
	}
	return stored, err
}

// observe takes what the metadata store held during a request. That cannot be
// older than what was known before the request, unless the store has gone back.
func (w *stateWatcher) observe(before, stored State) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Sub(w.readAt) > maxReadGap {
		w.readFrom = now
	}
	w.readAt = now
	switch {
	case stored.isNewer(w.state) || stored.isSame(w.state):
		if w.isLost {
			w.logger.Info("etcd has the set's state again", "term", stored.Term)
		}
		w.isLost = false
		w.advance(stored)
	case !stored.isNewer(before) && !stored.isSame(before) && before.isSame(w.state):
		if !w.isLost {
			w.logger.Error("etcd has lost the set's state, or gone back to an older one; the nodes will compare their logs, and write it again",
				"term", w.state.Term, "term_in_etcd", stored.Term)
		}
		w.isLost, w.readFrom = true, now
	}
}

// learn takes a state that this node, or another, has read before.
func (w *stateWatcher) learn(state State, revision int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state.Revision = revision
	w.advance(state)
}

func (w *stateWatcher) advance(state State) {
	old := w.state
	if !state.isNewer(old) {
		return
	}
	w.state = state
	if state.Term != old.Term {
		w.endTerm()
		w.term, w.endTerm = context.WithCancel(context.Background())
	} else if len(state.InSync) > 1 && slices.Equal(state.InSync, old.InSync) && slices.Equal(state.Members, old.Members) {
		return // a new committed position alone is not worth an fsync of the members' file
	}
	w.members.change(func(f *membersFile) { f.setState(state) })
}

// current returns the newest state, and a context that ends with its term.
func (w *stateWatcher) current() (State, context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state, w.term
}

// hasRead reports whether the metadata store has ever been read.
func (w *stateWatcher) hasRead() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.readAt.IsZero()
}

func (w *stateWatcher) hasLostState() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.isLost
}

// hasWatchedSince reports whether no state since a moment can have been written and lost unseen.
func (w *stateWatcher) hasWatchedSince(moment time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.isLost && w.readFrom.Before(moment) && time.Since(w.readAt) < maxReadGap
}

// swap replaces basis, which must be the newest state that is known. It reads first, since a metadata
// store that was restored uses its revisions again. Only a new term may replace what such a store holds.
func (w *stateWatcher) swap(ctx context.Context, basis, next State) (swapped bool, err error) {
	stored, err := w.load(ctx)
	if err != nil {
		return false, err
	}
	if newest, _ := w.current(); !newest.isSame(basis) {
		return false, nil
	}
	if !stored.isSame(basis) {
		if next.Term == basis.Term {
			return false, errStateLost
		}
		next.Term += lostTerms
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	next.Revision, next.Members = stored.Revision, w.members.all()
	now, swapped, err := w.metadata.Swap(ctx, next)
	if err != nil {
		return false, err
	}
	w.observe(basis, now)
	return swapped, nil
}
