package engine

import (
	"context"
	"math"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Topic is a named set of queues.
type Topic struct {
	inner *store.Topic
	store *Store
}

func (s *Store) wrapTopic(t *store.Topic, err error) (*Topic, error) {
	if err != nil {
		return nil, err
	}
	return &Topic{t, s}, nil
}

// Name is the topic's name.
func (t *Topic) Name() string { return t.inner.Name() }

// Queues is the number of queues.
func (t *Topic) Queues() int { return len(t.inner.Queues()) }

// Queue returns a handle to one queue. Keep it: appending through it costs no look-up.
func (t *Topic) Queue(id int) (*Queue, error) {
	q, err := t.inner.Queue(id)
	if err != nil {
		return nil, err
	}
	return &Queue{q, t.store}, nil
}

// A KeyQuery asks for the messages that have a key.
type KeyQuery struct {
	Key string
	// From and To bound the store time, to the millisecond and both included.
	// The zero time is no bound.
	From, To time.Time
	// MaxCount and MaxBytes are as in ReadOptions.
	MaxCount, MaxBytes int
}

// Query reads the messages that have exactly the key, newest first.
// With ErrDamaged some could not be read, and out has the others.
func (t *Topic) Query(ctx context.Context, query KeyQuery, out *Records) error {
	to := int64(math.MaxInt64)
	if !query.To.IsZero() {
		to = query.To.UnixMilli()
	}
	return t.store.countDamage(t.inner.Query(ctx, store.KeyQuery{
		Key: query.Key, From: query.From.UnixMilli(), To: to,
		ReadLimits: store.ReadLimits{Count: query.MaxCount, Bytes: query.MaxBytes},
	}, out.strict()))
}
