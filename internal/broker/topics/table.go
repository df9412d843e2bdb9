package topics

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// A table finds topics by name. Every send and pull looks there, so a look-up takes no lock and writes no memory.
// Changes take one caller at a time.
//
// It is a hash table with linear probing, at most half full. With 1,000 topics a sync.Map
// took twice as long as a locked map, for the cache misses on the way down its tree.
type table struct {
	seed  maphash.Seed
	slots atomic.Pointer[slots]
	count atomic.Int64
	// used counts the slots that are not nil.
	used int
}

// The number of slots is a power of two.
type slots []atomic.Pointer[Topic]

// tombstone takes the slot of a deleted topic, so that a probe goes on to those behind it.
var tombstone = new(Topic)

func newTable() *table {
	t := &table{seed: maphash.MakeSeed()}
	t.slots.Store(new(make(slots, 1)))
	return t
}

// probe returns the named topic and its slot, or nil and the slot for it.
func (s slots) probe(hash uint64, name []byte) (*Topic, *atomic.Pointer[Topic]) {
	for i := hash; ; i++ {
		slot := &s[i&uint64(len(s)-1)]
		if t := slot.Load(); t == nil || t.hash == hash && t != tombstone && t.Name() == string(name) {
			return t, slot
		}
	}
}

func (t *table) probe(name []byte) (*Topic, *atomic.Pointer[Topic]) {
	return t.slots.Load().probe(maphash.Bytes(t.seed, name), name)
}

// put adds a topic that nobody else has seen yet, or replaces the one with its name.
func (t *table) put(topic *Topic) {
	if 2*(t.used+1) > len(*t.slots.Load()) {
		t.rehash()
	}
	topic.hash = maphash.String(t.seed, topic.Name())
	old, slot := t.probe([]byte(topic.Name()))
	slot.Store(topic)
	if old == nil {
		t.used++
		t.count.Add(1)
	}
}

func (t *table) delete(name string) {
	if old, slot := t.probe([]byte(name)); old != nil {
		slot.Store(tombstone)
		t.count.Add(-1)
	}
}

// rehash drops the tombstones, and leaves room for half as many topics again or more.
func (t *table) rehash() {
	all := t.all()
	fresh := make(slots, 1<<bits.Len(uint(3*(len(all)+1))))
	for _, topic := range all {
		_, slot := fresh.probe(topic.hash, []byte(topic.Name()))
		slot.Store(topic)
	}
	t.slots.Store(&fresh)
	t.used = len(all)
}

func (t *table) all() []*Topic {
	all, s := make([]*Topic, 0, t.count.Load()), *t.slots.Load()
	for i := range s {
		if topic := s[i].Load(); topic != nil && topic != tombstone {
			all = append(all, topic)
		}
	}
	return all
}
