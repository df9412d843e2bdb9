package store

import (
	"fmt"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/queue"
)

// A Topic is a handle that stays valid until the topic is deleted.
type Topic struct {
	store    *Store
	id       uint32
	name     string
	settings atomic.Pointer[[]byte]
	queues   atomic.Pointer[[]*Queue]
	// deleted is set under the pipeline's lock, so that no frame follows the topic's last.
	deleted atomic.Bool
}

// A Queue is a handle to one queue of a topic.
type Queue struct {
	topic   *Topic
	id      int
	entries *queue.Queue

	// Appends change these two fields, and the writer changes those after visible, which keeps the two groups a cache line apart.
	next int64
	// reservedEnd is the log offset at which the last append ends.
	reservedEnd atomic.Int64

	visible wait.Watermark
	applied int64
	// slot is where the catalog keeps a copy of applied.
	slot       int
	hasEntries bool
	unstaged   bool
	// parked counts the readers in Wait.
	parked atomic.Int32
	// confirmedAt is the log offset of the last frame that confirmed where the queue ends.
	confirmedAt int64
	recovered   int64
}

// Name is the topic's name.
func (t *Topic) Name() string { return t.name }

// ID is never used for another topic.
func (t *Topic) ID() uint32 { return t.id }

// Store is the topic's store.
func (t *Topic) Store() *Store { return t.store }

// Settings are the broker's own bytes about the topic. The caller must not change them.
func (t *Topic) Settings() []byte { return *t.settings.Load() }

// Queues returns the queues, by id. The caller must not change the slice.
func (t *Topic) Queues() []*Queue { return *t.queues.Load() }

// Err is nil until the topic is deleted.
func (t *Topic) Err() error {
	if t.deleted.Load() {
		return fmt.Errorf("%w: topic %s has been deleted", ErrNotFound, t.name)
	}
	return nil
}

// Queue returns the queue with the given id.
func (t *Topic) Queue(id int) (*Queue, error) {
	queues := t.Queues()
	if id < 0 || id >= len(queues) {
		return nil, fmt.Errorf("%w: topic %s has queues 0 to %d, not %d", ErrNotFound, t.name, len(queues)-1, id)
	}
	return queues[id], nil
}

// ID is the queue's number in its topic.
func (q *Queue) ID() int { return q.id }

// Visible is the offset after the queue's last durable message.
func (q *Queue) Visible() int64 { return q.visible.Load() }

// Recovered is where the queue ended when the store was opened, or 0 if it was made since.
func (q *Queue) Recovered() int64 { return q.recovered }

// Topic is the queue's topic.
func (q *Queue) Topic() *Topic { return q.topic }

// raiseReservedEnd must come before the reservation is done. It needs no lock.
func (q *Queue) raiseReservedEnd(end int64) {
	for known := q.reservedEnd.Load(); known < end && !q.reservedEnd.CompareAndSwap(known, end); {
		known = q.reservedEnd.Load()
	}
}

func (t *Topic) idOrZero() uint32 {
	if t == nil {
		return 0
	}
	return t.id
}

func (t *Topic) failWaits(err error) {
	for _, q := range t.Queues() {
		q.visible.Fail(err)
	}
}
