// Package groupconfig keeps each consumer group's settings, as state in the store's log.
package groupconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/wait"
)

const (
	maxRetryQueues = 1024
	// keyPrefix starts the keys "group/<name>". A value is JSON, and what it leaves out is the default.
	keyPrefix = store.GroupKeyPrefix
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

func defaults(name string) *Config {
	return &Config{
		Name: name, MayConsume: true, MayBroadcast: true, Notify: true, RetryQueues: 1, RetryMaxTimes: 16,
		FromMin: true, SlowBrokerID: 1, TimeoutMinutes: 15, RetryPolicy: []byte(`{"type":"CUSTOMIZED"}`),
	}
}

// Parse reads and checks the settings that a client sent.
func Parse(body []byte) (*Config, error) {
	c := defaults("")
	if err := json.Unmarshal(body, c); err != nil {
		return nil, remoting.Errorf(remoting.BadParameter, "the group's settings are not valid: %v", err)
	}
	if err := record.CheckGroup(c.Name); err != nil {
		return nil, remoting.Errorf(remoting.BadParameter, "%v", err)
	}
	if c.RetryQueues < 0 || c.RetryQueues > maxRetryQueues {
		return nil, remoting.Errorf(remoting.BadParameter, "retryQueueNums is %d: it must be 0 to %d", c.RetryQueues, maxRetryQueues)
	}
	return c, nil
}

// A Table is the groups of one store. Changes are in memory once they are submitted to the log.
type Table struct {
	store *store.Store
	limit int
	// changeMu makes the log's order of changes the table's.
	changeMu wait.SlowLock

	mu     sync.RWMutex
	byName map[string]*Config
	// count spares each pull the lock.
	count atomic.Int64
}

// Load reads all the groups of s. New ones are listed only while there are fewer than limit.
func Load(s *store.Store, limit int) (*Table, error) {
	t := &Table{store: s, limit: limit}
	return t, t.Reload()
}

// Reload reads them anew, for a store that follows another.
func (t *Table) Reload() error {
	byName := map[string]*Config{}
	for key, value := range t.store.State(nil) {
		if name, ours := strings.CutPrefix(key, keyPrefix); ours {
			byName[name] = defaults(name)
			if err := json.Unmarshal([]byte(value), byName[name]); err != nil {
				return fmt.Errorf("the settings of group %s: %w", name, err)
			}
		}
	}
	t.changeMu.Lock()
	defer t.changeMu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byName = byName
	t.count.Store(int64(len(byName)))
	return nil
}

// Get returns a group's settings, which are the defaults if it is not listed.
func (t *Table) Get(name string) *Config {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if c := t.byName[name]; c != nil {
		return c
	}
	return defaults(name)
}

// Has reports whether a group is listed.
func (t *Table) Has(name string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[name] != nil
}

// Len counts the listed groups.
func (t *Table) Len() int { return int(t.count.Load()) }

// TooMany is the refusal of a new group at the limit.
func (t *Table) TooMany(name string) error {
	return stats.Because("groups", remoting.Errorf(remoting.NoGroup,
		"group %s cannot be made: the broker has reached its limit of %d groups (--max-groups)", name, t.limit))
}

// All returns the listed groups by name.
func (t *Table) All() map[string]*Config {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.byName)
}

// Ensure lists a group with the defaults, unless it is listed.
func (t *Table) Ensure(ctx context.Context, name string) error {
	if t.Has(name) {
		return nil
	}
	_, err := t.change(ctx, name, defaults(name), store.Change{Value: "{}"}, false)
	return err
}

// Put lists a group, or replaces its settings.
func (t *Table) Put(ctx context.Context, c *Config) (store.Ticket, error) {
	return t.change(ctx, c.Name, c, store.Change{Value: string(remoting.AppendJSON(nil, c))}, true)
}

// Delete takes a group off the list.
func (t *Table) Delete(ctx context.Context, name string) (store.Ticket, error) {
	return t.change(ctx, name, nil, store.Change{Delete: true}, true)
}

func (t *Table) change(ctx context.Context, name string, c *Config, change store.Change, replace bool) (store.Ticket, error) {
	if err := t.changeMu.LockContext(ctx); err != nil {
		return store.Ticket{}, err
	}
	defer t.changeMu.Unlock()
	switch listed := t.byName[name] != nil; {
	case listed && !replace:
		return store.Ticket{}, nil
	case !listed && c != nil && len(t.byName) >= t.limit:
		return store.Ticket{}, t.TooMany(name)
	}
	change.Key = keyPrefix + name
	ticket, err := t.store.ChangeState(ctx, nil, change)
	if err != nil {
		return store.Ticket{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[name] = c; c == nil {
		delete(t.byName, name)
	}
	t.count.Store(int64(len(t.byName)))
	return ticket, nil
}
