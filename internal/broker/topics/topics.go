// Package topics keeps RocketMQ's settings for each topic of a store.
package topics

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// The bits of Config.Perm.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)

// Rules are the broker's settings that bear on its topics.
type Rules struct {
	Cluster, Broker string
	// AutoQueues is the queues in the route that producers borrow for a new topic. With 0 there is no such route.
	AutoQueues int
	// Permission masks each topic's in the routes.
	Permission int
	// Sealed has it take the right to write from the retry and dead-letter topics too.
	Sealed    bool
	MaxTopics int
	// Memory counts the topics, and Traffic samples their meters.
	Memory  *quota.Quota
	Traffic *stats.Registry
}

// Config is a topic's settings, stored as JSON under RocketMQ's names.
type Config struct {
	ReadQueues  int  `json:"readQueueNums"`
	WriteQueues int  `json:"writeQueueNums"`
	Perm        int  `json:"perm"`
	SysFlag     int  `json:"topicSysFlag,omitempty"`
	Order       bool `json:"order,omitempty"`
	// Attributes are kept for clients that read them back.
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Plain is the settings of a readable and writable topic.
func Plain(queues int) Config {
	return Config{ReadQueues: queues, WriteQueues: queues, Perm: PermRead | PermWrite}
}

// A Topic is a stored topic with its settings at one moment.
type Topic struct {
	*store.Topic
	// hash is that of its name, for the table.
	hash uint64
	Config
	// Puts counts the messages that the topic takes.
	Puts *stats.TopicMeters
	// cost is what the registry has counted for it.
	cost int64
}

// Queue returns the queue that a client named. Those that a lowered count has
// taken out of the route are still there, for the consumers that are leaving them.
func (t *Topic) Queue(id int64) (*store.Queue, error) {
	queues := t.Queues()
	if id < 0 || id >= int64(len(queues)) {
		return nil, UnknownQueue(t.Name(), id, len(queues))
	}
	return queues[id], nil
}

// UnknownQueue is the error for a queue id that a topic of count queues lacks.
func UnknownQueue(topic string, id int64, count int) error {
	return errs.Invalid.Errorf("topic %s has no queue %d: it has %d queues, numbered from 0", topic, id, count)
}

// A Registry is the topics of one store, which nothing else may change.
type Registry struct {
	store     *store.Store
	maxTopics int
	memory    *quota.Quota
	traffic   *stats.Registry
	// groupTopics counts the retry and dead-letter topics.
	groupTopics atomic.Int64
	// changeMu makes the store's order of changes the registry's.
	changeMu wait.SlowLock

	// routeOnly are the topics that clients look up, and that store nothing.
	routeOnly map[string]Config
	// broker names the one among them that a stored topic may replace.
	broker  string
	watcher *masked

	// mu orders the changes of byName, and generation rises after each.
	mu         sync.Mutex
	byName     *table
	generation atomic.Int64
}

// A Watcher hears of each change of a topic, before the client that made it does.
type Watcher interface {
	// SetTopics replaces all that the watcher has heard, perhaps from an earlier Registry.
	SetTopics(configs map[string]Config)
	PutTopic(name string, config Config)
	DropTopic(name string)
}

// Load reads the topics of s, and tells the watcher of them.
func Load(s *store.Store, rules Rules, watcher Watcher) (*Registry, error) {
	routes := &masked{watcher: watcher, permission: rules.Permission, sealed: rules.Sealed}
	r := &Registry{store: s, maxTopics: rules.MaxTopics, memory: rules.Memory, traffic: rules.Traffic, watcher: routes, byName: newTable(), routeOnly: map[string]Config{
		rules.Cluster + replySuffix: Plain(1),
		rules.Cluster:               {ReadQueues: 1, WriteQueues: 1, Perm: PermRead}, // mqadmin finds a cluster's brokers by it.
	}}
	r.routeBroker(rules.Broker)
	if n := rules.AutoQueues; n > 0 {
		r.routeOnly[Template] = Config{ReadQueues: n, WriteQueues: n, Perm: PermRead | PermWrite | PermInherit}
	}
	return r, r.Follow(store.Changes{TooMany: true})
}

// Follow takes in the changes of a store that follows another, and tells the watcher of them.
func (r *Registry) Follow(changes store.Changes) error {
	if changes.TooMany {
		return r.reload()
	}
	for stored := range changes.Topics {
		name := stored.Name()
		t, err := r.read(name)
		switch {
		case err != nil:
			return err
		case t == nil:
			r.dropRoute(name)
		default:
			r.watcher.PutTopic(name, t.Config)
		}
	}
	return nil
}

func (r *Registry) reload() error {
	for _, t := range r.All() {
		if t.Err() != nil {
			r.set(t.Name(), nil, Config{})
		}
	}
	for _, stored := range r.store.Topics() {
		if _, err := r.read(stored.Name()); err != nil {
			return err
		}
	}
	r.watcher.SetTopics(r.Configs())
	return nil
}

// read makes the named topic what the store has, which may be nil.
func (r *Registry) read(name string) (*Topic, error) {
	stored, _ := r.store.Topic(name)
	if stored == nil {
		return r.set(name, nil, Config{}), nil
	}
	config := Plain(len(stored.Queues()))
	// A topic that a program made through package engine has no settings.
	if settings := stored.Settings(); len(settings) > 0 {
		if err := json.Unmarshal(settings, &config); err != nil {
			return nil, fmt.Errorf("the settings of topic %s: %w", name, err)
		}
	}
	return r.set(name, stored, config), nil
}

// set lists a topic or, given nil, takes it off the list.
func (r *Registry) set(name string, stored *store.Topic, config Config) *Topic {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.generation.Add(1)
	old := r.Find([]byte(name))
	if old != nil {
		r.count(old, -1)
	}
	if stored == nil {
		r.byName.delete(name)
		return nil
	}
	t := &Topic{Topic: stored, Config: config, cost: costOf(name, len(stored.Queues()), len(stored.Settings()), config)}
	if old != nil && old.Topic == stored {
		t.Puts = old.Puts
	} else {
		t.Puts = r.traffic.NewTopicMeters()
	}
	r.byName.put(t)
	r.count(t, 1)
	return t
}

func (r *Registry) count(t *Topic, change int64) {
	r.memory.Add(change * t.cost)
	if record.IsGroupTopic(t.Name()) {
		r.groupTopics.Add(change)
	}
}

// GroupTopics counts the retry and dead-letter topics.
func (r *Registry) GroupTopics() int64 { return r.groupTopics.Load() }

// Len counts the stored topics.
func (r *Registry) Len() int { return int(r.byName.count.Load()) }

// Find returns the named topic, or nil.
func (r *Registry) Find(name []byte) *Topic {
	t, _ := r.byName.probe(name)
	return t
}

// A Cursor remembers the last topic that one goroutine has found. The zero value is ready.
type Cursor struct {
	topic      *Topic
	generation int64
}

// FindAgain is Find that spares the look-up while the name and the registry stay the same.
func (r *Registry) FindAgain(name []byte, last *Cursor) *Topic {
	if generation := r.generation.Load(); last.topic == nil || last.generation != generation || last.topic.Name() != string(name) {
		*last = Cursor{r.Find(name), generation}
	}
	return last.topic
}

// All returns the stored topics, in no order.
func (r *Registry) All() []*Topic { return r.byName.all() }

// Config returns the settings that the named topic's route gives.
func (r *Registry) Config(name []byte) (Config, bool) {
	if t := r.Find(name); t != nil {
		return t.Config, true
	}
	config, ok := r.routeOnly[string(name)]
	return config, ok
}

// Configs returns the settings of every topic that has a route.
func (r *Registry) Configs() map[string]Config {
	configs := maps.Clone(r.routeOnly)
	for _, t := range r.All() {
		configs[t.Name()] = t.Config
	}
	return configs
}

// Ensure returns the named topic, durably made with config if it does not exist. It is for
// the broker's own topics, which no limit refuses: a retry or a dead letter needs its topic.
func (r *Registry) Ensure(ctx context.Context, name string, config Config) (*Topic, error) {
	return r.ensure(ctx, name, config, r.put)
}

// EnsureForClient is Ensure within the limit.
func (r *Registry) EnsureForClient(ctx context.Context, name string, config Config) (*Topic, error) {
	return r.ensure(ctx, name, config, r.putWithinLimit)
}

func (r *Registry) ensure(ctx context.Context, name string, config Config, put func(string, Config) (*Topic, error)) (*Topic, error) {
	if t := r.Find([]byte(name)); t != nil {
		return t, nil
	}
	return r.change(ctx, func() (*Topic, error) {
		if t := r.Find([]byte(name)); t != nil {
			return t, nil
		}
		return put(name, config)
	})
}

// Put durably makes the named topic, within the limit, or changes its settings.
func (r *Registry) Put(ctx context.Context, name string, config Config) (*Topic, error) {
	return r.change(ctx, func() (*Topic, error) { return r.putWithinLimit(name, config) })
}

// Delete durably deletes the named topic with its messages, and returns it. It
// returns nil for one that does not exist.
func (r *Registry) Delete(ctx context.Context, name string) (*Topic, error) {
	return r.change(ctx, func() (*Topic, error) {
		t := r.Find([]byte(name))
		if t == nil {
			return nil, r.checkUnreserved(name)
		}
		if err := r.store.Catalog().DeleteTopic(context.Background(), name); err != nil {
			return nil, err
		}
		r.set(name, nil, Config{})
		r.dropRoute(name)
		return t, nil
	})
}

// change runs one change at a time. One that has begun cannot be taken back, so
// on a stalled disk it goes on without its caller.
func (r *Registry) change(ctx context.Context, do func() (*Topic, error)) (*Topic, error) {
	if err := r.changeMu.LockContext(ctx); err != nil {
		return nil, err
	}
	var t *Topic
	done := make(chan error, 1)
	go func() {
		defer r.changeMu.Unlock()
		var err error
		t, err = do()
		done <- err
	}()
	select {
	case err := <-done:
		return t, err
	case <-ctx.Done():
		return nil, errs.DiskSlow.Errorf("the disk has not confirmed the change of the topic in time; it may yet take effect")
	}
}

func (r *Registry) putWithinLimit(name string, config Config) (*Topic, error) {
	old := r.Find([]byte(name))
	if old == nil && r.Len() >= r.maxTopics {
		// The code makes producers try another broker.
		return nil, errs.TooManyTopics.Errorf(
			"topic %s cannot be made: the broker has reached its limit of %d topics (--max-topics)", name, r.maxTopics)
	}
	// The store refuses more queues than its limit, by name.
	if growth := growth(old, name, config); max(config.ReadQueues, config.WriteQueues) <= store.MaxTopicQueues {
		if err := r.memory.Check(growth, quota.Normal); err != nil {
			return nil, errs.NoMemoryForTopic.Errorf("there is no memory for topic %s: %v", name, err)
		}
	}
	return r.put(name, config)
}

func (r *Registry) put(name string, config Config) (*Topic, error) {
	if err := r.checkUnreserved(name); err != nil {
		return nil, err
	}
	settings, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	stored, err := r.store.Catalog().PutTopic(context.Background(), name, max(config.ReadQueues, config.WriteQueues), settings)
	if err != nil {
		return nil, err
	}
	t := r.set(name, stored, config)
	r.watcher.PutTopic(name, config)
	return t, nil
}
