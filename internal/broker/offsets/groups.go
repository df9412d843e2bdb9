package offsets

import (
	"slices"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Reserve makes sure that there is room for a group's commits in a topic.
func (t *Table) Reserve(group string, topic *store.Topic) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.committed.reserve(group, topic)
	return err
}

// Topics lists the topics in which a group has an offset, by name.
func (t *Table) Topics(group string) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic, r := range t.committed.byGroup[group] {
		if r.offsets > 0 {
			names = append(names, topic.Name())
		}
	}
	slices.Sort(names)
	return names
}

// ReservedTopics lists those in which a group has an offset, or room for one.
func (t *Table) ReservedTopics(group string) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.committed.byGroup[group] {
		names = append(names, topic.Name())
	}
	return names
}

// HasGroup reports whether a group has an offset anywhere.
func (t *Table) HasGroup(group string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.committed.byGroup[group] {
		if r.offsets > 0 {
			return true
		}
	}
	return false
}

// ForgetGroup drops a group's offsets. One that is still consuming keeps its reservations.
func (t *Table) ForgetGroup(group string, isConsuming bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.committed.byGroup[group] {
		t.committed.delete(group, topic, t.changes)
		if !isConsuming {
			t.committed.release(group, topic)
		}
	}
	for _, r := range t.redirects.ofGroup(group) {
		t.redirects.end(r)
	}
}
