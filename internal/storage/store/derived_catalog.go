package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// catalogTable is the derived structure of the topics and the broker's state.
// Only the goroutine that applies frames changes it, so that one reads without the lock.
// Others hold the lock for one look-up, or to copy a B-tree, which takes constant time.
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
	// specs has the same topics in the order of their ids.
	specs *btree.BTreeG[topicCopy]
	state stateTree
	// ends repeats where each queue ends, at the queue's slot, so that a checkpoint can copy them all at once.
	// It is not under the lock. The slots of deleted queues are reused.
	ends      []int64
	freeSlots []int
	// changes is nil until TakeChanges is first called.
	changes *Changes
	// lastID only rises, so a deleted topic's messages cannot return in a new topic with its name.
	lastID uint32
	queues int
	// textBytes counts the names and the settings.
	textBytes int
}

func newCatalogTable(s *Store, entries *queue.Set, onDelete func(*Topic)) *catalogTable {
	return &catalogTable{
		store: s, entries: entries, onDelete: onDelete,
		byName: map[string]*Topic{}, byID: map[uint32]*Topic{}, state: newStateTree(),
		specs: newTree(func(a, b topicCopy) bool { return a.id < b.id }),
	}
}

// newTree returns a B-tree that leaves the locking to its owner. Copying it counts as a change.
func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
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
	return func() error {
		into.LastTopicID, into.State, into.topics = copied.lastID, copied.state.byTopic(), copied.topics()
		into.Topics = len(into.topics)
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

func (c *catalogTable) topics() (topics []*Topic) {
	c.mu.Lock()
	specs := c.specs.Copy()
	c.mu.Unlock()
	for t := range specs.Scan {
		topics = append(topics, t.topic)
	}
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.name, b.name) })
	return topics
}

func (c *catalogTable) stateOf(t *Topic) map[string]string {
	c.mu.Lock()
	state := c.state.copy()
	c.mu.Unlock()
	return maps.Collect(state.of(t.idOrZero()))
}

func (c *catalogTable) stateValue(t *Topic, key string) (value string, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.state.get(t.idOrZero(), key)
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
	keys := c.state.len()
	c.mu.RUnlock()
	if keys < MaxStateKeys {
		return nil
	}
	for _, change := range changes {
		if _, known := c.stateValue(t, change.Key); !known && !change.Delete {
			return invalid("the store holds %d keys of state, which is the limit", keys)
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
	if known > 0 && known >= spec.queues && slices.Equal(spec.settings, t.Settings()) {
		return t, nil // a snapshot repeats every topic
	}
	c.changes.noteTopic(t)
	for i := known; i < spec.queues; i++ {
		var state queue.State
		if i < len(restored) {
			state = restored[i]
		}
		q := &Queue{topic: t, id: i, entries: c.entries.Add(t.name, i, state), slot: c.takeSlot(), hasEntries: state.Next() > 0}
		c.setEnd(q, state.Next())
		queues = append(queues, q)
		c.queues++
	}
	t.queues.Store(&queues)
	c.textBytes += len(spec.settings) - len(t.Settings())
	t.settings.Store(&spec.settings)
	c.specs.Set(topicCopy{id: id, spec: topicSpec{t.name, len(queues), spec.settings}, topic: t})
	return t, queues[known:]
}

func (c *catalogTable) takeSlot() (slot int) {
	if last := len(c.freeSlots) - 1; last >= 0 {
		slot, c.freeSlots = c.freeSlots[last], c.freeSlots[:last]
		return slot
	}
	c.ends = append(c.ends, 0)
	return len(c.ends) - 1
}

// setEnd is the one way to change how many offsets of a queue are applied.
func (c *catalogTable) setEnd(q *Queue, end int64) { q.applied, c.ends[q.slot] = end, end }

// remove deletes a topic and its state, under the lock.
func (c *catalogTable) remove(id uint32) {
	c.state.drop(id)
	c.lastID = max(c.lastID, id)
	if t := c.byID[id]; t != nil {
		c.changes.noteTopic(t)
		delete(c.byID, id)
		delete(c.byName, t.name)
		c.specs.Delete(topicCopy{id: id})
		for _, q := range t.Queues() {
			c.freeSlots = append(c.freeSlots, q.slot)
		}
		c.queues, c.textBytes = c.queues-len(t.Queues()), c.textBytes-len(t.name)-len(t.Settings())
		t.deleted.Store(true)
		c.onDelete(t)
	}
}

// set changes one key of state, under the lock.
func (c *catalogTable) set(topic uint32, change Change) {
	if !c.state.apply(topic, change) {
		return // a snapshot repeats every key
	}
	if t := c.byID[topic]; t != nil || topic == 0 {
		c.changes.noteState(t, change)
	}
}

// A catalogCopy is the catalog and the queues' ends at one log offset, for a checkpoint or a snapshot.
type catalogCopy struct {
	specs  *btree.BTreeG[topicCopy]
	ends   []int64
	state  stateTree
	lastID uint32
}

type topicCopy struct {
	id   uint32
	spec topicSpec
	// A copy of a live topic has its handle and, once it leaves a catalogCopy, its queues' ends.
	topic *Topic
	ends  []int64
	// One that was read from a checkpoint has the queues' states instead.
	restored []queue.State
}

// copy must run while no frame is applied. It moves 8 bytes for each queue, and shares the rest.
func (c *catalogTable) copy() catalogCopy {
	c.mu.Lock()
	defer c.mu.Unlock()
	return catalogCopy{specs: c.specs.Copy(), ends: slices.Clone(c.ends), state: c.state.copy(), lastID: c.lastID}
}

// topics returns them in the order of their ids.
func (c *catalogCopy) topics() []topicCopy {
	topics := c.specs.Items()
	for i := range topics {
		t := &topics[i]
		t.ends = make([]int64, t.spec.queues)
		for id := range t.ends {
			t.ends[id] = c.ends[t.topic.Queues()[id].slot]
		}
	}
	return topics
}

// snapshotSize is an upper bound on the log that a snapshot takes. It holds even if each
// frame gets a batch of its own, and the smallest segments each waste a frame's worth.
func (c *catalogTable) snapshotSize() int64 {
	const perTopic = 3 * (segment.BatchHeaderSize + 2*segment.FrameHeaderSize)
	return int64(c.textBytes+c.state.textBytes+c.state.len()*changeHeaderSize+c.queues*queueEndSize+len(c.byID)*perTopic) * 3 / 2
}
