package offsets

import (
	"slices"

	"github.com/uringmq/uringmq/internal/store"
)

func (t *Table) index(k key) {
	if t.topicsOf[k.group] == nil {
		t.topicsOf[k.group] = map[*store.Topic]bool{}
	}
	t.topicsOf[k.group][k.queue.Topic()] = true
}

// Topics lists the topics in which a group has a position, by name.
func (t *Table) Topics(group string) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.topicsOf[group] {
		names = append(names, topic.Name())
	}
	slices.Sort(names)
	return names
}

// Groups lists the groups that have a position in a topic.
func (t *Table) Groups(topic *store.Topic) (groups []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for group, topics := range t.topicsOf {
		if topics[topic] {
			groups = append(groups, group)
		}
	}
	return groups
}

// ForgetTopic drops the positions in a deleted topic.
func (t *Table) ForgetTopic(topic *store.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.verified.forget(topic)
	for group, topics := range t.topicsOf {
		if topics[topic] {
			t.forget(group, topic)
		}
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

// ForgetGroup drops a group's positions.
func (t *Table) ForgetGroup(group string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for topic := range t.topicsOf[group] {
		t.forget(group, topic)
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
		if _, known := t.positions[k]; known {
			delete(t.positions, k)
			t.unsaved[k] = true
		}
		t.clearLost(k)
	}
	if delete(t.topicsOf[group], topic); len(t.topicsOf[group]) == 0 {
		delete(t.topicsOf, group)
	}
}
