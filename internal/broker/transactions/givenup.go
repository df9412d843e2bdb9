package transactions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A transaction whose checks have run out becomes a message of topics.Undecided that names its handle.
// The way back is to make it a half message again, under that handle. A commit then leaves a message with
// the same handle in the real topic, later in the log, and a rollback leaves a mark. So none is decided twice.

func (c *Checker) giveUp(ctx context.Context, q *checks) error {
	var topic *store.Topic
	queue, err := c.GivenUpQueue(ctx)
	if err == nil {
		_, err = c.Store.Transactions().Settle(ctx, q.Handle, func(half record.Record, from *store.Queue) (store.Outcome, error) {
			topic = from.Topic()
			d := half.Message()
			d.Properties = record.AppendProperty(d.Properties.Without(record.PropertyRealTopic, record.PropertyRealQueue), record.PropertyRealTopic, topic.Name())
			d.Properties = record.AppendProperty(d.Properties, record.PropertyRealQueue, strconv.Itoa(from.ID()))
			d.AsCopy()
			return store.Outcome{Decided: true, Queue: queue, Message: d}, nil
		})
	}
	switch {
	case err == nil:
		q.reached.Store(0) // It may be reopened before the next round.
		c.Ended(topic, GivenUp)
	case !errors.Is(err, store.ErrNotFound):
		c.storeFailed.Store(true)
	}
	return err
}

// Resume reopens the transaction that was given up as the message at a log offset, unless it has been
// decided since. It goes to the fallback topic if its own is unknown or deleted.
func (c *Checker) Resume(ctx context.Context, logOffset int64, fallback string) (decided bool, err error) {
	var found store.Records
	defer found.Release()
	err = c.Store.Reader().ReadAt(ctx, logOffset, &found)
	if errors.Is(err, store.ErrNotFound) || err == nil && string(found.List[0].Topic()) != topics.Undecided {
		return false, errs.TransactionNotFound.Errorf("no message of %s starts at log offset %d", topics.Undecided, logOffset)
	} else if err != nil {
		return false, err
	}
	return c.reopen(ctx, found.List[0], fallback)
}

// reopenFor reopens the transaction that a late verdict is about, if that was given up.
func (c *Checker) reopenFor(ctx context.Context, v Verdict) (reopened bool, err error) {
	givenUp := c.Topic(topics.Undecided)
	if givenUp == nil {
		return false, nil
	}
	var found store.Records
	defer found.Release()
	keys := []string{v.MessageID, v.TransactionID}
	if c.Store.Reader().ReadAnyAt(ctx, v.Handle, &found) == nil {
		keys = []string{string(found.List[0].Properties().Get(record.PropertyUniqueKey))}
	}
	if err := c.Store.Sync(ctx); err != nil { // It may have been given up just now.
		return false, err
	}
	for _, key := range keys {
		if err := givenUp.Settlement(ctx, v.Handle, []byte(key), 0, &found); err != nil {
			return false, err
		}
		if len(found.List) > 0 {
			if err := v.check(found.List[0].Properties()); err != nil {
				return false, err
			}
			decided, err := c.reopen(ctx, found.List[0], "")
			return !decided && err == nil, err
		}
	}
	return false, nil
}

// noteRollback spares the look-up for a half message that is still where it was sent, and so was never given up.
func (c *Checker) noteRollback(ctx context.Context, v Verdict) error {
	var key []byte
	_, err := c.Store.Transactions().Settle(ctx, v.Handle, func(half record.Record, _ *store.Queue) (store.Outcome, error) {
		if half.LogOffset() != v.Handle {
			key = bytes.Clone(half.Properties().Get(record.PropertyUniqueKey))
		}
		return store.Outcome{}, v.check(half.Properties())
	})
	if err != nil || key == nil {
		return err
	}
	return c.Store.Transactions().NoteRollback(ctx, v.Handle, key)
}

func (c *Checker) reopen(ctx context.Context, givenUp record.Record, fallback string) (decided bool, err error) {
	handle := Handle(givenUp)
	q, err := c.realQueue(ctx, givenUp, fallback)
	if err != nil {
		return false, err
	}
	if err := c.reopening.LockContext(ctx); err != nil {
		return false, err
	}
	defer c.reopening.Unlock()
	if err := c.Store.Sync(ctx); err != nil { // An earlier attempt may have timed out with its half message on the way.
		return false, err
	}
	// In this order, a commit that comes in between is seen by one or the other.
	if _, err := c.read(ctx, handle, 0); !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	var commit store.Records
	defer commit.Release()
	if err := c.Store.Sync(ctx); err != nil {
		return false, err
	}
	if c.Store.Transactions().IsRolledBack(handle) {
		return true, nil
	}
	d := givenUp.Message()
	if err := q.Topic().Settlement(ctx, handle, d.Properties.Get(record.PropertyUniqueKey), 0, &commit); err != nil || len(commit.List) > 0 {
		return err == nil, err
	}
	d.SysFlag &^= record.FlagTransaction
	d.Properties = d.Properties.Without(record.PropertyRealTopic, record.PropertyRealQueue, record.PropertyChecks)
	d.AsCopy()
	return false, q.Reopen(ctx, handle, &d, c.Store.Now().UnixMilli())
}

// Handle returns the one by which a verdict names a transaction that was given up. An imported one never had any.
func Handle(givenUp record.Record) int64 { return cmp.Or(givenUp.Settles(), givenUp.LogOffset()) }

// realQueue asks the half message itself while the log has it, since older stores left the properties out when they were full.
func (c *Checker) realQueue(ctx context.Context, givenUp record.Record, fallback string) (*store.Queue, error) {
	name := string(givenUp.Properties().Get(record.PropertyRealTopic))
	id, _ := strconv.ParseUint(string(givenUp.Properties().Get(record.PropertyRealQueue)), 10, 31) // Without one, the first queue will do.
	var half store.Records
	defer half.Release()
	if c.Store.Reader().ReadAnyAt(ctx, Handle(givenUp), &half) == nil && string(half.List[0].Topic()) != topics.Undecided {
		name, id = string(half.List[0].Topic()), uint64(half.List[0].QueueID())
	}
	t := cmp.Or(c.Topic(name), c.Topic(fallback))
	if t == nil || t.Name() == topics.Undecided {
		return nil, errs.TopicNotFound.Errorf("the transaction's topic %.255q is unknown or deleted: name one with uringmq redrive --topic", name)
	}
	return t.Queues()[id%uint64(len(t.Queues()))], nil
}
