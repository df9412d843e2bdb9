// Package broker answers RocketMQ's requests from a store.
//
// With stock clients the costs are headers, system calls and goroutine
// switches, not the disk. So a connection's goroutine submits every send that
// has arrived without waiting for any, in the order they arrived, and a second
// goroutine writes all the answers of one commit in one call. Requests that may
// wait for the disk or for messages get a goroutine of their own.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/dedup"
	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/groupconfig"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/locks"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// housekeepingInterval is the longest that an offset committed by a pull stays out of the log.
const housekeepingInterval = time.Second

// Features are the settings of what a broker does beyond storing and serving.
type Features struct {
	DelayLevels  timers.Levels
	Transactions transactions.Config
	// DedupWindow is how long a repeated send is recognised. With 0 none is.
	DedupWindow time.Duration
	// Trace has clients send traces of their messages.
	Trace bool
	Policy
}

// DefaultFeatures leave MaxParkedPulls to be set from the memory that there is.
func DefaultFeatures() Features {
	levels, _ := timers.ParseLevels(timers.DefaultLevels) // they are valid
	return Features{DelayLevels: levels, Transactions: transactions.Defaults, Policy: defaultPolicy()}
}

// Config says who a broker is.
type Config struct {
	Cluster, Name string
	// Address is where it listens, and StoreHost what records carry: without an IP, the one that the client dialled.
	Address, StoreHost netip.AddrPort
	Namesrv            string
	Features
	Part
	Logger *slog.Logger
	Server server.Options
	Meters
	// Routes hears of the broker's topics.
	Routes topics.Watcher
}

// A Broker serves one store.
type Broker struct {
	config  Config
	logger  *slog.Logger
	started time.Time
	stamp   stamp

	store    *store.Store
	topics   *topics.Registry
	offsets  *offsets.Table
	settings *groupconfig.Table
	checker  *transactions.Checker
	// dedup is nil without a window.
	dedup *dedup.Window

	consumers, producers *groups.Registry[*session]
	locks                *locks.Table
	senders              senders
	filters              filters.Cache
	stats                stats.Registry
	oldest               atomic.Pointer[oldestMessage]

	memory stateMemory
	// missedChanges says that a slave has failed to take some in.
	missedChanges bool
	// epoch counts the changes after which a connection must look up its readers again.
	epoch atomic.Int64
	// waiting counts the requests that have a goroutine of their own, and parked the pulls among them that wait for messages.
	waiting, parked atomic.Int64
	// relayed counts the bytes of the requests that wait for a client's answer.
	relayed atomic.Int64
}

// New loads the broker's topics, groups and offsets from s.
func New(ctx context.Context, s *store.Store, config Config) (b *Broker, err error) {
	b = &Broker{
		config: config, logger: config.Logger, started: time.Now(), stamp: newStamp(config), store: s,
		consumers: groups.NewConsumers[*session](), producers: groups.NewProducers[*session](),
	}
	b.memory.divide(config.StateMemory)
	stored, live := b.memory.stored, b.memory.live
	b.consumers.Memory, b.producers.Memory, b.stats.Memory = live, live, live
	if config.Side != nil {
		s.TakeChanges() // the tables are about to read all that has come so far
	}
	b.locks = locks.Load(s, time.Now(), live)
	b.checker, b.filters.RefusesSQL = b.newChecker(), !config.SQLFilters
	rules := topics.Rules{Cluster: config.Cluster, Broker: config.Name, Permission: config.Permission, MaxTopics: config.MaxTopics, Memory: stored, Traffic: &b.stats}
	if config.AutoCreateTopics {
		rules.AutoQueues = config.DefaultQueues
	}
	if b.topics, err = topics.Load(s, rules, config.Routes); err != nil {
		return nil, err
	}
	if b.settings, err = groupconfig.Load(s, config.MaxGroups, stored); err != nil {
		return nil, err
	}
	if config.DedupWindow > 0 && config.Side == nil {
		if b.dedup, err = dedup.Open(s, config.DedupWindow); err != nil {
			return nil, fmt.Errorf("read the keys of the last %v: %w", config.DedupWindow, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if b.offsets, err = offsets.Load(ctx, s, config.Side, stored); err != nil {
		return nil, err
	}
	b.finishLoading()
	if config.Trace && config.Side == nil {
		// A full disk must not prevent a start, and the first trace can make the topic too.
		if _, err := b.topics.Ensure(ctx, topics.Trace, topics.Plain(1)); err != nil {
			b.logger.Warn("cannot make the trace topic", "error", err)
		}
	}
	return b, nil
}

// Serve answers clients on the listeners until ctx ends. It then answers what
// it has accepted, and submits the consumers' offsets to the store.
func (b *Broker) Serve(ctx context.Context, listeners ...*net.TCPListener) error {
	var serving sync.WaitGroup
	for _, listener := range listeners {
		serving.Go(func() { server.Serve(ctx, listener, b.config.Server, b.open) })
	}
	if b.config.Side == nil {
		serving.Go(func() { timers.Run(ctx, b.store, b.logger) })
		serving.Go(func() { b.checker.Run(ctx) })
	}
	b.keepHouse(ctx)
	serving.Wait()
	return b.saveOffsets()
}

func (b *Broker) keepHouse(ctx context.Context) {
	tick := time.NewTicker(housekeepingInterval)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case now := <-tick.C:
			err := b.housekeep(now)
			if err != nil && !failing {
				b.logger.Error("cannot save consumers' offsets; they are kept in memory", "error", err)
			}
			failing = err != nil
		}
	}
}

// housekeep is one second's work. It fails if the offsets cannot be saved.
func (b *Broker) housekeep(now time.Time) error {
	b.consumers.Expire(now)
	b.producers.Expire(now)
	b.locks.Expire(now)
	b.countHalves()
	b.sample(now)
	if b.dedup != nil {
		b.dedup.Turn(now)
	}
	if b.config.Side != nil {
		if err := b.catchUp(); err != nil {
			b.logger.Error("cannot read what has come from the master", "error", err)
		}
	}
	return b.saveOffsets()
}

func (b *Broker) saveOffsets() error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	_, _ = b.locks.Save(ctx) // it fails for the same reasons, and is tried again
	_, err := b.offsets.Save(ctx)
	return err
}
