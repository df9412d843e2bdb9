package broker

import (
	"context"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/queue"
)

// maxEntries bounds the entries of a queue that one request gets.
const maxEntries = 1024

// A Queue is one that a user may describe.
type Queue struct {
	queue *store.Queue
	user  *auth.Principal
}

// Queue finds a queue of a topic.
func (t Topics) Queue(user *auth.Principal, topic []byte, id int64) (Queue, error) {
	found, err := t.findTopic(user, auth.Describe, topic)
	if err != nil {
		return Queue{}, err
	}
	q, err := found.Queue(id)
	return Queue{q, user}, err
}

// Bounds returns the oldest offset that is kept, and the one after the newest that is acknowledged.
func (q Queue) Bounds(ctx context.Context) (oldest, end int64, err error) { return q.queue.Bounds(ctx) }

// Search returns the first offset whose message was stored at or after a time in Unix milliseconds, or the queue's end.
func (q Queue) Search(ctx context.Context, storeTime int64) (int64, error) {
	return q.queue.Search(ctx, storeTime)
}

// StoreTime returns that of the message at an offset, or 0 if there is none.
func (q Queue) StoreTime(ctx context.Context, offset int64, buffers ReadBuffers) (int64, error) {
	return storeTimeAt(ctx, q.queue, offset, buffers)
}

// An Excerpt is some of a queue's entries, with its bounds.
type Excerpt struct {
	Oldest, End int64
	Entries     []queue.Entry
}

// Excerpt returns up to count entries from an offset on, or none if the queue does not have that offset.
func (q Queue) Excerpt(ctx context.Context, from, count int64) (e Excerpt, err error) {
	if err := q.user.Allow(auth.Subscribe, []byte(q.queue.Topic().Name())); err != nil {
		return e, err
	}
	if count < 1 || count > maxEntries {
		return e, errs.Invalid.Errorf("count is %d: it must be 1 to %d", count, maxEntries)
	}
	e.Oldest, e.End, err = q.queue.Bounds(ctx)
	if err == nil && e.Oldest <= from && from < e.End {
		e.Entries, err = q.queue.Entries(from, int(count))
	}
	return e, err
}
