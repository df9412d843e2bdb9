package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/queue"
)

// The limits of a store's catalog.
const (
	MaxTopicQueues = 1 << 17
	MaxQueues      = 1 << 19
	// MaxSettingsSize bounds a topic's settings, and a key and value of state together.
	MaxSettingsSize = 8 << 10
	MaxStateKeys    = 1 << 21
)

// catalog is the view of the topics, the broker's state and the half messages. Only the
// goroutine that applies frames changes it.
type catalog struct {
	mu     sync.RWMutex
	byName map[string]*Topic
	byID   map[uint32]*Topic
	// state is keyed by the id of the topic that it goes with, or 0.
	state map[uint32]map[string]string
	// unshared has the ids whose maps of state no copy of the catalog refers to. The others are cloned before a change.
	unshared map[uint32]bool
	// changes is nil until TakeChanges is first called.
	changes *Changes
	// lastID only rises, so what a deleted topic held cannot return under its name.
	lastID            uint32
	queues, stateKeys int
	// textBytes counts the names, the settings and the state.
	textBytes int

	timers    Held
	halves    map[int64]*half // by handle
	halfBytes int64
	// halvesOf has the same by topic, and halvesByDue by the time of their first check.
	halvesOf    map[uint32]map[*half]bool
	halvesByDue dueHeap
}

func newCatalog() catalog {
	return catalog{
		byName: map[string]*Topic{}, byID: map[uint32]*Topic{}, state: map[uint32]map[string]string{}, unshared: map[uint32]bool{},
		halves: map[int64]*half{}, halvesOf: map[uint32]map[*half]bool{},
	}
}

// Topic returns the named topic.
func (s *Store) Topic(name string) (*Topic, error) {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	if t := s.catalog.byName[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: topic %q", ErrNotFound, name)
}

// Topics returns all the topics, by name.
func (s *Store) Topics() []*Topic {
	s.catalog.mu.RLock()
	topics := slices.Collect(maps.Values(s.catalog.byName))
	s.catalog.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.name, b.name) })
	return topics
}

func (s *Store) topicByID(id uint32) *Topic {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	return s.catalog.byID[id]
}

// State returns a copy of the broker's state that goes with a topic or, given nil, with none.
func (s *Store) State(t *Topic) map[string]string {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	return maps.Clone(s.catalog.state[t.idOrZero()])
}

func (s *Store) stateValue(t *Topic, key string) (value string, ok bool) {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	value, ok = s.catalog.state[t.idOrZero()][key]
	return value, ok
}

func (t *Topic) idOrZero() uint32 {
	if t == nil {
		return 0
	}
	return t.id
}

// putTopic makes or updates a topic. Queues are only ever added; a new one
// starts from its element of restored, if it has one.
func (s *Store) putTopic(id uint32, spec topicSpec, restored []queue.State) *Topic {
	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byID[id]
	if t == nil {
		if older := c.byName[spec.name]; older != nil { // the frame that deleted it was lost
			c.remove(older.id)
		}
		t = &Topic{store: s, id: id, name: spec.name}
		t.queues.Store(new([]*Queue))
		t.settings.Store(new([]byte))
		c.textBytes += len(t.name)
		c.byID[id], c.byName[spec.name], c.lastID = t, t, max(c.lastID, id)
	}
	queues := t.Queues()
	if len(queues) == 0 || len(queues) < spec.queues || !slices.Equal(spec.settings, t.Settings()) {
		c.changes.noteTopic(t)
	}
	for i := len(queues); i < spec.queues; i++ {
		var state queue.State
		if i < len(restored) {
			state = restored[i]
		}
		queues = append(queues, &Queue{topic: t, id: i, entries: s.queues.Add(t.name, i, state), applied: state.Next(), hasEntries: state.Next() > 0})
		c.queues++
	}
	t.queues.Store(&queues)
	c.textBytes += len(spec.settings) - len(t.Settings())
	t.settings.Store(&spec.settings)
	return t
}

func (c *catalog) remove(id uint32) {
	for key, value := range c.state[id] {
		c.stateKeys, c.textBytes = c.stateKeys-1, c.textBytes-len(key)-len(value)
	}
	delete(c.state, id)
	delete(c.unshared, id)
	c.lastID = max(c.lastID, id)
	if t := c.byID[id]; t != nil {
		c.timers.add(-t.timers.Count, -t.timers.Bytes)
		for h := range c.halvesOf[id] {
			c.removeHalf(h.Handle)
		}
		c.changes.noteTopic(t)
		delete(c.byID, id)
		delete(c.byName, t.name)
		c.queues, c.textBytes = c.queues-len(t.Queues()), c.textBytes-len(t.name)-len(t.Settings())
		t.deleted.Store(true)
		t.failWaits(t.Err())
		var entries []*queue.Queue
		for _, q := range t.Queues() {
			entries = append(entries, q.entries)
		}
		t.store.queues.Retire(t.name, entries)
	}
}

func (c *catalog) change(topic uint32, change Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(topic, change)
}

func (c *catalog) set(topic uint32, change Change) {
	old, known := c.state[topic][change.Key]
	if change.Delete && !known || !change.Delete && known && old == change.Value { // as in a snapshot
		return
	}
	if t := c.byID[topic]; t != nil || topic == 0 {
		c.changes.noteState(t, change)
	}
	if c.state[topic] == nil {
		c.state[topic] = map[string]string{}
	} else if !c.unshared[topic] {
		c.state[topic] = maps.Clone(c.state[topic])
	}
	c.unshared[topic] = true
	state := c.state[topic]
	if known {
		c.stateKeys, c.textBytes = c.stateKeys-1, c.textBytes-len(change.Key)-len(old)
	}
	if change.Delete {
		delete(state, change.Key)
		return
	}
	state[change.Key] = change.Value
	c.stateKeys, c.textBytes = c.stateKeys+1, c.textBytes+len(change.Key)+len(change.Value)
}
