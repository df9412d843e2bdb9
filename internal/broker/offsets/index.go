package offsets

import (
	"slices"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Topics lists the topics in which a group has a position, by name.
func (t *Table) Topics(group string) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic, r := range t.byGroup[group] {
		if r.positions > 0 {
			names = append(names, topic.Name())
		}
	}
	slices.Sort(names)
	return names
}

// HasGroup reports whether a group has a position anywhere.
func (t *Table) HasGroup(group string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byGroup[group] {
		if r.positions > 0 {
			return true
		}
	}
	return false
}

// Groups lists the groups that have a position in a topic.
func (t *Table) Groups(topic *store.Topic) (groups []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for group, r := range t.byTopic[topic] {
		if r.positions > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// ForgetTopic drops the positions in a deleted topic.
func (t *Table) ForgetTopic(topic *store.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for group := range t.byTopic[topic] {
		t.forget(group, topic)
		t.release(group, topic)
	}
}

// Extend starts a topic's groups at 0 in its new queues, so that none takes itself for a newcomer there.
func (t *Table) Extend(topic *store.Topic, added []*store.Queue) {
	groups := t.Groups(topic)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, group := range groups {
		for _, q := range added {
			if _, known := t.positions[key{group, q}]; !known {
				_ = t.set(key{group, q}, 0) // at the limit, the rule for young queues is left
			}
		}
	}
}

// ForgetGroup drops a group's positions. One that is still consuming keeps its reservations.
func (t *Table) ForgetGroup(group string, isConsuming bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.byGroup[group] {
		t.forget(group, topic)
		if !isConsuming {
			t.release(group, topic)
		}
	}
	for k := range t.redirects {
		if k.group == group {
			t.endRedirect(k)
		}
	}
}

func (t *Table) forget(group string, topic *store.Topic) {
	for _, q := range topic.Queues() {
		k := key{group, q}
		if t.unload(k) {
			t.unsaved[k] = true
		}
		t.clearLost(k)
	}
}
