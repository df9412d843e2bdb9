// Package flush is the group commit: it gathers bytes from many goroutines
// into batches, writes them to the log, and tells each when its bytes are safe.
// It is part of package engine's machinery and not an API of its own.
//
// Four log offsets only ever rise, and never pass one another:
//
//	assigned   Reserve has handed out the space   any goroutine, under the lock
//	applied    written, and shown to the Sink     the writer
//	durable    synced                             the writer in a durable mode, else the syncer
//	committed  published through the Sink         the same, or whoever raises the commit limit
//
// Without replicas there is no limit, and what is durable is committed. Sync and
// Each acknowledge at committed, Async at applied and Memory at assigned. In
// every mode readers are shown only what is committed.
//
// The lock is held just to hand out space: callers copy and checksum outside
// it. One batch is in flight at a time and the next gathers meanwhile, so the
// disk's own pace sets the batch size and no timer is needed. The writer starts
// the next write before it dispatches the last one, to keep the device busy.
// With compression a write is several batches, which other goroutines pack meanwhile.
//
// The first failed write or sync is final. Nothing that was not durable by
// then is acknowledged afterwards.
package flush

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

var (
	// ErrClosed means that the pipeline has been closed.
	ErrClosed = errors.New("the store is closed")
	// ErrFailed wraps the failed write or sync that stopped the pipeline.
	ErrFailed = errors.New("the store has stopped writing")
)

// A Sink builds views of the log. Its methods are never called concurrently,
// except that Apply may run beside Publish.
type Sink interface {
	// Apply receives each batch once it is written, stamp first. It reports whether
	// a reader is waiting for any of it, which brings the next sync forward.
	Apply(frames []byte, offset int64) (awaited bool)
	// Stage notes what has been applied so far, which is the log below offset.
	Stage(offset int64)
	// Publish says that what was staged at or below offset is committed.
	Publish(offset int64)
}

// Config tunes a Pipeline.
type Config struct {
	Mode Mode
	// Interval is the longest that written data waits for a sync.
	Interval time.Duration
	// CommitWait is how long a batch that is not full gathers before it is written.
	CommitWait time.Duration
	// BufferSize is the memory for unwritten data and the tail cache together.
	BufferSize int
	// Gated starts with commits limited to Committed.
	Gated     bool
	Committed int64
	// Follows takes its batches from Follow alone.
	Follows bool
	Observer
}

// An Observer hears of the pipeline's I/O. Either function may be nil, and neither may wait.
type Observer struct {
	// Wrote gets the size of each write.
	Wrote func(bytes int)
	// Synced gets the time that each sync took, with its write in a durable mode.
	Synced func(time.Duration)
}

// A Pipeline appends to one log.
type Pipeline struct {
	config Config
	log    *segment.Log
	writer *segment.Writer
	sink   Sink
	tail   *tailCache
	// durableAcks is config.Mode.Durable().
	durableAcks bool

	mu         sync.Mutex
	assigned   int64 // with stamps and padding
	claimed    int64
	segmentEnd int64
	chunk      *chunk
	open       *batch   // still growing
	closed     []*batch // waiting for the writer
	idle       []*batch
	refusal    error

	// applyMu keeps the sink in step with applied.
	applyMu          sync.Mutex
	stamped, applied wait.Watermark
	// commitMu keeps it in step with committed.
	commitMu    sync.Mutex
	durable     atomic.Int64
	commitLimit int64
	committed   wait.Watermark
	abandoned   bool
	// wanted is the offset up to which somebody needs a sync now.
	wanted  wait.Watermark
	failure atomic.Pointer[error]

	work, syncWanted, packable    wait.Signal
	packers                       sync.WaitGroup
	writerDone, syncsDone, failed chan struct{}
	batches, syncs, bytes         atomic.Int64
	peakUnsynced                  atomic.Int64
}

// Start resumes the log at tail and runs the pipeline until Close.
func Start(log *segment.Log, tail segment.Tail, config Config, sink Sink) (*Pipeline, error) {
	writer, partial, err := log.Resume(tail)
	if err != nil {
		return nil, err
	}
	chunkSize := segment.BatchLimit(log.SegmentSize())
	if config.Follows {
		chunkSize = segment.MaxBatchSize
	}
	cache, err := newTailCache(config.BufferSize, chunkSize)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	p := &Pipeline{
		config: config, log: log, writer: writer, sink: sink, tail: cache, durableAcks: config.Mode.Durable(),
		assigned: tail.End, claimed: tail.End, segmentEnd: tail.End,
		work: wait.NewSignal(), syncWanted: wait.NewSignal(), packable: wait.NewSignal(),
		writerDone: make(chan struct{}), syncsDone: make(chan struct{}), failed: make(chan struct{}),
	}
	if start, end, ok := log.Bounds(tail.End); ok && tail.End > start {
		p.segmentEnd = end
	}
	p.chunk, _ = cache.next(tail.End, tail.End)
	copy(p.chunk.bytes, partial)
	p.applied.Advance(tail.End)
	p.stamped.Advance(tail.End)
	p.durable.Store(tail.End)
	if p.commitLimit = Unlimited; config.Gated {
		p.commitLimit = config.Committed
	}
	p.committed.Advance(min(tail.End, p.commitLimit))
	go p.runWriter()
	go p.runSyncer()
	p.startPackers()
	return p, nil
}

// Await returns once the bytes below offset are acknowledged under the mode.
func (p *Pipeline) Await(ctx context.Context, offset int64) error {
	switch {
	case p.durableAcks || p.Err() != nil:
		return p.committed.Wait(ctx, offset)
	case p.config.Mode == Async:
		return p.applied.Wait(ctx, offset)
	default:
		return nil
	}
}

// Acknowledged reports whether Await would succeed at once.
func (p *Pipeline) Acknowledged(offset int64) bool {
	switch {
	case p.durableAcks || p.Err() != nil:
		return p.committed.Load() >= offset
	case p.config.Mode == Async:
		return p.applied.Load() >= offset
	default:
		return true
	}
}

// RequestSync has the bytes below offset synced as soon as they are written.
func (p *Pipeline) RequestSync(offset int64) {
	if !p.durableAcks && offset > p.durable.Load() {
		p.wanted.Advance(offset)
		p.syncWanted.Raise()
	}
}

// Sync returns once the bytes below offset are committed, whatever the mode.
func (p *Pipeline) Sync(ctx context.Context, offset int64) error {
	p.RequestSync(offset)
	return p.committed.Wait(ctx, offset)
}

// AwaitCommitted is Sync without bringing a sync forward.
func (p *Pipeline) AwaitCommitted(ctx context.Context, offset int64) error {
	return p.committed.Wait(ctx, offset)
}

// Tenure is that of the batches that the pipeline makes.
func (p *Pipeline) Tenure() uint64 { return p.writer.Tenure() }

// AwaitApplied returns once the sink has seen the bytes below offset, or never will.
func (p *Pipeline) AwaitApplied(offset int64) error {
	return p.applied.Wait(context.Background(), offset)
}

// Claimed is the end of the last claim.
func (p *Pipeline) Claimed() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.claimed
}

// Applied is the end of what the sink has seen.
func (p *Pipeline) Applied() int64 { return p.applied.Load() }

// Frozen runs look while the sink has seen exactly the log below applied.
func (p *Pipeline) Frozen(look func(applied int64)) {
	p.applyMu.Lock()
	defer p.applyMu.Unlock()
	look(p.applied.Load())
}

// Counters are totals since Start.
type Counters struct {
	Batches, Syncs, BytesWritten int64
	// PeakUnsyncedBytes is the most that has been acknowledged and not durable at once.
	PeakUnsyncedBytes int64
}

// Counters returns the totals so far.
func (p *Pipeline) Counters() Counters {
	return Counters{Batches: p.batches.Load(), Syncs: p.syncs.Load(), BytesWritten: p.bytes.Load(), PeakUnsyncedBytes: p.peakUnsynced.Load()}
}

// Err returns the failure that stopped the pipeline, if one has.
func (p *Pipeline) Err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *Pipeline) fail(cause error) {
	err := fmt.Errorf("%w: %w", ErrFailed, cause)
	if p.failure.CompareAndSwap(nil, &err) {
		p.refuse(err)
		p.committed.Fail(err)
		p.applied.Fail(err)
		p.stamped.Fail(err)
		close(p.failed)
	}
}

// Failed is closed once Err is not nil.
func (p *Pipeline) Failed() <-chan struct{} { return p.failed }

func (p *Pipeline) refuse(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = err
	p.work.Raise()
}

// Quiesce refuses further appends, and returns once those that were accepted are written and synced, or have failed.
func (p *Pipeline) Quiesce(ctx context.Context) error {
	p.refuse(ErrClosed)
	select {
	case <-p.syncsDone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Drain refuses further appends, and writes and syncs those that were accepted.
func (p *Pipeline) Drain() error {
	p.refuse(ErrClosed)
	<-p.syncsDone
	if err := p.Err(); err != nil {
		return err
	}
	p.committed.Fail(ErrClosed)
	p.applied.Fail(ErrClosed)
	p.stamped.Fail(ErrClosed)
	return nil
}

// Close follows Drain. Views of the tail stay valid until they are released.
func (p *Pipeline) Close() error {
	p.packers.Wait()
	// After a failure, callers may still be copying into batches that will never be written.
	if p.open != nil {
		p.open.endClaims()
		p.closed = append(p.closed, p.open)
	}
	for _, b := range p.closed {
		b.filling.Wait()
	}
	p.tail.close()
	return p.writer.Close()
}
