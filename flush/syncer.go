package flush

import (
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// syncBytes is how much is written before an fsync is due, however long the interval. A device
// may serve nothing else while it empties its cache, which takes longer the more the cache holds.
const syncBytes = 4 << 20

// A syncer runs fsync in the modes whose writes are not durable by themselves: once every interval,
// after syncBytes, and on request. It runs beside the writer, which does not wait for it.
type syncer struct {
	config    Config
	out       *segment.Writer
	batcher   *batcher
	committer *Committer

	// wanted is the offset up to which somebody needs an fsync now.
	wanted       wait.Watermark
	wake         wait.Signal
	peakUnsynced atomic.Int64
}

// request asks for an fsync of the log below offset. A durable mode needs none.
func (s *syncer) request(offset int64) {
	if !s.config.Mode.Durable() && offset > s.committer.Durable() {
		s.wanted.Advance(offset)
		s.wake.Raise()
	}
}

// afterWrite asks for the fsync that a finished write makes due. A reader awaits the log below awaited.
func (s *syncer) afterWrite(awaited int64) {
	// An earlier request may have come before its bytes were written, so it is made again.
	wanted := max(awaited, s.wanted.Load())
	if written := s.committer.Applied(); written-max(wanted, s.committer.Durable()) >= syncBytes {
		wanted = written
	}
	s.request(wanted)
}

// run ends with one last fsync once the writer is done. It does so after a
// failed write too, for the sake of what was acknowledged before the failure.
func (s *syncer) run(writerDone <-chan struct{}) error {
	tick := time.NewTicker(s.config.Interval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-s.wake:
			if s.wanted.Load() <= s.committer.Durable() {
				continue
			}
		case <-writerDone:
			return s.syncApplied()
		}
		if err := s.syncApplied(); err != nil {
			return err
		}
	}
}

func (s *syncer) syncApplied() error {
	if s.committer.Applied() == s.committer.Durable() {
		return nil
	}
	offset := s.committer.stageApplied()
	started := time.Now()
	if err := s.out.Sync(offset); err != nil {
		return err
	}
	if s.config.Synced != nil {
		s.config.Synced(time.Since(started))
	}
	s.updatePeak()
	s.committer.advanceDurable(offset)
	return nil
}

// updatePeak runs just before the durable watermark advances, when the most is at risk.
func (s *syncer) updatePeak() {
	acknowledged := s.committer.Applied()
	if s.config.Mode == Memory {
		acknowledged = s.batcher.reservedEnd()
	}
	s.peakUnsynced.Store(max(s.peakUnsynced.Load(), acknowledged-s.committer.Durable()))
}
