package flush

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

var (
	// ErrClosed means that the pipeline has been closed.
	ErrClosed = errors.New("the store is closed")
	// ErrFailed wraps the failed write or fsync that stopped the pipeline.
	ErrFailed = errors.New("the store has stopped writing")
)

// Config tunes a Pipeline.
type Config struct {
	Mode Mode
	// Interval is the longest that written data waits for an fsync.
	Interval time.Duration
	// CommitWait is how long a batch that is not full gathers before it is written.
	CommitWait time.Duration
	// BufferSize is the memory of the write buffers, which are also the tail cache.
	BufferSize int
	// Gated starts the pipeline with its commit limit at Committed. See Committer.LimitCommits.
	Gated     bool
	Committed int64
	// Follows makes the pipeline a replica's: it takes batches from Follow, and no reservations.
	Follows bool
	// BeforeFollow, if set, sees the frames of each such batch before it is written. Its error ends Follow.
	BeforeFollow func(frames []byte) error
	Observer
}

// An Observer hears of the pipeline's I/O. Either function may be nil, and neither may wait.
type Observer struct {
	// Wrote gets the size of each write.
	Wrote func(bytes int)
	// Synced gets the time that each fsync took. In a durable mode that includes its write.
	Synced func(time.Duration)
}

// A Pipeline appends to one log. It starts and stops the stages, and is what appenders talk to.
type Pipeline struct {
	// Committer has the watermarks from applied on.
	Committer *Committer
	// Tail serves reads of the newest part of the log from the write buffers.
	Tail *TailCache

	log     *segment.Log
	batcher *batcher
	writer  *writer
	syncer  *syncer
	// acknowledged is the watermark at which the mode acknowledges. It is nil for Memory.
	acknowledged *wait.Watermark

	failure atomic.Pointer[error]
	// failed is closed after a failure, and drained once the writer and the syncer have stopped.
	failed, drained chan struct{}
	compressors     sync.WaitGroup
	// laneWrites counts the lanes' writes in flight. No more begin once lanesClosed is set, under the writer's startMu.
	laneWrites  sync.WaitGroup
	lanesClosed bool
}

// Start resumes the log at tail and runs the pipeline until Close.
func Start(log *segment.Log, tail segment.Tail, config Config, sink Sink) (*Pipeline, error) {
	out, partial, err := log.Recovery.Resume(tail)
	if err != nil {
		return nil, err
	}
	bufferSize := segment.BatchLimit(log.SegmentSize())
	if config.Follows {
		bufferSize = segment.MaxBatchSize
	}
	p := &Pipeline{log: log, failed: make(chan struct{}), drained: make(chan struct{})}
	if p.Tail, err = newTailCache(config.BufferSize, bufferSize); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	p.Committer = newCommitter(config, sink, tail.End)
	p.batcher = newBatcher(config, log, out, p.Tail, &p.Committer.applied, tail.End, partial)
	p.syncer = &syncer{config: config, out: out, batcher: p.batcher, committer: p.Committer, wake: wait.NewSignal()}
	p.writer = &writer{
		config: config, out: out, batcher: p.batcher, committer: p.Committer, syncer: p.syncer,
		depth: writeDepth(config.Mode, log.Disk().Backend()), failure: p.Err,
	}
	out.MixesWrites = config.Mode == Async && log.Disk().Backend() != disk.PageCache
	p.writer.submitted.Advance(tail.End)
	if config.Mode.Durable() {
		p.acknowledged = &p.Committer.committed
	} else if config.Mode == Async {
		p.acknowledged = &p.Committer.applied
	}

	writerDone := make(chan struct{})
	go p.runWorkers(writerDone)
	go p.runSyncer(writerDone)
	for range compressorCount(log.Compression) {
		p.compressors.Go(func() { runCompressor(p.batcher, p.writer.seal, writerDone) })
	}
	return p, nil
}

// runWorkers closes done once no write is in flight, and none will begin.
func (p *Pipeline) runWorkers(done chan<- struct{}) {
	defer close(done)
	var workers sync.WaitGroup
	d := p.log.Disk()
	for _, queue := range []*disk.Queue{d.Writes, d.MoreWrites}[:p.writer.depth] {
		workers.Go(func() { p.runWorker(queue) })
	}
	workers.Wait()
	p.writer.startMu.Lock()
	p.lanesClosed = true
	p.writer.startMu.Unlock()
	p.laneWrites.Wait()
	p.writer.apply()
}

func (p *Pipeline) runWorker(queue *disk.Queue) {
	w := worker{writer: p.writer, queue: queue}
	p.fail(w.run())
}

func (p *Pipeline) runSyncer(writerDone <-chan struct{}) {
	defer close(p.drained)
	if !p.syncer.config.Mode.Durable() {
		p.fail(p.syncer.run(writerDone))
	}
	<-writerDone
}

// MaxAppend is the most that one Reserve should ask for.
func (p *Pipeline) MaxAppend() int { return p.batcher.maxAppend() }

// Reserve reserves size bytes within one batch, so that a crash keeps all of them or none.
// It waits while the write buffers are full, and for the next segment.
//
// Just before it makes the reservation it calls order, under the lock, with the offset at which
// the reservation will end. So calls of order run in log order. An error from it cancels the reservation.
func (p *Pipeline) Reserve(ctx context.Context, size int, class Class, order func(end int64) error) (Reservation, error) {
	for {
		r, err := p.batcher.reserve(ctx, size, class, order)
		if err == nil {
			return r, nil
		}
		noRoom, ok := errors.AsType[*NoRoomError](err)
		if !ok {
			return Reservation{}, err
		}
		if err := p.log.Allocator.AwaitLimit(ctx, noRoom.Limit); err != nil {
			return Reservation{}, err
		}
	}
}

// TryReserve is Reserve, but returns a *NoRoomError instead of waiting for a segment.
// It is for a caller that may be holding up the goroutine that preallocates them.
func (p *Pipeline) TryReserve(ctx context.Context, size int, class Class, order func(end int64) error) (Reservation, error) {
	return p.batcher.reserve(ctx, size, class, order)
}

// Reserved is the end of the last reservation.
func (p *Pipeline) Reserved() int64 { return p.batcher.reservedEnd() }

// WaitsForPageCache reports whether appends are now acknowledged by writes to the page cache, as under a light Async load.
func (p *Pipeline) WaitsForPageCache() bool {
	return p.writer.config.Mode == Async && !p.writer.underHeavyLoad.Load()
}

// Submitted is the end of the batches that have been handed to the device. Their bytes are final.
func (p *Pipeline) Submitted() int64 { return p.writer.submitted.Load() }

// AwaitSubmitted returns once Submitted has reached offset.
func (p *Pipeline) AwaitSubmitted(ctx context.Context, offset int64) error {
	return p.writer.submitted.Wait(ctx, offset)
}

// Await returns once the bytes below offset are acknowledged under the mode.
func (p *Pipeline) Await(ctx context.Context, offset int64) error {
	if w := p.acknowledgedAt(); w != nil {
		return w.Wait(ctx, offset)
	}
	return nil
}

// Acknowledged reports whether Await would succeed at once.
func (p *Pipeline) Acknowledged(offset int64) bool {
	w := p.acknowledgedAt()
	return w == nil || w.Load() >= offset
}

// NotifyAcknowledged has w woken once Await would return. It reports false if that is so already.
// A watcher that is still waiting gets the new offset.
func (p *Pipeline) NotifyAcknowledged(w *wait.Watcher, offset int64) (waiting bool) {
	if p.acknowledged != nil {
		waiting, _ = p.acknowledged.Notify(w, offset)
	}
	return waiting
}

// StopNotifying undoes NotifyAcknowledged.
func (p *Pipeline) StopNotifying(w *wait.Watcher) {
	if p.acknowledged != nil {
		p.acknowledged.Cancel(w)
	}
}

// acknowledgedAt falls back to the strictest watermark after a failure, since the others no longer lead to a commit.
func (p *Pipeline) acknowledgedAt() *wait.Watermark {
	if p.failure.Load() != nil {
		return &p.Committer.committed
	}
	return p.acknowledged
}

// RequestSync has the bytes below offset synced as soon as they are written.
func (p *Pipeline) RequestSync(offset int64) { p.syncer.request(offset) }

// Sync returns once the bytes below offset are committed, whatever the mode.
func (p *Pipeline) Sync(ctx context.Context, offset int64) error {
	p.syncer.request(offset)
	return p.Committer.AwaitCommitted(ctx, offset)
}

// EpochID is the segment.Writer.EpochID of the batches that the pipeline makes.
func (p *Pipeline) EpochID() uint64 { return p.writer.out.EpochID() }

// Counters are totals since Start.
type Counters struct {
	Batches, Syncs, BytesWritten int64
	// PeakUnsyncedBytes is the most that has been acknowledged and not durable at once.
	PeakUnsyncedBytes int64
}

// Counters returns the totals so far.
func (p *Pipeline) Counters() Counters {
	return Counters{
		Batches: p.writer.writes.Load(), BytesWritten: p.writer.bytes.Load(),
		Syncs: p.Committer.syncs.Load(), PeakUnsyncedBytes: p.syncer.peakUnsynced.Load(),
	}
}

// Err returns the failure that stopped the pipeline, if one has.
func (p *Pipeline) Err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Failed is closed once Err is not nil.
func (p *Pipeline) Failed() <-chan struct{} { return p.failed }

// fail stops the pipeline for good, unless cause is nil. The first cause counts.
func (p *Pipeline) fail(cause error) {
	if cause == nil {
		return
	}
	err := fmt.Errorf("%w: %w", ErrFailed, cause)
	if p.failure.CompareAndSwap(nil, &err) {
		p.batcher.stop(err)
		p.failWaits(err)
		close(p.failed)
	}
}

func (p *Pipeline) failWaits(err error) {
	p.Committer.committed.Fail(err)
	p.Committer.applied.Fail(err)
	p.writer.submitted.Fail(err)
}

// Abandon rejects further appends, commits nothing more, and ends every wait for a commit with err.
func (p *Pipeline) Abandon(err error) {
	p.Committer.abandon()
	p.batcher.stop(err)
	p.Committer.committed.Fail(err)
}

// Quiesce rejects further appends, and returns once those that were accepted
// are written and synced, or have failed. Replicas can still commit them.
func (p *Pipeline) Quiesce(ctx context.Context) error {
	p.batcher.stop(ErrClosed)
	select {
	case <-p.drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Drain is Quiesce, and then ends all waits. It returns the pipeline's failure, if any.
func (p *Pipeline) Drain() error {
	p.batcher.stop(ErrClosed)
	<-p.drained
	if err := p.Err(); err != nil {
		return err
	}
	p.failWaits(ErrClosed)
	return nil
}

// Close follows Drain. Views of the tail stay valid until they are released.
func (p *Pipeline) Close() error {
	p.compressors.Wait()
	p.batcher.awaitUnwritten()
	p.Tail.close()
	return p.writer.out.Close()
}
