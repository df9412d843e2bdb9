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

const (
	// maxDamagedRanges bounds the list. Further damage widens its last entry.
	maxDamagedRanges = 4096
	// repairWait is how long a read waits for the Repairer, well inside a client's timeout.
	repairWait = 2500 * time.Millisecond
	// backgroundTimeout is how long timers, transactions and retention wait for a replica that does not respond.
	backgroundTimeout = 10 * time.Minute
	// noTimeout is for consumers, who wait until the replica responds or is retired.
	noTimeout = time.Duration(1<<63 - 1)

	// A range that could not be repaired is requested again after a pause, which doubles up to one of the two limits.
	minBackoff        = 250 * time.Millisecond
	maxWaitingBackoff = 2 * time.Second
	maxLostBackoff    = 10 * time.Minute
)

// A repairState says what the replicas have said of a damaged range. It is saved as a number.
type repairState int

const (
	// untried has yet to be requested, or could not be written.
	untried repairState = iota
	// waiting means that no replica which responded has it, but one has not responded.
	waiting
	// lost means that no replica has it. It is still requested now and then.
	lost
)

// A damagedRange is a range of the log that awaits repair. Its exported fields are saved.
type damagedRange struct {
	segment.Range
	// Anchor may be a batch header, from which a scan can tell the range's padding from its damage.
	Anchor int64
	// InDerived says that derived structures were built without what the range held.
	InDerived bool `json:"InViews"`
	State     repairState

	// position is its file and offset, which the log can tell only until it expires.
	position segment.Damage
	// holes are the parts of it that are still damaged.
	holes          []segment.Range
	found, retryAt time.Time
	backoff        time.Duration
	// unreachable is the error of a replica that did not respond.
	unreachable error
}

func (d *damagedRange) covers(r segment.Range) bool {
	return slices.ContainsFunc(d.holes, func(h segment.Range) bool { return h.From <= r.From && r.To <= h.To })
}

// readError is what a read of the range gets. It is nil once the range counts as lost.
func (d *damagedRange) readError(timeout time.Duration) error {
	switch {
	case d.State == lost || time.Since(d.found) > timeout:
		return nil
	case d.unreachable != nil:
		return fmt.Errorf("%w: %w", ErrRepairing, d.unreachable)
	}
	return ErrRepairing
}

// damageTracker is told of all damage that is found in the log. In a store with replicas it
// keeps each damaged range until that is repaired or expires. A message in the range counts as
// lost only once every replica has said that it has no sound copy. Until then a reader gets
// ErrRepairing instead of being moved past it.
type damageTracker struct {
	*core
	files    *SideFiles
	reported damageLog

	// wake wakes the Repairer, and attempts counts that one's results.
	wake     wait.Signal
	attempts wait.Watermark
	// derivedIncomplete is set while the derived structures may lack what a replica has, or has supplied.
	derivedIncomplete atomic.Bool

	mu     sync.Mutex
	ranges []*damagedRange
	saved  damageFile
	dirty  bool
	// saveMu orders the writes of the file.
	saveMu wait.SlowLock
}

func newDamageTracker(c *core, files *SideFiles) *damageTracker {
	return &damageTracker{core: c, files: files, reported: damageLog{core: c}, wake: wait.NewSignal()}
}

// changed needs the lock.
func (t *damageTracker) changed() {
	t.dirty = true
	t.derivedIncomplete.Store(t.saved.StaleFrom != nil || slices.ContainsFunc(t.ranges, func(d *damagedRange) bool { return d.InDerived && d.State != lost }))
}

// A finder is what has met damage.
type finder int

const (
	// byRead knows that a frame begins at the range.
	byRead finder = iota
	byScan
	// byReplay is a scan that builds derived structures, which now lack what the range held.
	byReplay
)

// report logs and counts a damaged range.
func (t *damageTracker) report(r segment.Range) { t.reported.add(t.log.Locate(r.From, r.To-r.From)) }

// add reports a damaged range, and has it repaired if there are replicas.
func (t *damageTracker) add(r segment.Range, by finder) {
	t.report(r)
	if !t.hasPeers() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.covering(r); known != nil {
		if by == byReplay && !known.InDerived {
			known.InDerived = true
			t.changed()
		}
		return
	}
	d := &damagedRange{Range: r, Anchor: r.From, InDerived: by == byReplay}
	if n := len(t.ranges); n == maxDamagedRanges {
		last := t.ranges[n-1]
		d.Range = segment.Range{From: min(r.From, last.From), To: max(r.To, last.To)}
		d.Anchor, d.InDerived, t.ranges = min(r.From, last.Anchor), d.InDerived || last.InDerived, t.ranges[:n-1]
	} else if n > 0 && by != byRead {
		// The damage before this range may have taken the header of its batch.
		if last := t.ranges[n-1]; last.To <= r.From && r.From-last.To < segment.MaxBatchSize {
			d.Anchor = max(last.From, t.log.Start())
		}
	}
	t.track(d)
	t.changed()
	t.wake.Raise()
}

// track and covering need the lock.
func (t *damageTracker) track(d *damagedRange) {
	d.holes, d.position, d.found = []segment.Range{d.Range}, t.log.Locate(d.From, d.To-d.From), time.Now()
	t.ranges = append(t.ranges, d)
}

func (t *damageTracker) covering(r segment.Range) *damagedRange {
	if i := slices.IndexFunc(t.ranges, func(d *damagedRange) bool { return d.covers(r) }); i >= 0 {
		return t.ranges[i]
	}
	return nil
}

// status returns errRepaired for a range that was added and is sound again, nil if it is lost, or else why it is neither yet.
func (t *damageTracker) status(r segment.Range, timeout time.Duration) (isUntried bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.covering(r)
	if d == nil {
		return false, errRepaired
	}
	return d.State == untried, d.readError(timeout)
}

// awaitRepair waits a while for the Repairer's first try at ranges that were added. It returns
// nil if all of them are lost, errRepaired if the others are sound again, or else why one is neither yet.
func (t *damageTracker) awaitRepair(ctx context.Context, timeout time.Duration, ranges ...segment.Range) (outcome error) {
	if !t.hasPeers() {
		return nil
	}
	for _, r := range ranges {
		if err := t.awaitFirstTry(ctx, r, timeout); errors.Is(err, errRepaired) {
			outcome = err
		} else if err != nil {
			return err
		}
	}
	return outcome
}

func (t *damageTracker) awaitFirstTry(ctx context.Context, r segment.Range, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, repairWait)
	defer cancel()
	for {
		seen := t.attempts.Load()
		isUntried, err := t.status(r, timeout)
		if !isUntried || err == nil || t.attempts.Wait(ctx, seen+1) != nil {
			return err
		}
	}
}

// checkDerived returns ErrRepairing while the derived structures may lack messages that a replica has.
func (t *damageTracker) checkDerived(timeout time.Duration) error {
	if !t.derivedIncomplete.Load() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.ranges {
		if err := d.readError(timeout); d.InDerived && err != nil {
			return err
		}
	}
	if t.saved.StaleFrom != nil {
		return ErrRepairing
	}
	return nil
}

// hasState reports whether any range is in a state.
func (t *damageTracker) hasState(state repairState) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.ranges, func(d *damagedRange) bool { return d.State == state })
}

func (t *damageTracker) isInDerived(d *damagedRange) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return d.InDerived
}

// due lists the ranges whose backoff has ended.
func (t *damageTracker) due() (due []*damagedRange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.ranges {
		if !time.Now().Before(d.retryAt) {
			due = append(due, d)
		}
	}
	return due
}

func (t *damageTracker) resetBackoffs() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.ranges {
		d.retryAt, d.backoff = time.Time{}, 0
	}
	t.wake.Raise()
}

// recordAttempt takes the result of one try at a range: the holes that are left, the error
// of a replica that did not respond, and the error of this node's own disk.
func (t *damageTracker) recordAttempt(d *damagedRange, holes []segment.Range, unreachable, failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, limit := d.State, maxWaitingBackoff
	switch {
	case failure != nil:
		if was != lost {
			d.State = untried
		}
	case len(holes) == 0:
		t.ranges = slices.DeleteFunc(t.ranges, func(other *damagedRange) bool { return other == d })
		t.reported.forget(d.position)
		t.changed()
		return
	case unreachable != nil && was != lost:
		d.State, d.holes, d.unreachable = waiting, holes, unreachable
	default:
		d.State, d.holes, limit = lost, holes, maxLostBackoff
	}
	d.backoff = min(max(2*d.backoff, minBackoff), limit)
	d.retryAt = time.Now().Add(d.backoff)
	if d.State == was {
		return
	}
	t.changed()
	logger := t.logger.With("file", d.position.File, "offset", d.position.Position, "bytes", lengthOf(holes))
	switch d.State {
	case waiting:
		logger.Error("damaged data cannot be mended yet", "cause", unreachable)
	case lost:
		logger.Error("no replica has a sound copy of damaged data; it is stepped over")
	case untried:
	}
}

func lengthOf(ranges []segment.Range) (size int64) {
	for _, r := range ranges {
		size += r.To - r.From
	}
	return size
}
