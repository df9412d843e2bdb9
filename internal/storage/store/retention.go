package store

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/clock"
)

// The log expires from its start, a segment at a time. One goes if
//
//   - it is past the retention age, and has nothing unread (see unread.go);
//   - it is past that age, and the disk is short of space or the age is strict; or
//   - the log would pass the retention size.

const (
	// retentionLogInterval keeps a busy store at its size limit from flooding the log.
	retentionLogInterval = time.Minute
	// viewsHeadroom is the most free space that is kept for the queues, the index and the checkpoint.
	viewsHeadroom = 256 << 20
	// scanShare keeps the search for unread messages below this fraction of the keeper's time.
	scanShare = 100
)

// HeldBack is the part of the log that is past its age, and kept for the sake of unread messages.
type HeldBack struct {
	Bytes int64
	// Unread is by group, and within that in the order of topic and queue.
	Unread map[string][]Unread
}

// retention belongs to the keeper, but for the two fields that it publishes.
type retention struct {
	heldBack      atomic.Pointer[HeldBack]
	expiredUnread atomic.Int64

	// scanned is the offset below which heldBack is known, until scanDue.
	scanned int64
	scanDue time.Time

	expiredEarly int64
	loggedAt     time.Time
}

// HeldBack is up to date to about a second. The caller must not change it.
func (s *Store) HeldBack() HeldBack {
	if held := s.retention.heldBack.Load(); held != nil {
		return *held
	}
	return HeldBack{}
}

// dateSegments starts the age of the segments that were written since its last call. The pipeline must be frozen.
func (s *Store) dateSegments() clock.State {
	now := s.clock.Tick()
	for i := range s.views.newest {
		if t := &s.views.newest[i]; !t.Dated {
			t.Dated, t.Elapsed = true, now.Elapsed
		}
	}
	return now
}

// agedEnd returns where the written log ends, and where the full segments that are past their age do.
func (s *Store) agedEnd(start int64) (written, aged int64) {
	young := start
	s.pipeline.Frozen(func(applied int64) {
		written = applied
		s.views.newest = slices.DeleteFunc(s.views.newest, func(t segmentTime) bool { return t.Start < start })
		now, age := s.dateSegments().Elapsed, s.options.RetentionAge
		if i := slices.IndexFunc(s.views.newest, func(t segmentTime) bool { return now-t.Elapsed <= age }); age > 0 && i >= 0 {
			young = s.views.newest[i].Start
		} else if age > 0 {
			young = applied
		}
	})
	// What is not committed yet is in no queue, and so would not count as unread.
	young = min(young, s.pipeline.Committed())
	return written, s.advance(start, func(_, end int64) bool { return end <= young })
}

// advance returns the start of the first segment, from start on, that does not pass.
func (s *Store) advance(start int64, passes func(start, end int64) bool) int64 {
	for {
		_, end, ok := s.log.Bounds(start)
		if !ok || !passes(start, end) {
			return start
		}
		start = end
	}
}

// readEnd returns the end of the aged segments that have nothing unread.
func (s *Store) readEnd(start, aged int64) (int64, error) {
	r, began := &s.retention, time.Now()
	switch {
	case aged == start || s.options.StrictRetention:
		r.heldBack.Store(nil)
		return aged, nil
	case aged == r.scanned && began.Before(r.scanDue):
		return start, nil
	}
	unread, err := s.unreadBelow(aged)
	if err != nil {
		return start, fmt.Errorf("look for unread messages: %w", err)
	}
	first, byGroup := Unread{logOffset: aged}, map[string][]Unread{}
	for _, u := range unread {
		byGroup[u.Group] = append(byGroup[u.Group], u)
		if u.logOffset < first.logOffset {
			first = u
		}
	}
	read := s.advance(start, func(_, end int64) bool { return end <= first.logOffset })
	if read < aged && s.HeldBack().Bytes == 0 {
		s.logger.Info("keeping unread messages beyond their retention age, while the disk has room", "group", first.Group, "topic", first.Queue.topic.name)
	}
	r.heldBack.Store(&HeldBack{Bytes: aged - read, Unread: byGroup})
	if read == start {
		r.scanned, r.scanDue = aged, began.Add(max(roundInterval/2, scanShare*time.Since(began)))
	}
	return read, nil
}

// spaceWanted is how much must be freed for sends to go on, or less than 1 if there is room.
func (s *Store) spaceWanted() (bytes int64) {
	spare := s.log.SpareSize()
	if s.options.Space != nil {
		if space := s.options.Space(); space.Size > 0 {
			bytes = 2*(s.options.SegmentSize+s.log.HeldBack()) + min(viewsHeadroom, space.Size/20) - space.Free - spare
		}
	}
	// A quota shows only in a failure.
	if spare == 0 && (s.keeper.outOfSpace || s.filer.outOfSpace.Load()) {
		return max(bytes, 1)
	}
	return bytes
}

// overSize reports whether a log from start on would, with extra bytes, pass the size limit.
func (s *Store) overSize(start, extra int64) bool {
	return s.options.RetentionSize > 0 && s.log.SizeFrom(start)+extra > s.sizeLimit()
}

// expire drops the segments that are due, with room for another if one is about to be added.
func (s *Store) expire(adding bool) error {
	start := s.log.Start()
	written, aged := s.agedEnd(start) // a follower needs the ages once it leads
	if s.options.Follows {
		return s.expireAsLeaderDid()
	}
	// A queue that cannot be read must not keep the disk from being freed.
	read, scanErr := s.readEnd(start, aged)
	var extra, wanted int64
	if adding {
		extra = s.options.SegmentSize
	}
	if read < aged {
		wanted = s.spaceWanted()
	}
	if written < s.keeper.snapshotDue {
		written = s.keeper.snapshotCovers
	}
	size := s.log.SizeFrom(start)
	cut := s.advance(start, func(start, end int64) bool {
		return end <= written && (end <= read || end <= aged && wanted > 0 && size-s.log.SizeFrom(start) < wanted || s.overSize(start, extra))
	})
	if cut == start {
		return scanErr
	}
	end, err := s.prepareExpiry(start, cut)
	if err != nil {
		return err
	}
	var lost []Unread
	if end > read || s.options.StrictRetention {
		lost, scanErr = s.unreadBelow(end)
	}
	if err := s.log.Expire(end); err != nil {
		return err
	}
	s.retention.scanDue = time.Time{}
	s.filer.wake.Raise()
	s.logEarlyExpiry(end - aged)
	if err := s.recordLoss(lost, s.expiryCause(wanted)); err != nil {
		return fmt.Errorf("record the loss of unread messages: %w", err)
	}
	return scanErr
}

// prepareExpiry saves what must outlive the segments from start on, and returns how far they can go now.
func (s *Store) prepareExpiry(start, cut int64) (end int64, err error) {
	if s.keeper.snapshotCovers < cut {
		if err := s.snapshot(flush.Vital); err != nil {
			return 0, err
		}
	}
	// The reserve has room to carry one segment, so the rest wait for the next round.
	end = start
	for carried := false; end < cut && !carried; {
		_, end, _ = s.log.Bounds(end)
		if carried, err = s.carry(end); err != nil {
			return 0, fmt.Errorf("carry pending messages forward: %w", err)
		}
	}
	// Old messages must not make way for new ones, or for copies, that a power cut could still take back.
	return end, s.Sync(context.Background())
}

func (s *Store) expiryCause(spaceWanted int64) string {
	switch {
	case spaceWanted > 0:
		return "the disk is short of space"
	case s.options.StrictRetention && s.options.RetentionSize == 0:
		return "the retention age is strict"
	case s.options.StrictRetention:
		return "the retention size, or the strict age"
	}
	return "the retention size"
}

func (s *Store) logEarlyExpiry(bytes int64) {
	r := &s.retention
	r.expiredEarly += max(bytes, 0)
	if r.expiredEarly > 0 && time.Since(r.loggedAt) >= retentionLogInterval {
		s.logger.Warn("deleted messages before their retention age, to stay within the retention size",
			"bytes", r.expiredEarly, "retention_size", s.options.RetentionSize)
		r.expiredEarly, r.loggedAt = 0, time.Now()
	}
}
