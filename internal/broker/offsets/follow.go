package offsets

import (
	"strings"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// Follow takes in the changes of a store that follows another, and reports whether any was to a redirect.
func (t *Table) Follow(changes store.Changes) (redirected bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if changes.TooMany {
		changes = t.everything()
	}
	for topic, byKey := range changes.State {
		if topic == nil || changes.Topics[topic] {
			continue
		}
		for _, change := range byKey {
			p, ok, err := topic.PositionIn(change)
			if err != nil {
				return false, err
			}
			if ok && change.Delete {
				t.unload(key{p.Group, p.Queue})
				t.releaseIfEmpty(p.Group, topic)
			} else if ok {
				t.load(key{p.Group, p.Queue}, p.Offset)
			}
		}
	}
	for topic := range changes.Topics {
		if err := t.reloadTopic(topic); err != nil {
			return false, err
		}
	}
	for name, change := range changes.State[nil] {
		if strings.HasPrefix(name, redirectPrefix) {
			redirected = true
			if err := t.loadRedirect(change); err != nil {
				return true, err
			}
		}
	}
	return redirected, nil
}

// everything lists all that the table or the store has, as if it had changed.
func (t *Table) everything() store.Changes {
	topics, state := map[*store.Topic]bool{}, map[string]store.Change{}
	for topic := range t.byTopic {
		topics[topic] = true
	}
	for _, topic := range t.store.Topics() {
		topics[topic] = true
	}
	for k := range t.redirects {
		state[k.String()] = store.Change{Key: k.String(), Delete: true}
	}
	for name, value := range t.store.State(nil) {
		state[name] = store.Change{Key: name, Value: value}
	}
	return store.Changes{Topics: topics, State: map[*store.Topic]map[string]store.Change{nil: state}}
}

func (t *Table) reloadTopic(topic *store.Topic) error {
	positions, err := topic.Positions()
	if err != nil {
		return err
	}
	for group := range t.byTopic[topic] {
		for _, q := range topic.Queues() {
			t.unload(key{group, q})
		}
		t.release(group, topic)
	}
	for _, p := range positions {
		t.load(key{p.Group, p.Queue}, p.Offset)
	}
	return nil
}

// load takes a position that is in the log, whether or not there is room.
func (t *Table) load(k key, position int64) {
	if _, known := t.positions[k]; !known {
		t.grant(k.group, k.queue.Topic()).positions++
	}
	t.positions[k] = position
}

func (t *Table) unload(k key) (wasKnown bool) {
	if _, wasKnown = t.positions[k]; wasKnown {
		delete(t.positions, k)
		t.byGroup[k.group][k.queue.Topic()].positions--
	}
	return wasKnown
}

func (t *Table) releaseIfEmpty(group string, topic *store.Topic) {
	if r := t.byGroup[group][topic]; r != nil && r.positions == 0 {
		t.release(group, topic)
	}
}
