package engine

import (
	"context"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Queue is a sequence of messages at consecutive offsets, from 0.
type Queue struct {
	inner *store.Queue
	store *Store
}

// A Ticket stands for submitted messages, which Store.Await waits for.
type Ticket struct{ inner store.Receipt }

// Offset is the queue offset of the first message. The others follow it.
func (t Ticket) Offset() int64 { return t.inner.QueueOffset }

// Append stores messages and returns the offset of the first, once they are
// acknowledged. It is Submit followed by Store.Await.
func (q *Queue) Append(ctx context.Context, messages ...Message) (int64, error) {
	ticket, err := q.Submit(ctx, messages...)
	if err != nil {
		return 0, err
	}
	return ticket.Offset(), q.store.Await(ctx, ticket)
}

// Submit gives messages consecutive offsets and copies them, so the caller may
// reuse their memory. It waits only while the store's buffer is full. A crash
// keeps all the messages of one call or none, and an error means none.
func (q *Queue) Submit(ctx context.Context, messages ...Message) (Ticket, error) {
	c := converters.Get().(*converter)
	defer c.recycle()
	if err := c.convert(messages); err != nil {
		return Ticket{}, err
	}
	receipt, err := q.inner.Submit(ctx, c.messages)
	return Ticket{receipt}, err
}

// ReadOptions bound and filter one read.
type ReadOptions struct {
	// MaxCount is 32 by default, and at most 1,024.
	MaxCount int
	// MaxBytes is 1 MiB by default, and at most 8 MiB. The first record may exceed it.
	MaxBytes int
	// Tags, if any, select the messages that have one of them. The others are
	// passed over without being read.
	Tags []string
}

// Read reads messages from an offset on, into out. It does not wait for new
// ones. Go on from out.Next(), which can advance even when nothing was read:
// past messages with other tags. With ErrOutOfRange, out.Next() is the nearest
// offset that is inside the queue.
//
// A read ends before a damaged message, and the one that reaches it fails with
// ErrDamaged and no records. To accept the loss, go on from out.Next().
func (q *Queue) Read(ctx context.Context, from int64, options ReadOptions, out *Records) error {
	var codes []int32
	if len(options.Tags) > 0 {
		out.tagCodes = out.tagCodes[:0]
		for _, tag := range options.Tags {
			out.tagCodes = append(out.tagCodes, record.TagCode([]byte(tag)))
		}
		codes = out.tagCodes
	}
	err := q.inner.Read(ctx, from, store.ReadLimits{Count: options.MaxCount, Bytes: options.MaxBytes}, codes, out.strict())
	if codes != nil { // two tags can share a code
		out.inner.List = slices.DeleteFunc(out.inner.List, func(r record.Record) bool {
			tag := r.Properties().Get(record.PropertyTag)
			return !slices.ContainsFunc(options.Tags, func(wanted string) bool { return wanted == string(tag) })
		})
	}
	return q.store.countDamage(err)
}

// Wait returns nil once the message at offset can be read.
func (q *Queue) Wait(ctx context.Context, offset int64) error { return q.inner.Wait(ctx, offset) }

// Bounds returns the offset of the oldest message that is kept, and the offset
// after the newest that is acknowledged.
func (q *Queue) Bounds(ctx context.Context) (oldest, end int64, err error) {
	return q.inner.Bounds(ctx)
}

// Search returns the offset of the first message stored at or after t, to the
// millisecond, or the queue's end if there is none.
func (q *Queue) Search(ctx context.Context, t time.Time) (int64, error) {
	return q.inner.Search(ctx, t.UnixMilli())
}
