package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/segment"
)

// A Hole is a range of a leader's log, from one batch boundary to another, that has
// damage which it cannot mend. A follower adds the range to its own log as damage,
// and then mends that like any other, which gives it the frames that are sound.
type Hole struct {
	segment.Range
	SegmentStart, SegmentEnd int64
	// Tenures are those that begin in it.
	Tenures []Tenure
}

func (h *Hole) Error() string {
	return fmt.Sprintf("the log is damaged between the offsets %d and %d", h.From, h.To)
}

// holeAt says why a stretch cannot be read: ErrMending, or a *Hole.
func (s *Store) holeAt(ctx context.Context, stretch segment.Stretch, limit int64, buffer []byte) error {
	damage, end, err := s.log.Check(ctx, segment.Range{From: stretch.Offset, To: min(limit, stretch.SegmentEnd)}, stretch.Offset+1)
	if err != nil {
		return err
	}
	for _, r := range damage {
		s.noteDamage(r, byScan)
	}
	for _, r := range damage {
		// A follower must not wait for a replica that is away: it will ask that one itself.
		if asking, err := s.flaws.verdictOn(r, noTimeout); s.options.Peers != nil && (asking || errors.Is(err, errMended)) {
			return ErrMending
		}
	}
	if len(damage) == 0 && s.log.ReadStretch(ctx, &stretch, limit, buffer) == nil {
		return ErrMending // which has just ended
	}
	hole := &Hole{Range: segment.Range{From: stretch.Offset, To: end}, SegmentStart: stretch.SegmentStart, SegmentEnd: stretch.SegmentEnd}
	hole.Tenures = slices.DeleteFunc(s.History().Tenures, func(t Tenure) bool {
		return t.Start >= end || t.Start < stretch.Offset-segment.HeaderSize
	})
	return hole
}

// FollowHole returns the *Reshape that adds a hole to a follower's log.
func (s *Store) FollowHole(ctx context.Context, h *Hole) error {
	if err := s.awaitSegment(ctx, h.SegmentStart, h.SegmentEnd); err != nil {
		return err
	}
	end := s.pipeline.Claimed()
	if h.From != max(end, h.SegmentStart+segment.HeaderSize) || h.To <= h.From || h.To > h.SegmentEnd || len(h.Tenures) > maxTenures {
		return fmt.Errorf("got damage from log offset %d to %d, and this log ends at %d", h.From, h.To, end)
	}
	return &Reshape{End: end, Hole: h}
}

func (s *Store) addHole(h *Hole) error {
	if err := s.loadDamageFile(); err != nil {
		return err
	}
	l := &s.flaws
	tenures := slices.Concat(l.saved.Tenures, h.Tenures)
	l.saved.Tenures, l.dirty = tenures[max(len(tenures)-maxTenures, 0):], true
	if err := s.saveDamageFile(); err != nil {
		return err
	}
	return s.log.Extend(h.Range)
}

// LacksQueueEnds reports whether damage may have hidden the newest messages of a follower's
// queues. Only its leader knows which offsets they had, and says so in a snapshot.
func (s *Store) LacksQueueEnds() (lacks bool) {
	if !s.options.Follows {
		return false
	}
	s.pipeline.Frozen(func(int64) {
		if lacks = len(s.views.unvouched()) > 0; !lacks {
			s.views.losses = nil
		}
	})
	return lacks
}

// RequestSnapshot has a leader repeat its topics, its state and its queues' ends in the log.
func (s *Store) RequestSnapshot() { s.keeper.snapshotWanted.Store(true) }

// snapshotIfWanted is for the keeper.
func (s *Store) snapshotIfWanted() error {
	if s.doubtOfViews(heldTimeout) != nil || !s.keeper.snapshotWanted.Swap(false) {
		return nil
	}
	err := s.snapshot(flush.Vital)
	if err != nil {
		s.RequestSnapshot()
	} else {
		s.keeper.guardUnlogged.Store(false)
	}
	return err
}

// mayCheckpoint is false while a replay could still make better views than these.
func (s *Store) mayCheckpoint() (bool, error) {
	if s.options.Peers == nil {
		return true, nil
	}
	if s.flaws.viewsInDoubt.Load() || s.keeper.guardUnlogged.Load() || s.LacksQueueEnds() {
		return false, nil
	}
	return true, s.saveDamageFile()
}

// HasMessagesFrom reports whether the log may have a message, held or not, from a batch boundary on.
func (s *Store) HasMessagesFrom(ctx context.Context, offset int64) bool {
	if s.enter() != nil {
		return true
	}
	defer s.leave()
	var search messageSearch
	return offset < s.log.Start() || s.log.Scan(ctx, offset, s.pipeline.Durable(), &search) != nil || search.damaged
}

type messageSearch struct{ damaged bool }

func (m *messageSearch) Damage(segment.Damage, int64, []byte) { m.damaged = true }

func (*messageSearch) Frame(_ int64, f segment.Frame) error {
	if hasRecord(f.Kind()) {
		return errFound
	}
	return nil
}
