package store

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// retentionLogInterval keeps a busy store at its size limit from flooding the log.
	retentionLogInterval = time.Minute
	// derivedHeadroom is the most free space that is kept for the queues, the indexes and the checkpoint.
	derivedHeadroom = 256 << 20
	// scanShare keeps the search for unread messages below one part in this many of the loop's time.
	scanShare = 100
)

// Retained is the part of the log that is past its age, and kept for the sake of unread messages.
type Retained struct {
	Bytes int64
	// Unread is by group, and within that in the order of topic and queue.
	Unread map[string][]Unread
}

// retention expires the log from its start, a segment at a time. A segment goes if
//
//   - it is past the retention age, and has nothing unread (see unread.go);
//   - it is past that age, and the disk is short of space or the age is strict; or
//   - the log would pass the retention size.
type retention struct {
	*core
	damage       *damageTracker
	clock        *storeClock
	derived      *derivedSet
	checkpointer *checkpointer
	agreement    *agreement
	catalog      *Catalog
	snapshotter  *snapshotter
	timers       *Timers
	transactions *Transactions

	published     atomic.Pointer[Retained]
	expiredUnread atomic.Int64

	// The rest belongs to the loop's goroutine.

	// outOfSpace says that the last segment could not be prepared for lack of space.
	outOfSpace bool
	// The last search for unread messages covered the log below scanned, and holds until scanDue.
	scanned int64
	scanDue time.Time
	// expiredEarly counts the bytes that the size limit has taken before their age, since loggedAt.
	expiredEarly int64
	loggedAt     time.Time
}

func (r *retention) retained() Retained {
	if retained := r.published.Load(); retained != nil {
		return *retained
	}
	return Retained{}
}

// expire drops the segments that are due, and makes room for another if one is about to be added.
func (r *retention) expire(adding bool) error {
	start := r.log.Start()
	aged, written := r.agedEnd(start) // a follower also dates its segments, for when it leads
	if r.options.Follows {
		return r.expireAsLeaderDid()
	}
	// A queue that cannot be read must not keep the disk from being freed, so scanErr comes last.
	read, scanErr := r.readEnd(start, aged)
	var extra, wanted int64
	if adding {
		extra = r.options.SegmentSize
	}
	if read < aged {
		wanted = r.spaceWanted()
	}
	if written < r.snapshotter.nextAllowed {
		written = r.snapshotter.covers
	}
	size := r.log.SizeFrom(start)
	cut := r.skipSegments(start, func(start, end int64) bool {
		freesWantedSpace := end <= aged && wanted > 0 && size-r.log.SizeFrom(start) < wanted
		return end <= written && (end <= read || freesWantedSpace || r.overSize(start, extra))
	})
	if cut == start {
		return scanErr
	}
	end, err := r.prepareExpiry(start, cut)
	if err != nil {
		return err
	}
	var lost []Unread
	if end > read || r.options.StrictRetention {
		lost, scanErr = unreadBelow(r.derived.catalog, end)
	}
	if err := r.log.Allocator.Expire(end); err != nil {
		return err
	}
	r.scanDue = time.Time{}
	r.derived.wake.Raise()
	r.logEarlyExpiry(end - aged)
	if err := r.recordLoss(lost, r.expiryCause(wanted)); err != nil {
		return fmt.Errorf("record the loss of unread messages: %w", err)
	}
	return scanErr
}

// expireAsLeaderDid is a follower's expiry. Its leader has already written the snapshot and relocated what is pending.
func (r *retention) expireAsLeaderDid() error {
	start := r.agreement.followerStart()
	if start <= r.log.Start() {
		return nil
	}
	defer r.derived.wake.Raise()
	return r.log.Allocator.Expire(start)
}

// skipSegments returns the start of the first segment, from start on, for which skip is false.
func (r *retention) skipSegments(start int64, skip func(start, end int64) bool) int64 {
	for {
		_, end, ok := r.log.Bounds(start)
		if !ok || !skip(start, end) {
			return start
		}
		start = end
	}
}

// agedEnd returns the end of the full segments that are past their age, and the end of the written log.
func (r *retention) agedEnd(start int64) (aged, written int64) {
	young, written := r.derived.times.firstYoung(start)
	// What is not committed yet is in no queue, and so would not count as unread.
	young = min(young, r.pipeline.Committer.Committed())
	return r.skipSegments(start, func(_, end int64) bool { return end <= young }), written
}

// readEnd returns the end of the aged segments that have nothing unread.
func (r *retention) readEnd(start, aged int64) (int64, error) {
	began := time.Now()
	switch {
	case aged == start || r.options.StrictRetention:
		r.published.Store(nil)
		return aged, nil
	case aged == r.scanned && began.Before(r.scanDue):
		return start, nil
	}
	unread, err := unreadBelow(r.derived.catalog, aged)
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
	read := r.skipSegments(start, func(_, end int64) bool { return end <= first.logOffset })
	if read < aged && r.retained().Bytes == 0 {
		r.logger.Info("keeping unread messages beyond their retention age, while the disk has room", "group", first.Group, "topic", first.Queue.topic.name)
	}
	r.published.Store(&Retained{Bytes: aged - read, Unread: byGroup})
	if read == start {
		r.scanned, r.scanDue = aged, began.Add(max(roundInterval/2, scanShare*time.Since(began)))
	}
	return read, nil
}

// spaceWanted is how much must be freed for sends to go on, or less than 1 if there is room.
func (r *retention) spaceWanted() (bytes int64) {
	spare := r.log.Allocator.SpareSize()
	if r.options.Space != nil {
		if space := r.options.Space(); space.Size > 0 {
			bytes = 2*(r.options.SegmentSize+r.log.Allocator.Headroom()) + min(derivedHeadroom, space.Size/20) - space.Free - spare
		}
	}
	// A quota does not show in the free space, but only in a failure.
	if spare == 0 && (r.outOfSpace || r.checkpointer.outOfSpace.Load()) {
		return max(bytes, 1)
	}
	return bytes
}

// overSize reports whether a log from start on would, with extra bytes, pass the
// retention size. That limit rises if it has been set too low for what is pending.
func (r *retention) overSize(start, extra int64) bool {
	limit := r.options.Retention().Size
	if pending := r.derived.pending; pending.count().Bytes > pending.byteLimitAt(limit) {
		limit = 2*pending.count().Bytes + workingSegments*r.options.SegmentSize
	}
	return limit > 0 && r.log.SizeFrom(start)+extra > limit
}

// prepareExpiry saves what must outlive the segments in [start, cut), and returns how far they can expire now.
func (r *retention) prepareExpiry(start, cut int64) (end int64, err error) {
	if r.snapshotter.covers < cut {
		if err := r.snapshotter.write(priorityEmergency); err != nil {
			return 0, err
		}
	}
	// The emergency space is enough to relocate one segment, so the rest wait for the next round.
	end = start
	for relocated := false; end < cut && !relocated; {
		_, end, _ = r.log.Bounds(end)
		if relocated, err = r.relocate(end); err != nil {
			return 0, fmt.Errorf("relocate pending messages: %w", err)
		}
	}
	// Old messages must not make way for new ones, or for copies, that a power cut could still take back.
	return end, r.syncAll(context.Background())
}

// relocate copies the pending messages below a log offset to the log's end, and reports whether there were any.
func (r *retention) relocate(below int64) (found bool, err error) {
	foundTimers, err := r.timers.relocate(below)
	if err != nil {
		return false, err
	}
	foundHalves, err := r.transactions.relocate(below)
	return foundTimers || foundHalves, err
}

func (r *retention) expiryCause(spaceWanted int64) string {
	switch {
	case spaceWanted > 0:
		return "the disk is short of space"
	case r.options.StrictRetention && r.options.Retention().Size == 0:
		return "the retention age is strict"
	case r.options.StrictRetention:
		return "the retention size, or the strict age"
	}
	return "the retention size"
}

func (r *retention) logEarlyExpiry(bytes int64) {
	r.expiredEarly += max(bytes, 0)
	if r.expiredEarly > 0 && time.Since(r.loggedAt) >= retentionLogInterval {
		r.logger.Warn("deleted messages before their retention age, to stay within the retention size",
			"bytes", r.expiredEarly, "retention_size", r.options.Retention().Size)
		r.expiredEarly, r.loggedAt = 0, time.Now()
	}
}
