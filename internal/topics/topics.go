// Package topics keeps RocketMQ's settings for each topic of a store.
package topics

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/wait"
)

// The bits of Config.Perm.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)

// MaxAutoQueues is the most queues that a topic gets when its first send makes it.
const MaxAutoQueues = 8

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
	Config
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

// UnknownQueue is the answer to a queue id that a topic of count queues lacks.
func UnknownQueue(topic string, id int64, count int) error {
	return remoting.Errorf(remoting.BadParameter, "topic %s has no queue %d: it has %d queues, numbered from 0", topic, id, count)
}

// A Registry is the topics of one store, which nothing else may change.
type Registry struct {
	store *store.Store
	// changeMu makes the store's order of changes the registry's.
	changeMu wait.SlowLock

	mu     sync.RWMutex
	byName map[string]*Topic
}

// Load reads the topics of s.
func Load(s *store.Store) (*Registry, error) {
	r := &Registry{store: s, byName: map[string]*Topic{}}
	for _, stored := range s.Topics() {
		t := &Topic{Topic: stored, Config: Plain(len(stored.Queues()))}
		// A topic that a program made through package engine has no settings.
		if settings := stored.Settings(); len(settings) > 0 {
			if err := json.Unmarshal(settings, &t.Config); err != nil {
				return nil, fmt.Errorf("the settings of topic %s: %w", stored.Name(), err)
			}
		}
		r.byName[stored.Name()] = t
	}
	return r, nil
}

// Find returns the named topic, or nil.
func (r *Registry) Find(name []byte) *Topic {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byName[string(name)]
}

// Config returns the settings that the named topic's route gives.
func (r *Registry) Config(name []byte) (Config, bool) {
	if string(name) == remoting.AutoCreateTopic {
		return Config{ReadQueues: MaxAutoQueues, WriteQueues: MaxAutoQueues, Perm: PermRead | PermWrite | PermInherit}, true
	}
	if t := r.Find(name); t != nil {
		return t.Config, true
	}
	return Config{}, false
}

// Ensure returns the named topic, durably made with config if it does not exist.
func (r *Registry) Ensure(ctx context.Context, name string, config Config) (*Topic, error) {
	if t := r.Find([]byte(name)); t != nil {
		return t, nil
	}
	return r.change(ctx, func() (*Topic, error) {
		if t := r.Find([]byte(name)); t != nil {
			return t, nil
		}
		return r.put(name, config)
	})
}

// Put durably makes the named topic, or changes its settings.
func (r *Registry) Put(ctx context.Context, name string, config Config) (*Topic, error) {
	return r.change(ctx, func() (*Topic, error) { return r.put(name, config) })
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
		return nil, remoting.Errorf(remoting.Unavailable, "the disk has not confirmed the topic's settings in time; they may yet take effect")
	}
}

func (r *Registry) put(name string, config Config) (*Topic, error) {
	if reserved[name] {
		return nil, remoting.Errorf(remoting.BadParameter, "the topic name %s is reserved", name)
	}
	settings, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	stored, err := r.store.PutTopic(context.Background(), name, max(config.ReadQueues, config.WriteQueues), settings)
	if err != nil {
		return nil, err
	}
	t := &Topic{Topic: stored, Config: config}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName[name] = t
	return t, nil
}

// reserved are the names that mean something to RocketMQ's clients and tools.
var reserved = map[string]bool{
	remoting.AutoCreateTopic:      true,
	"SCHEDULE_TOPIC_XXXX":         true,
	"RMQ_SYS_TRANS_HALF_TOPIC":    true,
	"RMQ_SYS_TRANS_OP_HALF_TOPIC": true,
	"TRANS_CHECK_MAX_TIME_TOPIC":  true,
	"rmq_sys_wheel_timer":         true,
}
