package flush

import (
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

const (
	// maxInFlight bounds the writes that the device has at once.
	maxInFlight = 2
	// maxOverlapped bounds their bytes if there are several. Larger writes keep the device busy one at a time, and overlapping them only adds latency.
	maxOverlapped = 128 << 10
	// maxBufferedSize is the mean size of batches up to which Async writes through the page cache. A copy of so many
	// bytes takes less time than the device does. Larger batches mean a heavy load, which direct writes serve with less CPU.
	maxBufferedSize = 48 << 10
)

// A write is the batches that go to the device together.
type write struct {
	segment.Write
	batches []*batch
	started time.Time
	// complete says that the device has done it. The lock of inFlight guards it.
	complete bool
}

// A writer turns the batcher's batches into writes, and passes those that have completed to the committer in log
// order. It does no I/O on the log and has no goroutine: whoever calls start owns that write until it calls complete.
type writer struct {
	config    Config
	out       *segment.Writer
	batcher   *batcher
	committer *Committer
	syncer    *syncer
	// depth is maxInFlight, or 1 where writes must not overlap.
	depth int
	// failure is Pipeline.Err.
	failure func() error

	// startMu is held during start, and guards the three fields after it.
	startMu wait.SlowLock
	sealed  []*segment.Batch
	// meanSize is a moving average of the writes' sizes.
	meanSize int
	// startErr is final: a later write would follow a hole that inFlight does not know of.
	startErr error

	// underHeavyLoad says that meanSize is too large for the page cache.
	underHeavyLoad atomic.Bool

	inFlight  inFlight
	submitted wait.Watermark

	writes, bytes atomic.Int64
	// unrecorded is the end of the last batch with frames, or 0 once an empty batch follows it.
	unrecorded atomic.Int64
}

func writeDepth(mode Mode, backend disk.Backend) int {
	// Of two fsyncs that run at once through one descriptor, only one learns that the page cache has lost data.
	if mode == Each || backend == disk.PageCache {
		return 1
	}
	return maxInFlight
}

// start returns the next write, or nil if none can begin now. With mayWait it may open the next segment, or
// compress a batch. The caller holds startMu.
func (w *writer) start(mayWait bool) (next *write, left backlog, err error) {
	if w.startErr != nil {
		return nil, left, w.startErr
	}
	next, load := w.inFlight.next()
	allowed := anyBatch
	switch {
	case load.writes >= w.depth || load.exclusive:
		allowed = window{}
	case load.writes > 0:
		// Together they fit in one batch, since recovery looks only so far beyond a torn one for frames to erase.
		allowed = window{minSize: w.batcher.overlapSize, maxSize: min(maxOverlapped, w.batcher.tail.bufferSize) - load.bytes, before: w.out.PlainEnd()}
	case !mayWait:
		allowed.before = w.out.PlainEnd()
	}
	left = w.batcher.take(next, allowed, load.writes > 0)
	if len(next.batches) == 0 {
		return nil, left, nil
	}
	w.sealed = w.sealed[:0]
	for _, b := range next.batches {
		b.compressing.Wait()
		if !b.compressed.Load() {
			w.seal(b)
		}
		w.sealed = append(w.sealed, &b.Batch)
	}
	next.started, next.complete = time.Now(), false
	next.Write, w.startErr = w.out.Prepare(w.sealed, w.kindOf(next.batches[0], load.writes == 0))
	if w.startErr != nil {
		return nil, left, w.startErr
	}
	w.inFlight.add(next)
	w.submitted.Advance(next.End)
	return next, left, nil
}

// seal waits until a closed batch is filled, and makes it ready to write. The compressors call it too.
func (w *writer) seal(b *batch) {
	b.filling.Wait()
	b.Committed = w.committer.committed.Load()
	w.out.Seal(&b.Batch)
}

// kindOf goes by the mean size, because a direct write must first flush a block that it shares with a buffered one.
func (w *writer) kindOf(b *batch, alone bool) segment.WriteKind {
	if w.config.Mode.Durable() {
		return segment.WriteDurable
	}
	w.meanSize += (b.Length - w.meanSize) / 8
	isHeavy := w.meanSize >= min(maxBufferedSize, w.batcher.tail.bufferSize/16)
	if isHeavy != w.underHeavyLoad.Load() {
		w.underHeavyLoad.Store(isHeavy)
	}
	if alone && !isHeavy {
		return segment.WriteBuffered
	}
	return segment.WriteDirect
}

// complete takes a write that has succeeded. It counts as written once all before it have too.
func (w *writer) complete(done *write) {
	if w.config.Mode.Durable() {
		// A sync that succeeds after a failed one proves nothing: that one may have dropped this write's data too.
		if w.failure() != nil {
			return
		}
		if w.config.Synced != nil {
			w.config.Synced(time.Since(done.started))
		}
	}
	w.inFlight.complete(done, w.out)
}

// apply passes on what is written. It reports whether the log now needs an empty batch that it did not need before.
func (w *writer) apply() (needsEmptyBatch bool) {
	if !w.inFlight.hasWritten() {
		return false
	}
	w.committer.applyMu.Lock()
	defer w.committer.applyMu.Unlock()
	for done := w.inFlight.firstWritten(); done != nil; done = w.inFlight.firstWritten() {
		w.writes.Add(1)
		w.bytes.Add(int64(done.Size))
		if w.config.Wrote != nil {
			w.config.Wrote(done.Size)
		}
		for _, b := range done.batches {
			if b.Length > 0 && !b.Replicated && w.unrecorded.Swap(b.End()) == 0 {
				needsEmptyBatch = true
			}
		}
		awaited := w.committer.apply(done.batches)
		w.inFlight.removeFirst()
		w.syncer.afterWrite(awaited)
	}
	return needsEmptyBatch
}
