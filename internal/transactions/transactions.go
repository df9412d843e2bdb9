// Package transactions decides what becomes of half messages: by their
// producers' word, by asking them, or by giving up.
package transactions

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
)

// The properties of a transaction's message.
const (
	PropertyMark     = "TRAN_MSG"
	propertyGroup    = "PGROUP"
	propertyImmunity = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	propertyChecks   = "TRANSACTION_CHECK_TIMES"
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
	if len(properties.Get(propertyGroup)) == 0 {
		return 0, remoting.Errorf(remoting.IllegalMessage, "a transaction's message needs its producer group in the property %s", propertyGroup)
	}
	wait := c.Timeout
	// As in RocketMQ, anything but a count of seconds means the default.
	if seconds, err := strconv.ParseUint(string(properties.Get(propertyImmunity)), 10, 31); err == nil {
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

// End submits a verdict. Only the first that decides a transaction has any effect.
func (c *Checker) End(ctx context.Context, v Verdict) (store.Ticket, error) {
	if v.Outcome != 0 && v.Outcome != record.FlagCommitted && v.Outcome != record.FlagRolledBack {
		return store.Ticket{}, remoting.Errorf(remoting.BadParameter, "commitOrRollback is %d: it must be 8, 12 or 0", v.Outcome)
	}
	var topic *store.Topic // stays nil unless the transaction was undecided
	ticket, err := c.Store.Settle(ctx, v.Handle, func(half record.Record, q *store.Queue) (store.Outcome, error) {
		// A crash can give the handle of a half that was never durable to another.
		group, key := string(half.Properties().Get(propertyGroup)), string(half.Properties().Get(record.PropertyUniqueKey))
		if v.Group != group || v.MessageID+v.TransactionID != "" && v.MessageID != key && v.TransactionID != key {
			return store.Outcome{}, remoting.Errorf(remoting.SystemError, "the transaction at log offset %d has another producer group or message id", v.Handle)
		}
		if topic = q.Topic(); v.Outcome != record.FlagCommitted {
			return store.Outcome{Decided: v.Outcome == record.FlagRolledBack}, nil
		}
		committed := half.Draft()
		committed.SysFlag |= record.FlagCommitted
		return store.Outcome{Decided: true, Queue: q, Draft: committed}, nil
	})
	if err == nil && topic != nil && v.Outcome != 0 && c.Decided != nil {
		c.Decided(topic, v.Outcome == record.FlagCommitted)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = remoting.Errorf(remoting.SystemError, "%v", err)
	} else if err != nil && !errors.As(err, new(*remoting.Error)) {
		c.refused.Store(true)
	}
	return ticket, err
}
