package transactions

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// maxPause is how late a check can be.
	maxPause = time.Second
	// longestAbsence covers the 30 s between a client's heartbeats, by which a sender that has reconnected is known again.
	longestAbsence = 35 * time.Second
)

// A Producer is a connection on which a transaction can be checked.
type Producer interface {
	// CheckTransaction queues a one-way request, so it cannot tell whether the client reads it.
	// It never waits, and reports false if the client is too far behind to be sent more.
	CheckTransaction(half record.Record) bool
	// Activity grows whenever the client sends something.
	Activity() int64
}

// An Origin says who sent a half message.
type Origin struct {
	Handle       int64
	Group, Topic string
	Address      netip.AddrPort
	// ClientID is empty if the message came before the connection's first heartbeat.
	ClientID string
}

// A Checker takes producers' verdicts, and asks them about the transactions that they have left undecided.
// It counts its checks in memory, so a restart gives every transaction all of them again.
type Checker struct {
	Config
	Store  *store.Store
	Logger *slog.Logger
	// Producer returns the one to ask, or nil if none is online.
	Producer func(*Origin) (p Producer, isSender bool)
	// GivenUpQueue returns the queue for the messages whose checks have run out.
	GivenUpQueue func(context.Context) (*store.Queue, error)
	// Topic returns nil for one that does not exist.
	Topic func(name string) *store.Topic
	// Ended hears of the outcome of each transaction.
	Ended func(*store.Topic, Outcome)

	// Only Run changes these, under mu.
	mu          sync.Mutex
	pending     map[int64]*checks
	unreachable map[string]int64
	// storeFailed says that the store has failed to take a verdict since the last round.
	storeFailed atomic.Bool
	// reopening keeps a transaction that was given up from being reopened twice at once.
	reopening wait.SlowLock
}

// checks tracks the checks of one transaction. A check has reached its producer
// once the client sends something after it: a connection that is stuck or closed does not.
type checks struct {
	Origin
	reached atomic.Int64
	// sent counts the checks to asked that are not known to have reached it, and activity is the client's after the last.
	asked    Producer
	sent     int64
	activity int64
	answered atomic.Bool
	// next is the time of the next check, and absentSince when the sender was first missed.
	next, absentSince time.Time
}

// Run checks until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	tick := time.NewTicker(min(c.Interval/4+1, maxPause))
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

// Unreachable counts, by topic, the overdue transactions whose producers are offline or silent. The caller must not change it.
func (c *Checker) Unreachable() map[string]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unreachable
}

func (c *Checker) find(handle int64) *checks {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[handle]
}

func (c *Checker) noteVerdict(handle int64) {
	if q := c.find(handle); q != nil {
		q.answered.Store(true)
	}
}

func (c *Checker) checksOf(handle int64) int64 {
	if q := c.find(handle); q != nil {
		return q.reached.Load()
	}
	return 0
}

func (c *Checker) round(ctx context.Context) (failure error) {
	overdue := c.Store.Transactions().Overdue(c.Store.Now().UnixMilli())
	pending, unreachable := make(map[int64]*checks, len(overdue)), map[string]int64{}
	for _, handle := range overdue {
		pending[handle] = c.pending[handle]
		if pending[handle] == nil {
			pending[handle] = &checks{Origin: Origin{Handle: handle}}
		}
	}
	c.mu.Lock()
	c.pending = pending
	c.mu.Unlock()

	givenUp, storeFailed, behind := 0, c.storeFailed.Swap(false), map[Producer]bool{}
	for _, handle := range overdue {
		q := pending[handle]
		c.confirm(q)
		if storeFailed { // While the store takes no verdicts, as on a full disk, silence is not the producers' fault.
			q.reached.Store(min(q.reached.Load(), int64(c.MaxChecks-1)))
			q.sent = 0
		}
		var err error
		switch {
		case time.Now().Before(q.next):
		case q.reached.Load() >= int64(c.MaxChecks):
			if err = c.giveUp(ctx, q); err == nil {
				givenUp++
			}
		default:
			var reachable bool
			if reachable, err = c.ask(ctx, q, behind); !reachable && err == nil {
				unreachable[q.Topic]++
			}
		}
		if ctx.Err() != nil {
			break
		} else if err != nil && !errors.Is(err, store.ErrNotFound) { // It was decided meanwhile.
			failure = err
		}
	}
	c.mu.Lock()
	c.unreachable = unreachable
	c.mu.Unlock()
	if givenUp > 0 {
		c.Logger.Warn("gave up on transactions that no producer decided; see uringmq redrive --transactions", "count", givenUp, "checks", c.MaxChecks)
	}
	return failure
}

// confirm counts the checks that have reached their producer.
func (c *Checker) confirm(q *checks) {
	if q.sent == 0 || !q.answered.Load() && q.asked.Activity() == q.activity {
		return
	}
	if q.reached.Add(q.sent) >= int64(c.MaxChecks) && !q.answered.Load() {
		q.next = time.Now().Add(c.Interval) // A client that was stuck needs time to answer.
	}
	q.asked, q.sent = nil, 0
}

// ask makes the next check, if there is somebody to ask. Reachable is false if nobody is online,
// or if the producer has been sent all the checks and has said nothing since.
// A producer that takes no more is noted in behind, and left alone until the next round.
func (c *Checker) ask(ctx context.Context, q *checks, behind map[Producer]bool) (reachable bool, err error) {
	if q.Topic == "" {
		half, err := c.read(ctx, q.Handle, 0)
		if err != nil {
			return false, err
		}
		properties := half.Properties()
		q.Topic, q.Address = string(half.Topic()), half.BornHost()
		q.Group, q.ClientID = string(properties.Get(record.PropertyProducerGroup)), string(properties.Get(record.PropertyProducerID))
	}
	producer, isSender := c.Producer(&q.Origin)
	if isSender {
		q.absentSince = time.Time{}
	} else if q.absentSince.IsZero() {
		q.absentSince = time.Now()
	}
	if !isSender && time.Since(q.absentSince) < min(2*c.Interval, longestAbsence) {
		return producer != nil, nil
	}
	if producer != q.asked {
		q.asked, q.sent = producer, 0
	}
	number := q.reached.Load() + q.sent + 1
	if producer == nil || behind[producer] || number > int64(c.MaxChecks) {
		return false, nil
	}
	half, err := c.read(ctx, q.Handle, number)
	if err != nil {
		return false, err
	}
	q.answered.Store(false)
	if !producer.CheckTransaction(half) {
		behind[producer] = true
		return false, nil
	}
	q.sent, q.activity, q.next = q.sent+1, producer.Activity(), time.Now().Add(c.Interval)
	return true, nil
}

// read returns a copy of an undecided half message at its handle, with a count of checks if there is room.
func (c *Checker) read(ctx context.Context, handle, checks int64) (shown record.Record, err error) {
	_, err = c.Store.Transactions().Settle(ctx, handle, func(half record.Record, _ *store.Queue) (store.Outcome, error) {
		d := half.Message()
		if counted := record.AppendProperty(d.Properties, record.PropertyChecks, strconv.FormatInt(checks, 10)); len(counted) <= record.MaxPropertiesSize {
			d.Properties = counted
		}
		at := record.Position{Topic: string(half.Topic()), QueueID: half.QueueID(), LogOffset: handle, StoreTime: half.StoreTime()}
		shown = make(record.Record, d.Size(at.Topic))
		d.Encode(shown, &at)
		return store.Outcome{}, nil
	})
	return shown, err
}
