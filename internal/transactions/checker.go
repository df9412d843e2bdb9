package transactions

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/store"
)

// longestRest is how late a check can be.
const longestRest = time.Second

// A Checker takes producers' verdicts, and asks them about the transactions that they have left undecided.
// It counts its checks in memory, so a restart gives every transaction all of them again.
type Checker struct {
	Config
	Store  *store.Store
	Logger *slog.Logger
	// Producer returns the way to ask a member of a producer group that may write to the topic, or nil if none is online.
	Producer func(group, topic string) (ask func(half record.Record))
	// Graveyard returns the queue for the messages whose checks have run out.
	Graveyard func(context.Context) (*store.Queue, error)
	// Decided, if set, hears of each verdict that decides a transaction.
	Decided func(topic *store.Topic, committed bool)

	cases map[int64]*inquiry
	// refused says that the store has failed to take a verdict since the last round.
	refused atomic.Bool
}

// An inquiry is the checks of one transaction.
type inquiry struct {
	group, topic string
	checks       int
	// next ends the present check's interval. Within it, a producer is asked as soon as one is online.
	next  time.Time
	asked bool
}

// Run checks until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	tick := time.NewTicker(min(c.Interval/4+1, longestRest))
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		err := c.round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.Logger.Error("cannot check an undecided transaction; it stays undecided", "error", err)
		}
		failing = err != nil
	}
}

func (c *Checker) round(ctx context.Context) (failure error) {
	now, earlier := time.Now(), c.cases
	c.cases = make(map[int64]*inquiry, len(earlier))
	// While the store takes no verdicts, as on a full disk, silence is not the producers' fault.
	givenUp, forgive := 0, c.refused.Swap(false)
	for _, handle := range c.Store.Overdue(now.UnixMilli()) {
		q := earlier[handle]
		if q == nil {
			q = new(inquiry)
		} else if forgive {
			q.checks = min(q.checks, c.MaxChecks-1)
		}
		if c.cases[handle] = q; !now.Before(q.next) {
			q.checks, q.next, q.asked = q.checks+1, now.Add(c.Interval), false
		}
		var err error
		if q.checks > c.MaxChecks {
			if err = c.giveUp(ctx, handle); err == nil {
				givenUp++
			} else {
				c.refused.Store(true)
			}
		} else if !q.asked && (q.group == "" || c.Producer(q.group, q.topic) != nil) {
			err = c.ask(ctx, handle, q)
		}
		if ctx.Err() != nil {
			break
		} else if err != nil && !errors.Is(err, store.ErrNotFound) { // it was decided meanwhile
			failure = err
		}
	}
	if givenUp > 0 {
		c.Logger.Warn("gave up on transactions that no producer decided", "count", givenUp, "checks", c.MaxChecks)
	}
	return failure
}

func (c *Checker) ask(ctx context.Context, handle int64, q *inquiry) error {
	var question record.Record
	_, err := c.Store.Settle(ctx, handle, func(half record.Record, _ *store.Queue) (store.Outcome, error) {
		d := withProperties(half, propertyChecks, strconv.Itoa(q.checks))
		place := record.Place{Topic: string(half.Topic()), QueueID: half.QueueID(), LogOffset: handle, StoreTime: half.StoreTime()}
		question, q.group = make(record.Record, d.Size(place.Topic)), string(d.Properties.Get(propertyGroup))
		q.topic = place.Topic
		d.Encode(question, &place)
		return store.Outcome{}, nil
	})
	if ask := c.Producer(q.group, q.topic); question != nil && ask != nil {
		ask(question)
		q.asked = true
	}
	return err
}

func (c *Checker) giveUp(ctx context.Context, handle int64) error {
	graveyard, err := c.Graveyard(ctx)
	if err != nil {
		return err
	}
	_, err = c.Store.Settle(ctx, handle, func(half record.Record, q *store.Queue) (store.Outcome, error) {
		d := withProperties(half, "REAL_TOPIC", q.Topic().Name(), "REAL_QID", strconv.Itoa(q.ID()))
		return store.Outcome{Decided: true, Queue: graveyard, Draft: d}, nil
	})
	return err
}

// withProperties adds names and values, if there is room: a message matters more than they do.
func withProperties(half record.Record, pairs ...string) record.Draft {
	d := half.Draft()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		d.Properties = record.AppendProperty(d.Properties, pairs[0], pairs[1])
	}
	if d.Check() != nil {
		return half.Draft()
	}
	return d
}
