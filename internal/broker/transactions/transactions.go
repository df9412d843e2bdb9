// Package transactions decides what becomes of half messages: by their
// producers' word, by asking them, or by giving up.
package transactions

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxImmunity bounds how long a producer can put off the first check.
const maxImmunity = 366 * 24 * time.Hour

// Config says when producers are asked about their transactions.
type Config struct {
	// Timeout is the age of the first check, and Interval the time between checks.
	Timeout, Interval time.Duration
	MaxChecks         int
}

// Defaults are RocketMQ's.
var Defaults = Config{Timeout: 6 * time.Second, Interval: 30 * time.Second, MaxChecks: 15}

// FirstCheck returns when to ask about a new half message, in Unix milliseconds.
func (c Config) FirstCheck(properties record.Properties, now time.Time) (int64, error) {
	if len(properties.Get(record.PropertyProducerGroup)) == 0 {
		return 0, errs.InvalidMessage.Errorf("a transaction's message needs its producer group in the property %s", record.PropertyProducerGroup)
	}
	wait := c.Timeout
	// As in RocketMQ, anything but a count of seconds means the default.
	if seconds, err := strconv.ParseUint(string(properties.Get(record.PropertyImmunity)), 10, 31); err == nil {
		wait = min(time.Duration(seconds)*time.Second, maxImmunity)
	}
	return now.Add(wait).UnixMilli(), nil
}

// A Verdict is a producer's word on a transaction.
type Verdict struct {
	Handle int64
	// Outcome is record.FlagCommitted, record.FlagRolledBack, or 0 while it is unknown.
	Outcome int64
	Group   string
	// MessageID and TransactionID are each the message's unique key, or empty.
	MessageID, TransactionID string
}

// An Outcome is how a transaction ended.
type Outcome int

// The outcomes.
const (
	Committed Outcome = iota
	RolledBack
	GivenUp
)

// End submits a verdict. Only the first that decides a transaction has any effect.
// It also counts after the transaction was given up.
func (c *Checker) End(ctx context.Context, v Verdict) (store.Receipt, error) {
	if v.Outcome != 0 && v.Outcome != record.FlagCommitted && v.Outcome != record.FlagRolledBack {
		return store.Receipt{}, errs.Invalid.Errorf("commitOrRollback is %d: it must be 8, 12 or 0", v.Outcome)
	}
	receipt, err := c.settle(ctx, v)
	if errors.Is(err, store.ErrNotFound) && v.Outcome != 0 {
		if reopened, failure := c.reopenFor(ctx, v); failure != nil {
			err = failure
		} else if reopened {
			receipt, err = c.settle(ctx, v)
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		err = errs.TransactionNotFound.Wrap(err)
	} else if err != nil && !errors.As(err, new(*errs.Error)) {
		c.storeFailed.Store(true)
	}
	return receipt, err
}

// check refuses a verdict on another's message. A crash can give the handle of a half that was never durable to another.
func (v *Verdict) check(half record.Properties) error {
	group, key := string(half.Get(record.PropertyProducerGroup)), string(half.Get(record.PropertyUniqueKey))
	if v.Group != group || v.MessageID+v.TransactionID != "" && v.MessageID != key && v.TransactionID != key {
		return errs.TransactionNotFound.Errorf("the transaction at log offset %d has another producer group or message id", v.Handle)
	}
	return nil
}

func (c *Checker) settle(ctx context.Context, v Verdict) (store.Receipt, error) {
	if v.Outcome == record.FlagRolledBack && c.Topic(store.UndecidedTopic) != nil {
		if err := c.noteRollback(ctx, v); err != nil {
			return store.Receipt{}, err
		}
	}
	var topic *store.Topic // It stays nil unless the transaction was undecided.
	receipt, err := c.Store.Transactions().Settle(ctx, v.Handle, func(half record.Record, q *store.Queue) (store.Outcome, error) {
		if err := v.check(half.Properties()); err != nil {
			return store.Outcome{}, err
		}
		topic = q.Topic()
		c.noteVerdict(v.Handle)
		if v.Outcome != record.FlagCommitted {
			return store.Outcome{Decided: v.Outcome == record.FlagRolledBack}, nil
		}
		committed := half.Message()
		committed.SysFlag |= record.FlagCommitted
		return store.Outcome{Decided: true, Queue: q, Message: committed}, nil
	})
	switch {
	case err != nil || topic == nil:
	case v.Outcome == record.FlagCommitted:
		c.Ended(topic, Committed)
	case v.Outcome == record.FlagRolledBack:
		c.Ended(topic, RolledBack)
	}
	return receipt, err
}

// ListSize is the size from which List takes no more messages.
const ListSize = 1 << 20

// List returns the records of the first undecided half messages from a handle on, as checks show them.
func (c *Checker) List(ctx context.Context, from int64) (records []byte, err error) {
	const maxCount = 256
	handles := c.Store.Transactions().Overdue(math.MaxInt64)
	start, _ := slices.BinarySearch(handles, from)
	for i, count := start, 0; i < len(handles) && count < maxCount && len(records) < ListSize; i++ {
		half, err := c.read(ctx, handles[i], c.checksOf(handles[i]))
		if err == nil {
			records, count = append(records, half...), count+1
		} else if !errors.Is(err, store.ErrNotFound) { // It was decided meanwhile.
			return nil, err
		}
	}
	return records, nil
}
