package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

const (
	// roundInterval is how often the background goroutines look for work
	// unasked, and how long they rest after a failure.
	roundInterval = time.Second
	// checkpointAge is how long a slowly growing log goes without a small checkpoint.
	checkpointAge = 30 * time.Second
	// A large one waits a second for each checkpointRate bytes of its size, up to maxCheckpointAge.
	checkpointRate   = 64 << 10
	maxCheckpointAge = 10 * time.Minute
	// checkpointShare keeps checkpoints below this fraction of the bytes written.
	checkpointShare = 16
)

// filer is the state of the goroutine that writes the views' files.
type filer struct {
	wake wait.Signal
	// rounds counts its successful rounds, and fails while they do.
	rounds wait.Watermark
	// checkpointDue is the log offset that brings the next checkpoint about.
	checkpointDue atomic.Int64
	outOfSpace    atomic.Bool

	checkpointed, checkpointSize int64
	checkpointTime, witnessTime  time.Time
	trimmed                      int64
	problem                      trouble
}

// A trouble logs when a repeated job starts to fail, and when it works again.
type trouble struct {
	logger  *slog.Logger
	job     string
	failing bool
}

func (t *trouble) note(err error) {
	if err != nil && !t.failing {
		t.logger.Error("cannot "+t.job+"; trying again every second", "error", err)
	} else if err == nil && t.failing {
		t.logger.Info("can " + t.job + " again")
	}
	t.failing = err != nil
}

// rest waits for wake or the end of pause, and reports whether the store is still open.
func (s *Store) rest(wake <-chan struct{}, pause time.Duration) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-wake:
	case <-timer.C:
	case <-s.background.Done():
	}
	return s.background.Err() == nil
}

func (s *Store) runFiler() {
	f := &s.filer
	f.checkpointTime = time.Now()
	f.problem = trouble{logger: s.logger, job: "write the queue, index and checkpoint files"}
	for wake := f.wake; s.rest(wake, roundInterval); {
		err := s.file(false)
		if s.background.Err() != nil {
			return
		}
		f.problem.note(err)
		f.outOfSpace.Store(disk.IsFull(err))
		if disk.IsFull(err) {
			err = fmt.Errorf("%w: no room for the queues and the index: %w", segment.ErrFull, err)
		}
		if f.rounds.Fail(err); err != nil {
			wake = nil
		} else {
			wake = f.wake
			f.rounds.Advance(f.rounds.Load() + 1)
		}
	}
}

func (s *Store) viewsBehind() bool {
	return s.queues.Behind() || s.index.Behind() || s.agenda.Behind()
}

func (s *Store) viewsOverloaded() bool {
	return s.queues.Overloaded() || s.index.Overloaded() || s.agenda.Overloaded()
}

// awaitFiler holds an append back while the views take too much memory.
func (s *Store) awaitFiler(ctx context.Context) error {
	for s.viewsOverloaded() {
		next := s.filer.rounds.Load() + 1
		s.filer.wake.Raise()
		if err := s.filer.rounds.Wait(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// file is one round of the filer. The last leaves nothing to replay.
func (s *Store) file(last bool) error {
	f := &s.filer
	if start := s.log.Start(); start > f.trimmed {
		// A failing filer may need the space.
		if more, err := s.trimViews(start, last || f.problem.failing); err != nil {
			return err
		} else if more {
			f.wake.Raise()
		} else {
			f.trimmed = start
		}
	}
	if err := s.spill(); err != nil {
		return err
	}
	// Beyond the manifest's witness, damage wider than a replay searches would pass for the log's end.
	if durable := s.pipeline.Durable(); durable-s.log.Witnessed() > segment.WidestGap(s.options.SegmentSize) && time.Since(f.witnessTime) >= roundInterval {
		if err := s.log.Witness(durable); err != nil {
			return err
		}
		f.witnessTime = time.Now()
	}
	applied := s.pipeline.Applied()
	due := last || applied >= f.checkpointDue.Load() || time.Since(f.checkpointTime) >= checkpointInterval(f.checkpointSize)
	if !due || applied == f.checkpointed && !last || s.pipeline.Err() != nil {
		return nil
	}
	if may, err := s.mayCheckpoint(); !may || err != nil {
		return err
	}
	if err := s.queues.SpillFew(); err != nil {
		return err
	}
	offset, size, err := s.checkpoint(last)
	if errors.Is(err, errNotAgreed) {
		return nil
	} else if err != nil {
		return err
	}
	f.checkpointed, f.checkpointSize, f.checkpointTime = offset, size, time.Now()
	f.checkpointDue.Store(offset + max(s.options.CheckpointBytes, checkpointShare*size))
	return s.agenda.Tidy(s.viewsBehind)
}

// checkpointInterval keeps a nearly idle store with much state from writing it all out again and again.
func checkpointInterval(size int64) time.Duration {
	return min(max(checkpointAge, time.Duration(size/checkpointRate)*time.Second), maxCheckpointAge)
}

// trimViews takes one step, and reports whether there may be more. It takes them all, without
// pauses, if atOnce is set or a removal fails: each failed round costs a rest and its spill.
func (s *Store) trimViews(logStart int64, atOnce bool) (more bool, err error) {
	hurry := func() bool { return atOnce || s.viewsBehind() }
	for {
		more, stepErr := s.queues.Trim(logStart, hurry)
		err = cmp.Or(err, stepErr)
		if goOn := atOnce || err != nil; !more || !goOn {
			return more, errors.Join(err, s.index.Trim(logStart, hurry))
		}
	}
}

// spill moves from memory to files what is due.
func (s *Store) spill() error {
	return errors.Join(s.queues.Spill(), s.index.Spill(), s.agenda.Spill())
}
