package store

import (
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// Freeing a whole segment at once holds up the file system's journal, or the
	// device with its discards, and commits with them. So it goes in steps, small
	// ones while messages are arriving.
	shedPause    = 10 * time.Millisecond
	busyShedStep = 512 << 10
	idleShedStep = 16 << 20
)

// keeper is the state of the goroutine that prepares and expires segments.
type keeper struct {
	// snapshotCovers is the offset below which the log is repeated by a durable snapshot.
	snapshotCovers int64
	// snapshotDue keeps a large snapshot from filling the segments that call for the next.
	snapshotDue int64

	// outOfSpace says that the last segment could not be prepared for lack of it.
	outOfSpace   bool
	clockDoubted bool

	snapshotWanted atomic.Bool
	// guardUnlogged says that queues have skipped offsets, and that the replicas cannot know it yet.
	guardUnlogged atomic.Bool
}

func (s *Store) runKeeper() {
	expiring := trouble{logger: s.logger, job: "expire old segments"}
	preparing := trouble{logger: s.logger, job: "prepare the next segment"}
	shedding := trouble{logger: s.logger, job: "free expired segments"}
	trimming := trouble{logger: s.logger, job: "free what compression has saved"}
	redating := trouble{logger: s.logger, job: "correct the times of pending messages"}
	repeating := trouble{logger: s.logger, job: "repeat the queues' ends for the replicas"}
	var shedAt time.Time
	var shedBeside int64 // the log's end at the last step
	for wake, pause := s.log.Demanded(), time.Duration(0); s.rest(wake, pause); {
		wake, pause = s.log.Demanded(), roundInterval
		s.tick()
		// Deciding once keeps a segment from being added with no room made for it.
		needed := s.log.NeedsSegment()
		s.keeper.outOfSpace = s.keeper.outOfSpace && needed
		// Views in doubt may lack held messages that expiry would have to carry. A follower carries nothing.
		if s.pipeline.Err() == nil && (s.options.Follows || s.doubtOfViews(heldTimeout) == nil) {
			trimming.note(s.log.Trim())
			if err := s.snapshotIfWanted(); s.background.Err() == nil {
				repeating.note(err)
			}
			if err := s.expire(needed); s.background.Err() == nil {
				expiring.note(err)
			}
			if err := s.redateHeld(); s.background.Err() == nil {
				redating.note(err)
			}
		}
		if needed && s.log.NeedsSegment() {
			err := s.log.Prepare()
			if disk.IsFull(err) && !s.keeper.outOfSpace && s.HeldBack().Bytes > 0 {
				s.keeper.outOfSpace, pause = true, 0
				continue // what is held back can make room at once
			}
			s.keeper.outOfSpace = disk.IsFull(err)
			preparing.note(err)
			if err != nil {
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
		more, err := s.log.Shed(step, !s.overSize(s.log.Start(), s.options.SegmentSize) && !s.filer.outOfSpace.Load())
		if shedding.note(err); more && err == nil {
			shedAt, pause = time.Now(), min(pause, shedPause)
		}
	}
}
