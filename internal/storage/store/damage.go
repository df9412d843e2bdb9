package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// A store with replicas tracks each damaged range until it is mended or expires.
// A message in it counts as lost only once every replica has said that it has no
// sound copy. Until then a reader gets ErrMending instead of being moved past it.

const (
	// maxFlaws bounds the list. Further damage widens its last entry.
	maxFlaws = 4096
	// mendWait is how long a read waits for the mender, inside a client's timeout.
	mendWait = 2500 * time.Millisecond
	// heldTimeout is how long timers, transactions and retention wait for a replica that does not answer.
	heldTimeout = 10 * time.Minute
	// noTimeout is for consumers, who wait until it answers or is retired.
	noTimeout = time.Duration(1<<63 - 1)
)

// ErrMending means that a read has met damage of which a replica may have a sound copy.
var ErrMending = errors.New("the log is damaged here, and is being mended")

// errMended has a read start again.
var errMended = fmt.Errorf("%w: try again", ErrMending)

type flawState int

const (
	// untried has yet to be asked for, or could not be written.
	untried flawState = iota
	// waiting is held by no replica that has answered, but one has not.
	waiting
	// lost is held by no replica. It is still asked for now and then.
	lost
)

// A flaw is a damaged range of the log. Its exported fields are saved.
type flaw struct {
	segment.Range
	// Anchor may be a stamp, from which a scan can tell the range's padding from its damage.
	Anchor int64
	// InViews says that views were made without what the range held.
	InViews bool
	State   flawState

	// place is where it lies, which the log can tell only until it expires.
	place segment.Damage
	// holes are what is left of it.
	holes          []segment.Range
	found, retryAt time.Time
	backoff        time.Duration
	// absent is the error of a replica that did not answer.
	absent error
}

func (f *flaw) covers(r segment.Range) bool {
	return slices.ContainsFunc(f.holes, func(h segment.Range) bool { return h.From <= r.From && r.To <= h.To })
}

type flawList struct {
	wake wait.Signal
	// changes counts the mender's results.
	changes wait.Watermark
	// viewsInDoubt is set while the views may lack what a replica has, or has given.
	viewsInDoubt atomic.Bool
	// stale is closed when the store must be opened again to make them anew.
	stale     chan struct{}
	staleOnce sync.Once

	mu    sync.Mutex
	flaws []*flaw
	saved damageFile
	dirty bool
	// saveMu orders the writes of the file.
	saveMu wait.SlowLock
}

// changed needs the lock.
func (l *flawList) changed() {
	l.dirty = true
	l.viewsInDoubt.Store(l.saved.StaleFrom != nil || slices.ContainsFunc(l.flaws, func(f *flaw) bool { return f.InViews && f.State != lost }))
}

// A source is what has met damage.
type source int

const (
	// byRead knows that a frame begins at the range.
	byRead source = iota
	byScan
	// byViews is a scan that makes views.
	byViews
)

// noteDamage reports a damaged range, and has it mended if there are replicas.
func (s *Store) noteDamage(r segment.Range, by source) {
	s.reportDamage(s.log.Locate(r.From, r.To-r.From))
	if s.options.Peers == nil {
		return
	}
	l := &s.flaws
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.flaws, func(f *flaw) bool { return f.covers(r) }); i >= 0 {
		if f := l.flaws[i]; by == byViews && !f.InViews {
			f.InViews = true
			l.changed()
		}
		return
	}
	f := &flaw{Range: r, Anchor: r.From, InViews: by == byViews, found: time.Now()}
	if n := len(l.flaws); n == maxFlaws {
		last := l.flaws[n-1]
		f.Range = segment.Range{From: min(r.From, last.From), To: max(r.To, last.To)}
		f.Anchor, f.InViews, l.flaws = min(r.From, last.Anchor), f.InViews || last.InViews, l.flaws[:n-1]
	} else if n > 0 && by != byRead {
		// The damage before it may have taken the stamp of its batch.
		if last := l.flaws[n-1]; last.To <= r.From && r.From-last.To < segment.MaxBatchSize {
			f.Anchor = max(last.From, s.log.Start())
		}
	}
	f.holes, f.place = []segment.Range{f.Range}, s.log.Locate(f.From, f.To-f.From)
	l.flaws = append(l.flaws, f)
	l.changed()
	l.wake.Raise()
}

// verdictOn returns errMended, nil if the range is lost, or else why it is neither yet.
func (l *flawList) verdictOn(r segment.Range, timeout time.Duration) (asking bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.flaws, func(f *flaw) bool { return f.covers(r) })
	if i < 0 {
		return false, errMended
	}
	return l.flaws[i].State == untried, l.flaws[i].pending(timeout)
}

func (f *flaw) pending(timeout time.Duration) error {
	switch {
	case f.State == lost || time.Since(f.found) > timeout:
		return nil
	case f.absent != nil:
		return fmt.Errorf("%w: %w", ErrMending, f.absent)
	}
	return ErrMending
}

// awaitMend is verdictOn for a range that was noted. It waits a while for the mender's first try.
func (s *Store) awaitMend(ctx context.Context, r segment.Range, timeout time.Duration) error {
	if s.options.Peers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, mendWait)
	defer cancel()
	for {
		seen := s.flaws.changes.Load()
		asking, err := s.flaws.verdictOn(r, timeout)
		if !asking || err == nil || s.flaws.changes.Wait(ctx, seen+1) != nil {
			return err
		}
	}
}

func rangeOf(slot *segment.Slot) segment.Range {
	return segment.Range{From: slot.Offset, To: slot.Offset + int64(slot.Size)}
}

// fetchMended is fetch for slots that are known to be frames. Those that it leaves nil are lost, or have expired.
func (s *Store) fetchMended(out *Records, timeout time.Duration) (err error) {
	for range maxAttempts {
		if err = s.fetch(out); err != nil || s.options.Peers == nil {
			return err
		}
		if err = s.mendSlots(s.background, out.slots, timeout); !errors.Is(err, errMended) {
			return err
		}
		for i := range out.slots {
			out.slots[i].Frame = nil
		}
	}
	return err
}

// mendSlots returns nil if all the slots without a frame are lost.
func (s *Store) mendSlots(ctx context.Context, slots []segment.Slot, timeout time.Duration) error {
	var damaged []segment.Range
	for i := range slots {
		if slot := &slots[i]; slot.Frame == nil && slot.Offset >= s.log.Start() {
			damaged = append(damaged, rangeOf(slot))
			s.noteDamage(rangeOf(slot), byRead)
		}
	}
	var outcome error
	for _, r := range damaged {
		if err := s.awaitMend(ctx, r, timeout); errors.Is(err, errMended) {
			outcome = err
		} else if err != nil {
			return err
		}
	}
	return outcome
}

// doubtOfViews is ErrMending while the views may lack messages that a replica has.
func (s *Store) doubtOfViews(timeout time.Duration) error {
	l := &s.flaws
	if !l.viewsInDoubt.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.flaws {
		if err := f.pending(timeout); f.InViews && err != nil {
			return err
		}
	}
	if l.saved.StaleFrom != nil {
		return ErrMending
	}
	return nil
}

// NeedsMending reports whether the store has damage that a replica has, or has yet to be asked for.
func (s *Store) NeedsMending() bool {
	l := &s.flaws
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.saved.StaleFrom != nil || slices.ContainsFunc(l.flaws, func(f *flaw) bool { return f.State == untried })
}

// AwaitsReplica reports whether the store has damage that only a replica which does not answer could mend.
func (s *Store) AwaitsReplica() bool {
	l := &s.flaws
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.flaws, func(f *flaw) bool { return f.State == waiting })
}

// Stale is closed once damage has been mended that the views were made without. The next Open makes them anew.
func (s *Store) Stale() <-chan struct{} { return s.flaws.stale }
