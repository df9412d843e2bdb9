package engine

import (
	"context"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// An Update is appends and commits that are stored in one atomic step: in every
// FlushMode, a crash keeps all of them or none. Together they must fit in one
// append, as Options.SegmentSize describes.
type Update struct {
	Appends []Append
	// Commits has at most one for each group and queue.
	Commits []Commit
}

// An Append is an Update's messages for one queue. It may have none.
type Append struct {
	Queue    *Queue
	Messages []Message
}

// A Commit moves a group's position in a queue. A group exists from its first commit on.
// What it had received or acknowledged there by POP is forgotten: all from To on is yet to be consumed.
type Commit struct {
	Group string
	Queue *Queue
	// From is where the group must be, counting all commits that have been submitted.
	// Otherwise the whole Update fails with ErrConflict. So of two workers that
	// have taken the same job, only one stores its results.
	From int64
	// To is the offset of the next message to consume. Beyond
	// where the queue ended before the Update, it gives ErrOutOfRange.
	To int64
}

// AnyPosition as a Commit's From moves the group wherever it is.
const AnyPosition = store.AnyPosition

// Update stores u and returns, once that is acknowledged, the offset
// of the first message of each of its Appends. It is Submit followed by Await.
//
// If ctx ends or the store fails during the wait, u may or may not be stored. An
// Update that moves a group on from a given position is safe to repeat: if the
// first was stored, the second fails with ErrConflict.
func (s *Store) Update(ctx context.Context, u Update) (offsets []int64, err error) {
	ticket, appends, err := s.submit(ctx, u)
	if err != nil {
		return nil, err
	}
	for _, a := range appends {
		offsets = append(offsets, a.QueueOffset)
	}
	return offsets, s.Await(ctx, ticket)
}

// Submit is to an Update what Queue.Submit is to messages: it copies it, and does not
// wait for the acknowledgement. An error means that nothing of it is stored.
// The ticket's Offset is that of the first Append.
func (s *Store) Submit(ctx context.Context, u Update) (Ticket, error) {
	ticket, _, err := s.submit(ctx, u)
	return ticket, err
}

func (s *Store) submit(ctx context.Context, u Update) (Ticket, []store.Append, error) {
	c := converters.Get().(*converter)
	defer c.recycle()
	var inner store.Update
	for _, a := range u.Appends {
		start := len(c.messages)
		if err := c.convert(a.Messages); err != nil {
			return Ticket{}, nil, err
		}
		inner.Appends = append(inner.Appends, store.Append{Queue: a.Queue.unwrap(), Messages: c.messages[start:]})
	}
	for _, commit := range u.Commits {
		inner.Commits = append(inner.Commits, store.Commit{Group: commit.Group, Queue: commit.Queue.unwrap(), From: commit.From, To: commit.To})
	}
	receipt, err := s.inner.Submit(ctx, inner)
	return Ticket{receipt}, inner.Appends, err
}

// unwrap passes a missing queue on, for the store to reject.
func (q *Queue) unwrap() *store.Queue {
	if q == nil {
		return nil
	}
	return q.inner
}
