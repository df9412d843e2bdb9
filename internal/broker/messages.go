package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxQueryCount is RocketMQ's limit on the results of a look-up by key.
const maxQueryCount = 64

// Messages finds stored messages, and hands them back for a retry.
type Messages struct{ *state }

// ReadBuffers lends use the room for one read. With it a front end bounds the memory that a client's reads hold.
type ReadBuffers func(use func(*store.Records) error) error

// FindByKey reads the newest messages of a topic that have a key, with the timers that are not due yet.
func (m Messages) FindByKey(ctx context.Context, user *auth.Principal, topic string, query store.KeyQuery, out *store.Records) error {
	t, err := m.findTopic(user, auth.Subscribe, []byte(topic))
	if err != nil {
		return err
	}
	query.Count, query.Bytes = min(query.Count, maxQueryCount), store.MaxReadBytes
	return t.QueryWithPending(ctx, query, out)
}

// Indexed returns the store time and the log offset up to which FindByKey finds everything. The index is never behind the log.
func (m Messages) Indexed() (storeTime, logOffset int64) {
	return m.store.LastStoreTime(), m.store.Stats().LogEnd
}

// FindAt reads the message at a log offset. It shows a timer that is not due yet as FindByKey does.
func (m Messages) FindAt(ctx context.Context, user *auth.Principal, logOffset int64, out *store.Records) error {
	return m.readAt(ctx, user, logOffset, m.store.Reader().ReadWithPendingAt, out)
}

// ReadAt reads the message at a log offset as it is stored, be it a timer or a half message.
func (m Messages) ReadAt(ctx context.Context, user *auth.Principal, logOffset int64, out *store.Records) error {
	return m.readAt(ctx, user, logOffset, m.store.Reader().ReadAnyAt, out)
}

// readAt holds the user to its right on the topic of whatever is at the offset.
func (m Messages) readAt(ctx context.Context, user *auth.Principal, logOffset int64, read func(context.Context, int64, *store.Records) error, out *store.Records) error {
	if err := read(ctx, logOffset, out); err != nil {
		return notFoundAs(errs.MessageNotFound, err)
	}
	var denied error
	fault := mapped.Guard(func() { denied = user.AllowAt(auth.Subscribe, out.List[0].Topic(), logOffset) })
	if err := cmp.Or(fault, denied); err != nil {
		out.Release()
		return err
	}
	return nil
}

// notFoundAs gives the store's ErrNotFound a kind, since by default it is about a topic.
func notFoundAs(kind errs.Kind, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return kind.Wrap(err)
	}
	return err
}

// A Position is where a record that a client was allowed to read can be read again.
type Position struct {
	// queue is nil if the topic is gone.
	queue                  *store.Queue
	queueOffset, logOffset int64
}

// Positions lets a front end drop records that a client is slow to take, and Reread them later.
func (m Messages) Positions(records []record.Record) []Position {
	positions := make([]Position, len(records))
	// Whoever sends the records meets the same fault.
	_ = mapped.Guard(func() {
		for i, r := range records {
			positions[i] = Position{queueOffset: r.QueueOffset(), logOffset: r.LogOffset()}
			if t := m.topics.Find(r.Topic()); t != nil {
				positions[i].queue, _ = t.Queue(int64(r.QueueID())) // Without a queue, the log is asked.
			}
		}
	})
	return positions
}

// Reread reads the same record again. It fails for a timer that has come due since, whose record would differ.
func (m Messages) Reread(ctx context.Context, at Position, out *store.Records) error {
	// The queue comes first, since its reads need no disk for recent messages. A pending message is in none.
	isPending, same := at.queueOffset == record.PendingOffset, false
	if !isPending && at.queue != nil && at.queue.Read(ctx, at.queueOffset, store.ReadLimits{Count: 1}, nil, out) == nil {
		_ = mapped.Guard(func() { same = len(out.List) == 1 && out.List[0].LogOffset() == at.logOffset })
	}
	switch {
	case same:
		return nil
	case !isPending:
		return m.store.Reader().ReadAnyAt(ctx, at.logOffset, out)
	}
	err := m.store.Reader().ReadWithPendingAt(ctx, at.logOffset, out)
	if err == nil {
		err = mapped.Guard(func() { same = out.List[0].QueueOffset() == record.PendingOffset })
	}
	if err == nil && !same {
		return errors.New("a timer came due while the client was slow to read it")
	}
	return err
}

// storeTimeAt is 0 for an offset that has no message.
func storeTimeAt(ctx context.Context, q *store.Queue, offset int64, buffers ReadBuffers) (storeTime int64, err error) {
	err = buffers(func(found *store.Records) error {
		err := q.Read(ctx, offset, store.ReadLimits{Count: 1}, nil, found)
		if len(found.List) > 0 {
			storeTime = found.List[0].StoreTime()
		} else if errors.Is(err, store.ErrOutOfRange) {
			return nil
		}
		return err
	})
	return storeTime, err
}
