package groups

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	maxRetryQueues = 1024
	// configPrefix starts the keys "group/<name>". A value is JSON, and what it leaves out is the default.
	configPrefix = store.GroupKeyPrefix
	// configCost is the memory of a group with the default settings, without its name.
	configCost    = 512
	attributeCost = 96
)

// Config is a group's settings, under RocketMQ's names. One that a Table has returned must not be changed.
type Config struct {
	Name          string `json:"groupName"`
	MayConsume    bool   `json:"consumeEnable"`
	MayBroadcast  bool   `json:"consumeBroadcastEnable"`
	Notify        bool   `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues   int    `json:"retryQueueNums"`
	RetryMaxTimes int32  `json:"retryMaxTimes"`

	// The rest are kept for clients that read them back.
	FromMin        bool              `json:"consumeFromMinEnable"`
	Orderly        bool              `json:"consumeMessageOrderly"`
	BrokerID       int64             `json:"brokerId"`
	SlowBrokerID   int64             `json:"whichBrokerWhenConsumeSlowly"`
	TimeoutMinutes int32             `json:"consumeTimeoutMinute"`
	SysFlag        int32             `json:"groupSysFlag"`
	RetryPolicy    json.RawMessage   `json:"groupRetryPolicy"`
	Subscriptions  json.RawMessage   `json:"subscriptionDataSet,omitempty"`
	Attributes     map[string]string `json:"attributes,omitempty"`
}

// cost counts text twice: the store has it too. A group that is not listed costs nothing.
func (c *Config) cost() int64 {
	if c == nil {
		return 0
	}
	text := len(c.Name) + len(c.RetryPolicy) + len(c.Subscriptions)
	for name, value := range c.Attributes {
		text += len(name) + len(value)
	}
	return int64(configCost + 2*text + len(c.Attributes)*attributeCost)
}

func defaultConfig(name string) *Config {
	return &Config{
		Name: name, MayConsume: true, MayBroadcast: true, Notify: true, RetryQueues: 1, RetryMaxTimes: 16,
		FromMin: true, SlowBrokerID: 1, TimeoutMinutes: 15, RetryPolicy: []byte(`{"type":"CUSTOMIZED"}`),
	}
}

// ParseConfig reads and checks the settings that a client sent.
func ParseConfig(body []byte) (*Config, error) {
	c := defaultConfig("")
	if err := json.Unmarshal(body, c); err != nil {
		return nil, errs.Invalid.Errorf("the group's settings are not valid: %v", err)
	}
	if err := record.CheckGroup(c.Name); err != nil {
		return nil, errs.Invalid.Wrap(err)
	}
	if c.RetryQueues < 0 || c.RetryQueues > maxRetryQueues {
		return nil, errs.Invalid.Errorf("retryQueueNums is %d: it must be 0 to %d", c.RetryQueues, maxRetryQueues)
	}
	return c, nil
}

// A ConfigTable is the groups of one store. Changes are in memory once they are submitted to the log.
type ConfigTable struct {
	// HasOffsets, if it is set before the first change, gives a group that has consumed without being listed the first claim to memory.
	HasOffsets func(name string) bool

	store  *store.Store
	limit  int
	memory *quota.Quota
	// changeMu makes the log's order of changes the table's.
	changeMu wait.SlowLock

	mu     sync.RWMutex
	byName map[string]*Config
	// count spares each pull the lock.
	count atomic.Int64
}

// LoadConfigs reads all the groups of s. New ones are listed only while there are fewer than limit, and memory has room.
func LoadConfigs(s *store.Store, limit int, memory *quota.Quota) (*ConfigTable, error) {
	t := &ConfigTable{store: s, limit: limit, memory: memory, byName: map[string]*Config{}}
	_, err := t.Follow(store.Changes{TooMany: true})
	return t, err
}

// Follow takes in the changes of a store that follows another, and reports whether any was to a group.
func (t *ConfigTable) Follow(changes store.Changes) (changed bool, err error) {
	t.changeMu.Lock()
	defer t.changeMu.Unlock()
	byKey := changes.State[nil]
	if changes.TooMany {
		byKey = map[string]store.Change{}
		for name := range t.byName {
			byKey[configPrefix+name] = store.Change{Delete: true}
		}
		for key, value := range t.store.Catalog().State(nil) {
			byKey[key] = store.Change{Value: value}
		}
	}
	for key, change := range byKey {
		name, ours := strings.CutPrefix(key, configPrefix)
		if !ours {
			continue
		}
		var c *Config
		if !change.Delete {
			c = defaultConfig(name)
			if err := json.Unmarshal([]byte(change.Value), c); err != nil {
				return true, fmt.Errorf("the settings of group %s: %w", name, err)
			}
		}
		t.set(name, c)
		changed = true
	}
	return changed, nil
}

// set lists a group or, given nil, takes it off the list.
func (t *ConfigTable) set(name string, c *Config) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.memory.Add(c.cost() - t.byName[name].cost())
	if c == nil {
		delete(t.byName, name)
	} else {
		t.byName[name] = c
	}
	t.count.Store(int64(len(t.byName)))
}

// Get returns a group's settings, which are the defaults if it is not listed.
func (t *ConfigTable) Get(name string) *Config {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if c := t.byName[name]; c != nil {
		return c
	}
	return defaultConfig(name)
}

// Has reports whether a group is listed.
func (t *ConfigTable) Has(name string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[name] != nil
}

// Len counts the listed groups.
func (t *ConfigTable) Len() int { return int(t.count.Load()) }

// HasRoom reports whether another group can be listed.
func (t *ConfigTable) HasRoom() bool {
	return t.Len() < t.limit && t.memory.Fits(configCost, quota.Normal)
}

// CheckRoom is HasRoom with an error that names the limit.
func (t *ConfigTable) CheckRoom(name string) error {
	if t.Len() >= t.limit {
		return errs.TooManyGroups.Errorf(
			"group %s cannot be made: the broker has reached its limit of %d groups (--max-groups)", name, t.limit)
	}
	return t.checkMemory(name, configCost)
}

func (t *ConfigTable) checkMemory(name string, growth int64) error {
	priority := quota.Normal
	if t.HasOffsets != nil && !t.Has(name) && t.HasOffsets(name) {
		priority = quota.High
	}
	if err := t.memory.Check(growth, priority); err != nil {
		return errs.NoMemoryForGroup.Errorf("there is no memory for group %s: %v", name, err)
	}
	return nil
}

// All returns the listed groups by name.
func (t *ConfigTable) All() map[string]*Config {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.byName)
}

// Ensure lists a group with the defaults, unless it is listed.
func (t *ConfigTable) Ensure(ctx context.Context, name string) error {
	if t.Has(name) {
		return nil
	}
	_, err := t.change(ctx, name, defaultConfig(name), store.Change{Value: "{}"}, false)
	return err
}

// Put lists a group, or replaces its settings.
func (t *ConfigTable) Put(ctx context.Context, c *Config) (store.Receipt, error) {
	text, err := json.Marshal(c)
	if err != nil {
		return store.Receipt{}, err
	}
	return t.change(ctx, c.Name, c, store.Change{Value: string(text)}, true)
}

// Delete takes a group off the list.
func (t *ConfigTable) Delete(ctx context.Context, name string) (store.Receipt, error) {
	return t.change(ctx, name, nil, store.Change{Delete: true}, true)
}

func (t *ConfigTable) change(ctx context.Context, name string, c *Config, change store.Change, replace bool) (store.Receipt, error) {
	if err := t.changeMu.LockContext(ctx); err != nil {
		return store.Receipt{}, err
	}
	defer t.changeMu.Unlock()
	var err error
	old := t.byName[name]
	switch {
	case old != nil && !replace:
		return store.Receipt{}, nil
	case old == nil && c != nil:
		err = t.CheckRoom(name)
	}
	if err == nil && replace {
		err = t.checkMemory(name, c.cost()-old.cost())
	}
	if err != nil {
		return store.Receipt{}, err
	}
	change.Key = configPrefix + name
	receipt, err := t.store.Catalog().ChangeState(ctx, nil, change)
	if err != nil {
		return store.Receipt{}, err
	}
	t.set(name, c)
	return receipt, nil
}
