package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/flush"
)

const (
	// Freeing a whole segment at once holds up the file system's journal, or the
	// device with its discards, and commits with them. So it goes in steps, small
	// ones while messages are arriving.
	shedPause    = 10 * time.Millisecond
	busyShedStep = 512 << 10
	idleShedStep = 16 << 20
	// earlyExpiryLogInterval keeps a busy store at its size limit from flooding the log.
	earlyExpiryLogInterval = time.Minute
)

// keeper is the state of the goroutine that prepares and expires segments.
type keeper struct {
	// snapshotCovers is the offset below which the log is repeated by a durable snapshot.
	snapshotCovers int64
	// snapshotDue keeps a large snapshot from filling the segments that call for the next.
	snapshotDue int64

	expiredEarly int64
	loggedAt     time.Time
}

func (s *Store) runKeeper() {
	expiring := trouble{logger: s.logger, job: "expire old segments"}
	preparing := trouble{logger: s.logger, job: "prepare the next segment"}
	shedding := trouble{logger: s.logger, job: "free expired segments"}
	trimming := trouble{logger: s.logger, job: "free what compression has saved"}
	var shedAt time.Time
	var shedBeside int64 // the log's end at the last step
	for wake, pause := s.log.Demanded(), time.Duration(0); s.rest(wake, pause); {
		wake, pause = s.log.Demanded(), roundInterval
		// Deciding once keeps a segment from being added with no room made for it.
		needed := s.log.NeedsSegment()
		if s.pipeline.Err() == nil {
			trimming.note(s.log.Trim())
			if err := s.expire(needed); s.background.Err() == nil {
				expiring.note(err)
			}
		}
		if needed && s.log.NeedsSegment() {
			if preparing.note(s.log.Prepare()); preparing.failing {
				wake = nil
			} else if s.log.NeedsSegment() {
				pause = 0
				continue // an expired file that is wanted next must not be freed now
			}
		}
		if time.Since(shedAt) < shedPause {
			pause = min(pause, shedPause)
			continue
		}
		step := int64(idleShedStep)
		if end := s.pipeline.Claimed(); end != shedBeside {
			step, shedBeside = busyShedStep, end
		}
		more, err := s.log.Shed(step, !s.overSize(s.log.Start(), s.options.SegmentSize))
		if shedding.note(err); more && err == nil {
			shedAt, pause = time.Now(), min(pause, shedPause)
		}
	}
}

// overSize reports whether a log from start on would, with extra bytes, pass the size limit.
func (s *Store) overSize(start, extra int64) bool {
	return s.options.RetentionSize > 0 && s.log.SizeFrom(start)+extra > s.sizeLimit()
}

// expire drops the full segments that are too old, and as many more as the
// size limit demands, with another segment if one is about to be added.
func (s *Store) expire(adding bool) error {
	if s.options.Follows {
		return s.expireAsLeaderDid()
	}
	var extra, written int64
	if adding {
		extra = s.options.SegmentSize
	}
	start := s.log.Start()
	unexpired := start // the oldest segment with a message that is still young
	s.pipeline.Frozen(func(applied int64) {
		written = applied
		s.views.newest = slices.DeleteFunc(s.views.newest, func(t segmentTime) bool { return t.Start < start })
		if age := s.options.RetentionAge; age > 0 {
			oldest := time.Now().Add(-age).UnixMilli()
			unexpired = applied
			if i := slices.IndexFunc(s.views.newest, func(t segmentTime) bool { return t.StoreTime >= oldest }); i >= 0 {
				unexpired = s.views.newest[i].Start
			}
		}
	})
	cut, last := start, written
	if written < s.keeper.snapshotDue {
		last = s.keeper.snapshotCovers
	}
	for {
		_, end, ok := s.log.Bounds(cut)
		if !ok || end > last || end > unexpired && !s.overSize(cut, extra) {
			break
		}
		cut = end
	}
	if cut == start {
		return nil
	}
	if s.keeper.snapshotCovers < cut {
		if err := s.snapshot(flush.Vital); err != nil {
			return err
		}
	}
	// The reserve has room to carry one segment, so the rest wait for the next round.
	var err error
	end := start
	for carried := false; end < cut && !carried; {
		_, end, _ = s.log.Bounds(end)
		if carried, err = s.carry(end); err != nil {
			return fmt.Errorf("carry pending messages forward: %w", err)
		}
	}
	// Old messages must not make way for new ones, or for copies, that a power cut could still take back.
	if err := s.Sync(context.Background()); err != nil {
		return err
	}
	if err := s.log.Expire(end); err != nil {
		return err
	}
	s.filer.wake.Raise()
	s.logEarlyExpiry(end - max(unexpired, start))
	return nil
}

func (s *Store) logEarlyExpiry(bytes int64) {
	k := &s.keeper
	if k.expiredEarly += max(bytes, 0); k.expiredEarly > 0 && time.Since(k.loggedAt) >= earlyExpiryLogInterval {
		s.logger.Warn("deleted messages before their retention age, to stay within the retention size",
			"bytes", k.expiredEarly, "retention_size", s.options.RetentionSize)
		k.expiredEarly, k.loggedAt = 0, time.Now()
	}
}
