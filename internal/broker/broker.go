// Package broker is what a message broker does, in no protocol: sends, fetches, retries, timers, transactions,
// topics and groups, over one store. It knows no wire code, header or socket.
//
// A front end calls Connect for each of its connections or streams, and gets a Session with a Producer
// and a Consumer. What belongs to no connection is in the broker's Topics, Groups, Messages and Transactions.
//
// Three rules hold throughout:
//
//   - A write does not wait for the disk. It returns a Receipt, and the front end reports success only after Await.
//   - Every request names its user, and is authorized here. A front end only authenticates.
//   - Every error has an errs.Kind, from which a front end takes its own code.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/dedup"
	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// housekeepingInterval is the longest that an offset committed by a fetch stays out of the log.
const housekeepingInterval = time.Second

// A Broker serves one store.
type Broker struct {
	Topics       Topics
	Groups       Groups
	Messages     Messages
	Transactions Transactions
	Drain        Drain

	*state
}

// state is what all parts of a broker share. Each table has its own lock.
type state struct {
	config  Config
	logger  *slog.Logger
	started time.Time

	store    *store.Store
	topics   *topics.Registry
	settings *groups.ConfigTable
	offsets  *offsets.Table
	pop      *pop.Table
	locks    *groups.LockTable
	checker  *transactions.Checker
	// dedup is nil without a window.
	dedup *dedup.Window

	consumers, producers *groups.Registry[*Session]
	senders              senders
	clientIDs            clientIDs
	filters              filters.Cache
	stats                stats.Registry
	memory               stateMemory
	parked               parkedFetches

	permission permission
	draining   draining
	// ownProperties are added to each message.
	ownProperties record.Properties
	// generation counts the changes after which a Consumer must look its readers up again.
	generation atomic.Int64
	oldest     atomic.Pointer[oldestMessage]
	// missedChanges says that a slave has failed to apply some of the log's changes to its tables.
	missedChanges bool
}

// New loads the broker's topics, groups and offsets from a store.
func New(ctx context.Context, from *store.Store, config Config) (*Broker, error) {
	s := &state{
		config: config, logger: config.Logger, started: time.Now(), store: from, ownProperties: ownProperties(config),
		consumers: groups.NewConsumers[*Session](), producers: groups.NewProducers[*Session](),
	}
	s.memory.divide(config.StateMemory)
	s.consumers.Memory, s.producers.Memory, s.stats.Memory = s.memory.live, s.memory.live, s.memory.live
	s.filters.SQLDisabled, s.parked.limit = !config.SQLFilters, int64(config.MaxParkedPulls)
	s.checker = newChecker(s)
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	return &Broker{Topics{s}, Groups{s}, Messages{s}, Transactions{s}, Drain{s}, s}, nil
}

func (s *state) load(ctx context.Context) (err error) {
	config, stored := &s.config, s.memory.stored
	if config.isSlave() {
		s.store.Catalog().TakeChanges() // The tables are about to read all that has come so far.
	}
	s.locks = groups.LoadLocks(s.store, time.Now(), s.memory.live)
	if err := s.loadDrain(); err != nil {
		return err
	}
	rules := topics.Rules{Cluster: config.Cluster, Broker: config.Name, Permission: s.permission.inRoutes(), Sealed: s.permission.sealed, MaxTopics: config.MaxTopics, Memory: stored, Traffic: &s.stats}
	if config.AutoCreateTopics {
		rules.AutoQueues = config.DefaultQueues
	}
	if s.topics, err = topics.Load(s.store, rules, config.Routes); err != nil {
		return err
	}
	if s.settings, err = groups.LoadConfigs(s.store, config.MaxGroups, stored); err != nil {
		return err
	}
	if config.DedupWindow > 0 && !config.isSlave() {
		if s.dedup, err = dedup.Open(s.store, config.DedupWindow); err != nil {
			return fmt.Errorf("read the keys of the last %v: %w", config.DedupWindow, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, config.StoreTimeout)
	defer cancel()
	if s.offsets, err = offsets.Load(ctx, s.store, config.SlaveOffsets, stored); err != nil {
		return err
	}
	s.pop = pop.New(s.store, s.offsets, stored, s.memory.live)
	if !config.isSlave() {
		s.pop.Load()
	}
	s.finishLoading()
	if config.Trace && !config.isSlave() {
		// A full disk must not prevent a start, and the first trace can make the topic too.
		if _, err := s.topics.Ensure(ctx, topics.Trace, topics.Plain(1)); err != nil {
			s.logger.Warn("cannot make the trace topic", "error", err)
		}
	}
	return nil
}

// Config returns the settings that the broker runs with. The caller must not change them.
func (b *Broker) Config() *Config { return &b.config }

// Run does the broker's background work, and runs the front ends, until ctx ends.
// Once they have returned, it submits the consumers' offsets to the store.
func (b *Broker) Run(ctx context.Context, frontEnds ...func(context.Context)) error {
	var running sync.WaitGroup
	for _, serve := range frontEnds {
		running.Go(func() { serve(ctx) })
	}
	if !b.config.isSlave() {
		running.Go(func() { timers.Run(ctx, b.store, b.logger) })
		running.Go(func() { b.checker.Run(ctx) })
		running.Go(func() { b.forwardRetries(ctx) })
	}
	for failing := false; wait.Sleep(ctx, housekeepingInterval) == nil; {
		err := b.Housekeep(time.Now())
		if err != nil && !failing {
			b.logger.Error("cannot save consumers' offsets; they are kept in memory", "error", err)
		}
		failing = err != nil
	}
	running.Wait()
	return b.saveOffsets()
}

// Housekeep is the work that Run does every second. It fails if the offsets cannot be saved.
func (b *Broker) Housekeep(now time.Time) error {
	b.consumers.Expire(now)
	b.producers.Expire(now)
	b.locks.Expire(now)
	b.countPending()
	b.renewLeases()
	b.Drain.housekeep()
	b.config.Meters.Sends.Sample(now)
	if dropped := b.stats.Sample(now); dropped {
		b.generation.Add(1)
	}
	if b.dedup != nil {
		b.dedup.Rotate(now)
	}
	if b.config.isSlave() {
		if err := b.followMaster(); err != nil {
			b.logger.Error("cannot read what has come from the master", "error", err)
		}
	}
	return b.saveOffsets()
}

func (b *Broker) renewLeases() {
	ctx, cancel := context.WithTimeout(context.Background(), b.config.StoreTimeout)
	defer cancel()
	if err := b.pop.Housekeep(ctx); err != nil {
		b.logger.Warn("cannot renew the leases of push consumers; they may get messages twice", "error", err)
	}
}

func (b *Broker) saveOffsets() error {
	ctx, cancel := context.WithTimeout(context.Background(), b.config.StoreTimeout)
	defer cancel()
	_, _ = b.locks.Save(ctx) // It fails for the same reasons as the offsets, and is tried again.
	_, err := b.offsets.Save(ctx)
	return err
}
