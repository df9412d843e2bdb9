package flush

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// Unlimited is the commit limit that lets all that is durable be committed.
const Unlimited = math.MaxInt64

// A Sink builds the structures that are derived from the log. Its methods are
// never called concurrently, except that Apply may run beside Publish.
type Sink interface {
	// Apply receives each batch once it is written, header first. It reports whether
	// a reader is waiting for any of it, which brings the next fsync forward.
	Apply(frames []byte, offset int64) (awaited bool)
	// Stage asks the sink to remember its present state, which is that of the log below offset.
	Stage(offset int64)
	// Publish shows readers the states that were staged at or below offset, which are now committed.
	Publish(offset int64)
}

// A Committer owns the watermarks applied, durable and committed, and keeps the Sink in step with them.
type Committer struct {
	sink Sink
	// durableWrites says that a write is durable as soon as it is complete.
	durableWrites bool

	// applyMu is held from the sink's Apply until applied has advanced. It is taken before commitMu.
	applyMu sync.Mutex
	applied wait.Watermark

	// commitMu is held from the sink's Publish until committed has advanced.
	commitMu  sync.Mutex
	durable   atomic.Int64
	limit     int64
	committed wait.Watermark
	abandoned bool

	syncs atomic.Int64
}

func newCommitter(config Config, sink Sink, end int64) *Committer {
	c := &Committer{sink: sink, durableWrites: config.Mode.Durable(), limit: Unlimited}
	if config.Gated {
		c.limit = config.Committed
	}
	c.applied.Advance(end)
	c.durable.Store(end)
	c.committed.Advance(min(end, c.limit))
	return c
}

// Applied is the end of what the sink has seen.
func (c *Committer) Applied() int64 { return c.applied.Load() }

// AwaitApplied returns once the sink has seen the bytes below offset, or fails if it never will.
func (c *Committer) AwaitApplied(offset int64) error {
	return c.applied.Wait(context.Background(), offset)
}

// WithApplyLock runs use while the sink has seen exactly the log below applied. The writer waits meanwhile.
func (c *Committer) WithApplyLock(use func(applied int64)) {
	c.applyMu.Lock()
	defer c.applyMu.Unlock()
	use(c.applied.Load())
}

// Durable is the end of what is durable on this node.
func (c *Committer) Durable() int64 { return c.durable.Load() }

// Committed is the end of what readers may see, and of what a durable mode has acknowledged.
// It takes the lock, so that whatever the sink has published is below the result.
func (c *Committer) Committed() int64 {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	return c.committed.Load()
}

// IsCommitted reports whether readers see all of the log below offset. It takes no lock.
func (c *Committer) IsCommitted(offset int64) bool { return c.committed.Load() >= offset }

// AwaitCommitted is Pipeline.Sync without bringing an fsync forward.
func (c *Committer) AwaitCommitted(ctx context.Context, offset int64) error {
	return c.committed.Wait(ctx, offset)
}

// LimitCommits lets commits go up to a batch boundary, and no further. That is how they wait for
// replicas. The limit may be lower than the last one, but what is committed stays so.
func (c *Committer) LimitCommits(offset int64) {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	if !c.abandoned {
		c.limit = offset
		c.commit()
	}
}

// abandon stops commits for good.
func (c *Committer) abandon() {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	c.abandoned, c.limit = true, 0
}

// apply shows the batches of a finished write to the sink. It returns the end of the last one that a reader awaits, or 0.
// The caller holds applyMu.
func (c *Committer) apply(batches []*batch) (awaited int64) {
	var end int64
	for _, b := range batches {
		end = b.End()
		if c.sink.Apply(b.Frames(), b.Offset) {
			awaited = end
		}
		if c.durableWrites { // replicas may commit up to any batch's end
			c.stage(end)
		}
	}
	c.applied.Advance(end)
	if c.durableWrites {
		c.advanceDurable(end)
	}
	return awaited
}

// stageApplied comes before an fsync, and returns the offset that the fsync will make durable.
func (c *Committer) stageApplied() int64 {
	c.applyMu.Lock()
	defer c.applyMu.Unlock()
	c.stage(c.applied.Load())
	return c.applied.Load()
}

func (c *Committer) stage(offset int64) {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	c.sink.Stage(offset)
}

func (c *Committer) advanceDurable(offset int64) {
	c.syncs.Add(1)
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	c.durable.Store(offset)
	c.commit()
}

// commit publishes before it acknowledges, so that a producer can read what it has just sent. The caller holds commitMu.
func (c *Committer) commit() {
	if offset := min(c.durable.Load(), c.limit); offset > c.committed.Load() {
		c.sink.Publish(offset)
		c.committed.Advance(offset)
	}
}
