package store

import (
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// Freeing a whole segment at once holds up the file system's journal, or the
	// device with its discards, and commits with them. So expired files are truncated
	// in steps, and in small ones while messages are arriving.
	truncatePause    = 10 * time.Millisecond
	busyTruncateStep = 512 << 10
	idleTruncateStep = 16 << 20
)

// run is the retention loop. Each round expires what is due, prepares the next segment if the log wants one, and frees a step of surplus space.
func (r *retention) run() {
	trimming := r.job("free what compression has saved")
	repeating := r.job("repeat the queues' ends for the replicas")
	expiring := r.job("expire old segments")
	redating := r.job("correct the times of pending messages")
	preparing := r.job("prepare the next segment")
	truncating := r.job("free expired segments")
	var truncatedAt time.Time
	var lastEnd int64 // where the log ended at the last step of truncation
	for wake, pause := r.log.Allocator.Demanded(), time.Duration(0); r.sleep(wake, pause); {
		wake, pause = r.log.Allocator.Demanded(), roundInterval
		r.clock.check()
		// The round decides this once, so that it never adds a segment for which expiry has made no room.
		needed := r.log.Allocator.NeedsSegment()
		r.outOfSpace = r.outOfSpace && needed
		// Incomplete derived structures may lack pending messages that expiry must relocate. A follower relocates nothing.
		if r.pipeline.Err() == nil && (r.options.Follows || r.damage.checkDerived(backgroundTimeout) == nil) {
			trimming.report(r.log.Allocator.Shrink())
			repeating.report(r.snapshotIfRequested())
			expiring.report(r.expire(needed))
			redating.report(r.redatePending())
		}
		if needed && r.log.Allocator.NeedsSegment() {
			err := r.log.Allocator.Preallocate()
			if disk.IsFull(err) && !r.outOfSpace && r.retained().Bytes > 0 {
				r.outOfSpace, pause = true, 0
				continue // expiring what is retained beyond its age can make room at once
			}
			r.outOfSpace = disk.IsFull(err)
			preparing.report(err)
			if err != nil {
				wake = nil
			} else if r.log.Allocator.NeedsSegment() {
				pause = 0
				continue // the next segment may reuse an expired file, so none is freed now
			}
		}
		if time.Since(truncatedAt) < truncatePause {
			pause = min(pause, truncatePause)
			continue
		}
		step := int64(idleTruncateStep)
		if end := r.pipeline.Reserved(); end != lastEnd {
			step, lastEnd = busyTruncateStep, end
		}
		keepSpare := !r.overSize(r.log.Start(), r.options.SegmentSize) && !r.checkpointer.outOfSpace.Load()
		more, err := r.log.Allocator.FreeSpares(step, keepSpare)
		truncating.report(err)
		if more && err == nil {
			truncatedAt, pause = time.Now(), min(pause, truncatePause)
		}
	}
}

func (r *retention) snapshotIfRequested() error {
	if r.damage.checkDerived(backgroundTimeout) != nil || !r.snapshotter.requested.Swap(false) {
		return nil
	}
	if err := r.snapshotter.write(priorityEmergency); err != nil {
		r.snapshotter.request()
		return err
	}
	r.derived.queues.skipsUnlogged.Store(false)
	return nil
}

// redatePending relocates all pending messages if some are dated in the future, which corrects when they are due.
func (r *retention) redatePending() error {
	latestStoreTime := &r.derived.pending.latestStoreTime
	latest := latestStoreTime.Load()
	if latest <= r.clock.nowMillis()+toleranceMillis || r.options.Follows {
		return nil
	}
	if _, err := r.relocate(r.pipeline.Committer.Applied()); err != nil {
		return err
	}
	latestStoreTime.CompareAndSwap(latest, 0)
	return nil
}
