package flush

import (
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// watermarkDelay is how long the log idles before it gets an empty batch. That batch's header records
// that the ones before it are durable. Until then, damage to the last of them would look like a torn write.
const watermarkDelay = 100 * time.Millisecond

// A worker is a goroutine that does one write at a time. The workers write whatever no Lane does.
type worker struct {
	*writer
	queue *disk.Queue
	timer *time.Timer
	op    [1]disk.Op
}

// run writes until the batcher is stopped and empty, or the pipeline fails.
func (w *worker) run() error {
	w.timer = time.NewTimer(watermarkDelay)
	defer w.timer.Stop()
	defer w.batcher.work.Raise() // the next worker must end too
	for {
		w.startMu.Lock()
		if w.failure() != nil {
			w.startMu.Unlock()
			return nil
		}
		next, left, err := w.start(true)
		w.startMu.Unlock()
		switch {
		case next != nil:
			err = w.write(next, left)
		case w.inFlight.hasWritten():
			w.apply()
		case err != nil:
		case left.stopped && !left.waiting:
			return nil
		case left.gathering > 0:
			w.awaitWork(left.gathering)
		default:
			w.idle()
		}
		if err != nil {
			return err
		}
	}
}

// write applies the previous write while the device is busy with the next one.
func (w *worker) write(next *write, left backlog) error {
	w.op[0] = next.Op
	w.queue.Start(w.op[:])
	if left.closed && !next.Exclusive {
		w.batcher.work.Raise()
	}
	w.apply()
	if err := w.queue.Wait(); err != nil {
		return err
	}
	w.complete(next)
	return nil
}

// idle waits for work. Once the log has been idle for watermarkDelay, it adds the empty batch.
func (w *worker) idle() {
	end := w.unrecorded.Load()
	if end == 0 {
		<-w.batcher.work
		return
	}
	delay := watermarkDelay - w.inFlight.idleTime()
	if delay <= 0 {
		if w.committer.committed.Load() >= end && w.unrecorded.CompareAndSwap(end, 0) {
			if w.batcher.addEmptyBatch() {
				return
			}
			w.unrecorded.CompareAndSwap(0, end)
		}
		delay = watermarkDelay
	}
	w.awaitWork(delay)
}

func (w *worker) awaitWork(timeout time.Duration) {
	w.timer.Reset(timeout)
	select {
	case <-w.batcher.work:
	case <-w.timer.C:
	}
}
