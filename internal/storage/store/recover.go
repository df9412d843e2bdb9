package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/segment"
)

// recover brings the views level with the log, and starts the pipeline.
func (s *Store) recover(mode purpose, progress Progress) error {
	if err := s.log.Settle(); err != nil {
		return err
	}
	for _, d := range s.log.HeaderDamage() {
		s.reportDamage(d)
	}
	if err := s.loadDamageFile(); err != nil {
		return err
	}
	if err := s.dropStaleCheckpoint(); err != nil {
		return err
	}
	from, err := s.log.Start(), errRebuildWanted
	if mode == serving {
		from, err = s.loadCheckpoint()
	}
	if err != nil {
		from, s.recovery.Rebuilt = s.log.Start(), s.log.Limit() > 0
		if s.recovery.Rebuilt && !errors.Is(err, fs.ErrNotExist) && mode == serving {
			s.logger.Warn("rebuilding the queues and the index from the log", "cause", err)
		}
		if err := s.disk.RemoveAll(s.checkpointPath()); err != nil {
			return err
		}
	}
	s.filer.checkpointed = from
	s.filer.checkpointDue.Store(from + s.options.CheckpointBytes)
	queuesMissing, runsMissing := s.tidyViews()

	s.views.headless = s.views.headless || s.recovery.Rebuilt && from > 0
	tail, err := s.log.Replay(s.background, from, &replayer{store: s, progress: progress.from(from, s.log)})
	if err != nil {
		return err
	}
	if tail.End < s.log.WholeFrom() && !s.options.Follows && mode == serving {
		return fmt.Errorf("this replica has not received all of its master's topics and offsets yet: let it follow until log offset %d", s.log.WholeFrom())
	}
	if s.views.headless && !s.options.Follows {
		if err := s.recountTimers(); err != nil {
			return err
		}
	}
	if err := s.checkHeldFit(); err != nil && mode == serving && !s.options.Follows {
		return err
	}
	if err := s.resumeFlaws(segment.Range{From: from, To: tail.End}); err != nil {
		return err
	}
	s.views.finishReplay()
	s.startClock(s.views.savedClock)
	s.recovery.Tail, s.recovery.ReplayedBytes, s.recovery.Damage = tail, tail.End-from, s.damage.list()
	if tail.Torn > 0 {
		path, err := s.log.KeepTorn(tail)
		if err != nil {
			s.logger.Warn("could not keep a copy of the torn tail", "error", err)
		} else {
			s.logger.Info("cut a torn tail that was never durable, and kept a copy", "file", path)
		}
	}
	config := flush.Config{Mode: s.options.Flush, Interval: s.options.FlushInterval, CommitWait: s.options.CommitWait, BufferSize: int(s.options.BufferSize), Observer: s.options.Observer}
	config.Gated, config.Follows, config.Committed = s.options.Gated, s.options.Follows, s.views.committed
	if s.pipeline, err = flush.Start(s.log, tail, config, &s.views); err != nil {
		return err
	}
	if s.options.Follows {
		s.replication.leaderCommitted.Advance(s.views.committed)
	} else {
		s.views.beginTenure(Tenure{s.pipeline.Tenure(), tail.End})
	}
	if s.log.Limit() == 0 && mode == serving && !s.options.Follows {
		if err := s.log.Prepare(); err != nil {
			return errors.Join(err, s.pipeline.Drain(), s.pipeline.Close())
		}
	}
	s.repairMissing(queuesMissing, runsMissing)
	return nil
}

var errRebuildWanted = errors.New("a rebuild was asked for")

// tidyViews removes the views' files that the checkpoint does not know, and
// says which known ones are gone. Views never keep a store from opening.
func (s *Store) tidyViews() (queuesMissing map[string]bool, runsMissing []index.FileState) {
	_, err := s.trimViews(s.log.Start(), true)
	queuesMissing, queuesErr := s.queues.Tidy()
	runsMissing, indexErr := s.index.Tidy()
	if err := errors.Join(err, queuesErr, indexErr); err != nil {
		s.logger.Warn("could not tidy the queue and index files", "error", err)
	}
	return queuesMissing, runsMissing
}

// Progress is told what fraction of the log has been read. It may be nil.
type Progress func(fraction float64)

// from returns a function to call with the offset that a scan from start has reached.
func (p Progress) from(start int64, log *segment.Log) func(offset int64) {
	// After a crash the log goes on a little beyond what the manifest knows.
	total, next := max(log.Witnessed()-start, 1), start
	return func(offset int64) {
		if p != nil && offset >= next {
			p(min(float64(offset-start)/float64(total), 1))
			next = offset + total/1000
		}
	}
}

// A replayer applies the log to the views at start-up.
type replayer struct {
	store    *Store
	progress func(offset int64)
	// paused is the offset up to which filing is not tried again after a failure.
	paused int64
}

func (r *replayer) Frame(offset int64, f segment.Frame) error {
	s := r.store
	if err := s.views.apply(offset, f); err != nil {
		return err
	}
	r.progress(offset)
	// Whatever fits in memory is left for the filer, so that clients are served sooner.
	if offset >= r.paused && s.viewsOverloaded() {
		if s.spill() != nil { // the filer will report it; until then the entries stay in memory
			r.paused = offset + s.options.CheckpointBytes
		}
	}
	return nil
}

func (r *replayer) Damage(d segment.Damage, offset int64, remains []byte) {
	r.store.noteDamage(segment.Range{From: offset, To: offset + d.Length}, byViews)
	r.store.views.noteDamage(offset, d.Length, remains)
}
