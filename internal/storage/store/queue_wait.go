package store

import (
	"context"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A Mark stands for the messages that a queue had accepted at some moment.
type Mark int64

// Mark returns the present one.
func (q *Queue) Mark() Mark { return Mark(q.reservedEnd.Load()) }

// Shows reports whether a read that causes no fsync finds all that had been acknowledged at a mark.
func (q *Queue) Shows(m Mark) bool {
	s := q.topic.store
	return s.options.Flush.Durable() || s.pipeline.Committer.IsCommitted(int64(m))
}

// Wait returns once the queue has a readable message at offset.
func (q *Queue) Wait(ctx context.Context, offset int64) error {
	defer q.parked.Add(-1)
	return q.visible.Wait(ctx, q.park(offset))
}

// park counts a reader that waits for an offset, and returns the visible end that it waits for.
func (q *Queue) park(offset int64) int64 {
	// Either this call sees the append, or the append's batch sees that somebody is parked.
	q.parked.Add(1)
	if q.visible.Load() <= offset {
		q.topic.store.pipeline.RequestSync(q.reservedEnd.Load())
	}
	return min(offset, 1<<62) + 1
}

// A Watcher is Queue.Wait without a goroutine. It watches one queue at a time.
type Watcher struct {
	queue *Queue
	wake  func(error)
	inner wait.Watcher
}

// NewWatcher returns a watcher whose waits each end with one call of wake, unless they are cancelled.
// Wake gets what Wait would return. It runs in the middle of a commit, so it must not block or use the store.
func NewWatcher(wake func(error)) *Watcher {
	w := &Watcher{wake: wake}
	w.inner.Wake = w.end
	return w
}

// Watch begins a wait for a readable message at offset. If there is one, wake is called at once.
func (w *Watcher) Watch(q *Queue, offset int64) {
	w.queue = q
	waiting, err := q.visible.Notify(&w.inner, q.park(offset))
	if !waiting {
		w.end(err)
	}
}

func (w *Watcher) end(err error) {
	w.queue.parked.Add(-1)
	w.wake(err)
}

// Cancel ends the last wait without a call of wake. It reports false if that wait has ended already.
func (w *Watcher) Cancel() bool {
	wasWaiting := w.queue.visible.Cancel(&w.inner)
	if wasWaiting {
		w.queue.parked.Add(-1)
	}
	return wasWaiting
}
