package store

import (
	"iter"

	"github.com/tidwall/btree"
)

// A stateTree holds the broker's state, in the order of topic and key. Unlike a
// map it is copied in constant time, and a change after that copies only a few nodes.
type stateTree struct {
	tree *btree.BTreeG[stateEntry]
	// hint is the path of the last change. A snapshot repeats the keys in order, so it mostly leads to the next.
	hint btree.PathHint
	// textBytes counts the keys and the values.
	textBytes int
}

type stateEntry struct {
	// topic is the id of the topic that the key belongs to, or 0.
	topic      uint32
	key, value string
}

func newStateTree() stateTree {
	return stateTree{tree: newTree(func(a, b stateEntry) bool { return a.topic < b.topic || a.topic == b.topic && a.key < b.key })}
}

func (s *stateTree) len() int { return s.tree.Len() }

func (s *stateTree) copy() stateTree { return stateTree{tree: s.tree.Copy(), textBytes: s.textBytes} }

func (s *stateTree) get(topic uint32, key string) (value string, ok bool) {
	e, ok := s.tree.Get(stateEntry{topic: topic, key: key})
	return e.value, ok
}

// apply reports whether the change made a difference.
func (s *stateTree) apply(topic uint32, change Change) bool {
	e := stateEntry{topic, change.Key, change.Value}
	old, known := s.tree.GetHint(e, &s.hint)
	if change.Delete && !known || !change.Delete && known && old.value == e.value {
		return false
	}
	s.textBytes -= len(old.key) + len(old.value)
	if change.Delete {
		s.tree.DeleteHint(e, &s.hint)
	} else {
		s.tree.SetHint(e, &s.hint)
		s.textBytes += len(e.key) + len(e.value)
	}
	return true
}

// drop deletes a topic's keys.
func (s *stateTree) drop(topic uint32) {
	before := s.copy()
	for key := range before.of(topic) {
		s.apply(topic, Change{Key: key, Delete: true})
	}
}

// of yields a topic's keys and values.
func (s *stateTree) of(topic uint32) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		s.tree.Ascend(stateEntry{topic: topic}, func(e stateEntry) bool { return e.topic == topic && yield(e.key, e.value) })
	}
}

// byTopic returns all of it, as a checkpoint stores it.
func (s *stateTree) byTopic() map[uint32]map[string]string {
	all := map[uint32]map[string]string{}
	for e := range s.tree.Scan {
		if all[e.topic] == nil {
			all[e.topic] = map[string]string{}
		}
		all[e.topic][e.key] = e.value
	}
	return all
}
