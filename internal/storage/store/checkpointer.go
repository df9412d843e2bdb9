package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

const (
	// checkpointAge is how long a slowly growing log goes without a checkpoint, if that is small.
	checkpointAge = 30 * time.Second
	// A large checkpoint waits a second for each checkpointRate bytes of its size, up to maxCheckpointAge.
	checkpointRate   = 64 << 10
	maxCheckpointAge = 10 * time.Minute
	// checkpointShare keeps checkpoints below one part in this many of the bytes written.
	checkpointShare = 16
)

// The checkpointer moves the derived structures from memory to files, removes the files
// that have expired, and writes the checkpoint, which bounds what a restart must replay.
// If it falls behind, appends wait. If it then fails, they get its error.
type checkpointer struct {
	*core
	derived   *derivedSet
	damage    *damageTracker
	agreement *agreement

	// progress rises whenever memory may have been freed. Waits for it fail while rounds do.
	progress   wait.Watermark
	outOfSpace atomic.Bool

	// The rest belongs to the goroutine that runs the rounds.
	job *job
	// lastOffset, lastSize and lastTime describe the last checkpoint.
	lastOffset, lastSize int64
	lastTime             time.Time
	// watermarkTime is when a round last stored the durable watermark.
	watermarkTime time.Time
	// trimmed is the log start up to which expired files have been removed.
	trimmed int64
}

// startFrom takes the log offset of the checkpoint that recovery has restored.
func (c *checkpointer) startFrom(offset int64) {
	c.lastOffset = offset
	c.derived.checkpointDue.Store(offset + c.options.CheckpointBytes)
}

func (c *checkpointer) run() {
	c.lastTime = time.Now()
	for wake := c.derived.wake; c.sleep(wake, roundInterval); {
		err := c.round(false)
		if c.background.Err() != nil {
			return
		}
		c.job.report(err)
		c.outOfSpace.Store(disk.IsFull(err))
		if disk.IsFull(err) {
			err = fmt.Errorf("%w: no room for the queues and the index: %w", ErrFull, err)
		}
		c.progress.Fail(err)
		if err != nil {
			wake = nil
		} else {
			wake = c.derived.wake
			c.progress.Advance(c.progress.Load() + 1)
		}
	}
}

// awaitRoom is the store's backpressure. It holds an append back while the derived structures take too much memory.
func (c *checkpointer) awaitRoom(ctx context.Context) error {
	for c.derived.mayBeOverloaded.Load() && c.derived.backlog() == overloaded {
		next := c.progress.Load() + 1
		c.derived.wake.Raise()
		if err := c.progress.Wait(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// round does whatever is due. The last round, at Close, leaves nothing to replay.
func (c *checkpointer) round(last bool) error {
	if start := c.log.Start(); start > c.trimmed {
		// If rounds are failing, they may need the space at once.
		if more, err := c.derived.trim(start, last || c.job.failing); err != nil {
			return err
		} else if more {
			c.derived.wake.Raise()
		} else {
			c.trimmed = start
		}
	}
	if err := c.flush(false); err != nil {
		return err
	}
	if err := c.storeDurableWatermark(); err != nil {
		return err
	}
	if !c.isDue(last) || c.pipeline.Err() != nil || c.replayWouldDoBetter() {
		return nil
	}
	if err := c.checkpoint(last); !errors.Is(err, errNotAgreed) {
		return err
	}
	return nil
}

// flush writes all that is due. With thousands of queues that takes long, so appends that wait look again after each step.
func (c *checkpointer) flush(beforeCheckpoint bool) error {
	for {
		more, err := c.derived.flush(beforeCheckpoint)
		if err != nil {
			return err
		}
		c.progress.Advance(c.progress.Load() + 1)
		if !more {
			return nil
		}
	}
}

// storeDurableWatermark keeps the manifest's watermark near the log's end. Beyond that
// watermark, damage that is wider than a replay searches would pass for the end of the log.
func (c *checkpointer) storeDurableWatermark() error {
	durable := c.pipeline.Committer.Durable()
	if durable-c.log.Manifest.Durable() <= segment.WidestGap(c.options.SegmentSize) || time.Since(c.watermarkTime) < roundInterval {
		return nil
	}
	if err := c.log.Manifest.AdvanceDurable(durable); err != nil {
		return err
	}
	c.watermarkTime = time.Now()
	return nil
}

func (c *checkpointer) isDue(last bool) bool {
	// The interval grows with the size, so that a nearly idle store does not write much state again and again.
	interval := min(max(checkpointAge, time.Duration(c.lastSize/checkpointRate)*time.Second), maxCheckpointAge)
	applied := c.pipeline.Committer.Applied()
	return last || applied != c.lastOffset && (applied >= c.derived.checkpointDue.Load() || time.Since(c.lastTime) >= interval)
}

// replayWouldDoBetter is true while the derived structures lack something that a replica
// has yet to supply or to learn. A checkpoint would make that permanent.
func (c *checkpointer) replayWouldDoBetter() bool {
	queues := c.derived.queues
	return c.hasPeers() && (c.damage.derivedIncomplete.Load() || queues.skipsUnlogged.Load() || queues.lacksEnds())
}

func (c *checkpointer) checkpoint(last bool) error {
	// No replay will find the damage below the checkpoint again, so it must be on record first.
	if c.hasPeers() {
		if err := c.damage.save(); err != nil {
			return err
		}
	}
	if err := c.flush(true); err != nil {
		return err
	}
	captured, err := c.derived.capture(last)
	if err != nil {
		return err
	}
	// A checkpoint must never be ahead of the committed log.
	if err := c.agreement.await(captured.Offset); err != nil {
		return err
	}
	if c.log.Manifest.Durable() < captured.Offset {
		if err := c.log.Manifest.AdvanceDurable(captured.Offset); err != nil {
			return err
		}
	}
	size, err := captured.write(c.disk, c.dir)
	if err != nil {
		return err
	}
	c.lastOffset, c.lastSize, c.lastTime = captured.Offset, size, time.Now()
	c.derived.checkpointDue.Store(captured.Offset + max(c.options.CheckpointBytes, checkpointShare*size))
	return c.derived.afterCheckpoint()
}
