package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// catalogTable is the derived structure of the topics and the broker's state.
// Only the goroutine that applies frames changes it.
type catalogTable struct {
	memoryOnly
	// store and entries go into the handles of new topics and queues.
	store   *Store
	entries *queue.Set
	// onDelete tells the other structures of a deleted topic.
	onDelete func(*Topic)

	mu     sync.RWMutex
	byName map[string]*Topic
	byID   map[uint32]*Topic
	// state is keyed by the id of the topic that it belongs to, or by 0.
	state map[uint32]map[string]string
	// unshared has the ids whose maps of state no catalogCopy refers to. The other maps are cloned before a change.
	unshared map[uint32]bool
	// changes is nil until TakeChanges is first called.
	changes *Changes
	// lastID only rises, so a deleted topic's messages cannot return in a new topic with its name.
	lastID            uint32
	queues, stateKeys int
	// textBytes counts the names, the settings and the state.
	textBytes int
}

func newCatalogTable(s *Store, entries *queue.Set, onDelete func(*Topic)) *catalogTable {
	return &catalogTable{
		store: s, entries: entries, onDelete: onDelete,
		byName: map[string]*Topic{}, byID: map[uint32]*Topic{}, state: map[uint32]map[string]string{}, unshared: map[uint32]bool{},
	}
}

func (*catalogTable) kinds() []segment.Kind {
	return []segment.Kind{kindTopic, kindTopicDeleted, kindState, kindCounters}
}

func (c *catalogTable) apply(f *frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	payload := f.Payload()
	switch f.Kind() {
	case kindTopic:
		spec, err := parseTopic(payload)
		if err != nil {
			return err
		}
		_, added := c.put(f.Topic(), spec, nil)
		for _, q := range added {
			q.confirmedAt = f.offset
		}
	case kindTopicDeleted:
		c.remove(f.Topic())
	case kindState:
		for len(payload) > 0 {
			change, rest, err := parseChange(payload)
			if err != nil {
				return err
			}
			c.set(f.Topic(), change)
			payload = rest
		}
	case kindCounters:
		lastID, _, err := parseCounters(payload)
		c.lastID = max(c.lastID, lastID)
		return err
	}
	return nil
}

// dropTopic has nothing to do, since a deletion starts here.
func (*catalogTable) dropTopic(*Topic) {}

func (c *catalogTable) checkpoint(into *checkpoint) func() error {
	copied := c.copy()
	into.LastTopicID, into.State, into.Topics, into.topics = copied.lastID, copied.state, len(copied.topics), copied.topics
	return func() error {
		sortByID(into.topics)
		return nil
	}
}

func (c *catalogTable) restore(from *checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range from.topics {
		c.put(t.id, t.spec, t.restored)
	}
	for id, state := range from.State {
		for key, value := range state {
			c.set(id, Change{Key: key, Value: value})
		}
	}
	c.lastID = from.LastTopicID
}

func (c *catalogTable) topic(name string) (*Topic, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.byName[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: topic %q", ErrNotFound, name)
}

func (c *catalogTable) topicByID(id uint32) *Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byID[id]
}

func (c *catalogTable) topics() []*Topic {
	c.mu.RLock()
	topics := slices.Collect(maps.Values(c.byName))
	c.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.name, b.name) })
	return topics
}

func (c *catalogTable) stateOf(t *Topic) map[string]string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.state[t.idOrZero()])
}

func (c *catalogTable) stateValue(t *Topic, key string) (value string, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, ok = c.state[t.idOrZero()][key]
	return value, ok
}

// idFor returns the id of the topic that spec names, or the next new id, unless the store would get too many queues.
func (c *catalogTable) idFor(spec topicSpec) (uint32, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	id, total := c.lastID+1, c.queues+spec.queues
	if t := c.byName[spec.name]; t != nil {
		id, total = t.id, total-len(t.Queues())
	}
	if total > MaxQueues {
		return 0, invalid("the store would have %d queues, more than the limit of %d", total, MaxQueues)
	}
	return id, nil
}

func (c *catalogTable) checkStateRoom(t *Topic, changes ...Change) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, change := range changes {
		if _, known := c.state[t.idOrZero()][change.Key]; !known && !change.Delete && c.stateKeys >= MaxStateKeys {
			return invalid("the store holds %d keys of state, which is the limit", c.stateKeys)
		}
	}
	return nil
}

// infer makes or grows a topic whose own frame has expired or is damaged. A later snapshot repeats that frame.
func (c *catalogTable) infer(id uint32, spec topicSpec) *Topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, _ := c.put(id, spec, nil)
	return t
}

// put makes or updates a topic, under the lock. Queues are only ever added; a new
// one starts from its element of restored, if it has one.
func (c *catalogTable) put(id uint32, spec topicSpec, restored []queue.State) (t *Topic, added []*Queue) {
	t = c.byID[id]
	if t == nil {
		if older := c.byName[spec.name]; older != nil { // the frame that deleted it was lost
			c.remove(older.id)
		}
		t = &Topic{store: c.store, id: id, name: spec.name}
		t.queues.Store(new([]*Queue))
		t.settings.Store(new([]byte))
		c.textBytes += len(t.name)
		c.byID[id], c.byName[spec.name], c.lastID = t, t, max(c.lastID, id)
	}
	queues := t.Queues()
	known := len(queues)
	if known == 0 || known < spec.queues || !slices.Equal(spec.settings, t.Settings()) {
		c.changes.noteTopic(t)
	}
	for i := known; i < spec.queues; i++ {
		var state queue.State
		if i < len(restored) {
			state = restored[i]
		}
		queues = append(queues, &Queue{topic: t, id: i, entries: c.entries.Add(t.name, i, state), applied: state.Next(), hasEntries: state.Next() > 0})
		c.queues++
	}
	t.queues.Store(&queues)
	c.textBytes += len(spec.settings) - len(t.Settings())
	t.settings.Store(&spec.settings)
	return t, queues[known:]
}

// remove deletes a topic and its state, under the lock.
func (c *catalogTable) remove(id uint32) {
	for key, value := range c.state[id] {
		c.stateKeys, c.textBytes = c.stateKeys-1, c.textBytes-len(key)-len(value)
	}
	delete(c.state, id)
	delete(c.unshared, id)
	c.lastID = max(c.lastID, id)
	if t := c.byID[id]; t != nil {
		c.changes.noteTopic(t)
		delete(c.byID, id)
		delete(c.byName, t.name)
		c.queues, c.textBytes = c.queues-len(t.Queues()), c.textBytes-len(t.name)-len(t.Settings())
		t.deleted.Store(true)
		c.onDelete(t)
	}
}

// set changes one key of state, under the lock.
func (c *catalogTable) set(topic uint32, change Change) {
	old, known := c.state[topic][change.Key]
	if change.Delete && !known || !change.Delete && known && old == change.Value {
		return // a snapshot repeats every key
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

// A catalogCopy is the catalog and the queues' ends at one log offset, for a checkpoint or a snapshot.
type catalogCopy struct {
	topics []topicCopy
	state  map[uint32]map[string]string
	lastID uint32
}

type topicCopy struct {
	id   uint32
	spec topicSpec
	// A copy of a live topic has its queues and their ends.
	queues []*Queue
	ends   []int64
	// One that was read from a checkpoint has the queues' states instead.
	restored []queue.State
}

// copy must run while no frame is applied. To keep that short, the copy shares the maps of state.
func (c *catalogTable) copy() catalogCopy {
	copied := catalogCopy{state: maps.Clone(c.state), lastID: c.lastID}
	clear(c.unshared)
	for _, t := range c.byID {
		queues := t.Queues()
		ends := make([]int64, len(queues))
		for i, q := range queues {
			ends[i] = q.applied
		}
		copied.topics = append(copied.topics, topicCopy{id: t.id, spec: topicSpec{t.name, len(queues), t.Settings()}, queues: queues, ends: ends})
	}
	return copied
}

// sortByID makes what is written of the topics reproducible.
func sortByID(topics []topicCopy) {
	slices.SortFunc(topics, func(a, b topicCopy) int { return cmp.Compare(a.id, b.id) })
}

// snapshotSize is an upper bound on the log that a snapshot takes. It holds even if each
// frame gets a batch of its own, and the smallest segments each waste a frame's worth.
func (c *catalogTable) snapshotSize() int64 {
	const perTopic = 3 * (segment.BatchHeaderSize + 2*segment.FrameHeaderSize)
	return int64(c.textBytes+c.stateKeys*changeHeaderSize+c.queues*queueEndSize+len(c.byID)*perTopic) * 3 / 2
}
