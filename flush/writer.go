package flush

import (
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// watermarkDelay is how long the log idles before the writer adds an empty batch. That batch's header
// records that the one before it is durable. Until then, damage to that one would look like a torn write.
const watermarkDelay = 100 * time.Millisecond

// A write is the batches that go to the device together.
type write struct {
	batches []*batch
	size    int
}

// A writer takes batches from the batcher, writes them one write at a time, and passes them to the committer.
type writer struct {
	config    Config
	out       *segment.Writer
	batcher   *batcher
	committer *Committer
	syncer    *syncer

	submitted     wait.Watermark
	writes, bytes atomic.Int64

	// Only run uses the rest.
	timer  *time.Timer
	sealed []*segment.Batch
	// unrecorded is the end of the last batch with frames, or 0 once an empty batch follows it.
	unrecorded int64
}

// run writes until the batcher is stopped and empty, a write fails, or failure reports another stage's error.
func (w *writer) run(failure func() error) error {
	w.timer = time.NewTimer(watermarkDelay)
	defer w.timer.Stop()
	var next, written write
	for failure() == nil {
		gathering, stopped := w.batcher.take(&next)
		switch {
		case len(next.batches)+len(written.batches) > 0:
			if err := w.step(&next, written); err != nil {
				return err
			}
			next, written = written, next
		case stopped:
			return nil
		case gathering > 0:
			w.awaitWork(gathering)
		default:
			w.idle()
		}
	}
	return nil
}

// step writes next, and applies the previous write while the device is busy with it. Either may be empty.
func (w *writer) step(next *write, written write) (err error) {
	if len(next.batches) == 0 {
		w.complete(written)
		return nil
	}
	w.sealed = w.sealed[:0]
	for _, b := range next.batches {
		b.compressing.Wait()
		if !b.compressed.Load() {
			w.seal(b)
		}
		w.sealed = append(w.sealed, &b.Batch)
	}
	durable, started := w.config.Mode.Durable(), time.Now()
	next.size, err = w.out.Start(w.sealed, durable)
	if err != nil {
		w.complete(written)
		return err
	}
	w.submitted.Advance(w.sealed[len(w.sealed)-1].End())
	w.complete(written)
	err = w.out.Wait()
	if durable && w.config.Synced != nil {
		w.config.Synced(time.Since(started))
	}
	return err
}

// seal waits until a closed batch is filled, and makes it ready to write. The compressors call it too.
func (w *writer) seal(b *batch) {
	b.filling.Wait()
	b.Committed = w.committer.committed.Load()
	w.out.Seal(&b.Batch)
}

// complete passes on a write that the device has finished.
func (w *writer) complete(done write) {
	if len(done.batches) == 0 {
		return
	}
	w.writes.Add(1)
	w.bytes.Add(int64(done.size))
	if w.config.Wrote != nil {
		w.config.Wrote(done.size)
	}
	for _, b := range done.batches {
		if b.Length > 0 && !b.Replicated {
			w.unrecorded = b.End()
		}
	}
	w.syncer.afterWrite(w.committer.apply(done.batches))
}

// idle waits for work. If none comes within watermarkDelay, it adds the empty batch.
func (w *writer) idle() {
	if w.unrecorded == 0 {
		<-w.batcher.work
		return
	}
	if w.awaitWork(watermarkDelay) || w.committer.committed.Load() < w.unrecorded {
		return
	}
	if w.batcher.addEmptyBatch() {
		w.unrecorded = 0
	}
}

// awaitWork reports whether work came within the timeout.
func (w *writer) awaitWork(timeout time.Duration) bool {
	w.timer.Reset(timeout)
	select {
	case <-w.batcher.work:
		return true
	case <-w.timer.C:
		return false
	}
}
