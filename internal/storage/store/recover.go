package store

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/segment"
)

// Recovery is what Open found and did.
type Recovery struct {
	segment.Tail
	// ReplayedBytes is the log that was read because no checkpoint covered it.
	ReplayedBytes int64
	// Rebuilt says that there was no usable checkpoint, so all derived structures were made anew.
	Rebuilt bool
	// Damage lists the first of the damaged ranges that were stepped over.
	Damage   []segment.Damage
	Duration time.Duration
}

// A recoverer brings a store's derived structures level with its log, and starts the pipeline.
type recoverer struct {
	*Store
	mode     purpose
	progress Progress
}

func (r recoverer) run() error {
	if err := r.log.Recovery.SyncTail(); err != nil {
		return err
	}
	for _, d := range r.log.Recovery.HeaderDamage() {
		r.damage.reported.add(d)
	}
	from, err := r.restoreCheckpoint()
	if err != nil {
		return err
	}
	r.checkpointer.startFrom(from)
	// Trouble with derived files never keeps a store from opening, since they can all be rebuilt.
	rebuildMissing, err := r.derived.reconcile()
	if err != nil {
		r.logger.Warn("could not remove leftover queue and index files", "error", err)
	}
	tail, err := r.replay(from)
	if err != nil {
		return err
	}
	if err := r.finishReplay(segment.Range{From: from, To: tail.End}); err != nil {
		return err
	}
	r.recovery.Tail, r.recovery.ReplayedBytes, r.recovery.Damage = tail, tail.End-from, r.damage.reported.list()
	if tail.Torn > 0 {
		if path, err := r.log.Recovery.SaveTorn(tail); err != nil {
			r.logger.Warn("could not keep a copy of the torn tail", "error", err)
		} else {
			r.logger.Info("cut a torn tail that was never durable, and kept a copy", "file", path)
		}
	}
	if err := r.startPipeline(tail); err != nil {
		return err
	}
	// Doing this now spares the first readers the wait.
	if err := rebuildMissing(); err != nil {
		r.logger.Warn("could not rebuild missing queue or index files; the first read will try again", "error", err)
	}
	return nil
}

// willAppend reports whether the store is opened to write batches of its own.
func (r recoverer) willAppend() bool { return r.mode == serving && !r.options.Follows }

// restoreCheckpoint returns the log offset to replay from. Without a usable checkpoint, that is the log's start.
func (r recoverer) restoreCheckpoint() (from int64, err error) {
	if err := r.damage.load(); err != nil {
		return 0, err
	}
	if err := r.damage.dropStaleCheckpoint(); err != nil {
		return 0, err
	}
	hasLog := r.log.Limit() > 0
	if r.mode == serving {
		if from, err = r.derived.restore(); err == nil {
			return from, nil
		}
		if hasLog && !errors.Is(err, fs.ErrNotExist) {
			r.logger.Warn("rebuilding the queues and the index from the log", "cause", err)
		}
	}
	from = r.log.Start()
	r.recovery.Rebuilt, r.derived.queues.startExpired = hasLog, hasLog && from > 0
	return from, r.disk.RemoveAll(checkpointPath(r.dir))
}

func (r recoverer) replay(from int64) (segment.Tail, error) {
	progress := r.progress.from(from, r.log)
	var nextFlush int64
	return r.log.Recovery.Replay(r.background, from, visitor{
		frame: func(offset int64, f segment.Frame) error {
			progress(offset)
			// Whatever fits in memory is left for the checkpointer, so that clients are served sooner.
			if f.Kind() == segment.KindBatchHeader && offset >= nextFlush && r.derived.backlog() == overloaded {
				// After a failure the entries stay in memory, and the checkpointer will report it.
				if r.checkpointer.flush(false) != nil {
					nextFlush = offset + r.options.CheckpointBytes
				}
			}
			if _, err := r.derived.apply(f, offset); err != nil {
				return err
			}
			return r.noteFrames(f)
		},
		damage: func(damaged segment.Range, remains []byte) {
			r.damage.add(damaged, byReplay)
			r.derived.queues.noteLoss(damaged, remains)
		},
	})
}

// finishReplay opens the queues at the ends that the log gave them. A store that
// waits for its replicas must not be read until all of that is committed.
func (r recoverer) finishReplay(replayed segment.Range) error {
	d := r.derived
	if replayed.To < r.log.Manifest.CompleteFrom() && r.willAppend() {
		return fmt.Errorf("this replica has not received all of its master's topics and offsets yet: let it follow until log offset %d", r.log.Manifest.CompleteFrom())
	}
	if d.queues.startExpired && !r.options.Follows {
		d.queues.startExpired = false
		if err := d.timers.recount(); err != nil {
			return err
		}
	}
	if err := d.pending.checkSegmentSize(); err != nil && r.willAppend() {
		return err
	}
	if err := r.damage.resume(replayed); err != nil {
		return err
	}
	d.epochs.insert(r.damage.saved.Epochs)
	// A follower takes its queues' offsets from its leader, so it must skip none itself.
	if !r.options.Follows && d.queues.skipLostOffsets() {
		d.checkpointDue.Store(0)
		if r.hasPeers() {
			d.queues.skipsUnlogged.Store(true)
			r.snapshotter.request()
		}
	}
	d.afterBatch()
	d.queues.open()
	d.times.startClock()
	return nil
}

func (r recoverer) startPipeline(tail segment.Tail) (err error) {
	o, epochs := &r.options, r.derived.epochs
	observer := o.Observer
	observer.Synced = func(took time.Duration) {
		r.log.Reader.NoteCommit(took)
		if o.Synced != nil {
			o.Synced(took)
		}
	}
	r.pipeline, err = flush.Start(r.log, tail, flush.Config{
		Mode: o.Flush, Interval: o.FlushInterval, CommitWait: o.CommitWait, BufferSize: int(o.BufferSize), Observer: observer,
		Gated: o.WaitsForReplicas, Follows: o.Follows, BeforeFollow: r.noteFrames, Committed: epochs.committed,
	}, r.derived)
	if err != nil {
		return err
	}
	if o.Follows {
		r.replicator.agreement.leaderCommitted.Advance(epochs.committed)
	} else {
		epochs.begin(Epoch{r.pipeline.EpochID(), tail.End})
	}
	if r.log.Limit() == 0 && r.willAppend() {
		if err := r.log.Allocator.Preallocate(); err != nil {
			return errors.Join(err, r.pipeline.Drain(), r.pipeline.Close())
		}
	}
	return nil
}

// Progress is told what fraction of the log has been read. It may be nil.
type Progress func(fraction float64)

// from returns a function to call with the offset that a scan from start has reached.
func (p Progress) from(start int64, log *segment.Log) func(offset int64) {
	// After a crash the log goes on a little beyond what the manifest knows.
	total, next := max(log.Manifest.Durable()-start, 1), start
	return func(offset int64) {
		if p != nil && offset >= next {
			p(min(float64(offset-start)/float64(total), 1))
			next = offset + total/1000
		}
	}
}
