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
	if err := t.committed.follow(t.store.Catalog(), changes); err != nil {
		return false, err
	}
	for name, change := range changes.State[nil] {
		if strings.HasPrefix(name, redirectPrefix) {
			redirected = true
			if err := t.redirects.load(change); err != nil {
				return true, err
			}
		}
	}
	return redirected, nil
}

// everything lists all that the table or the store has, as if it had changed.
func (t *Table) everything() store.Changes {
	topics, state := map[*store.Topic]bool{}, map[string]store.Change{}
	for topic := range t.committed.byTopic {
		topics[topic] = true
	}
	for _, topic := range t.store.Topics() {
		topics[topic] = true
	}
	for k := range t.redirects.byKey {
		state[k.String()] = store.Change{Key: k.String(), Delete: true}
	}
	for name, value := range t.store.Catalog().State(nil) {
		state[name] = store.Change{Key: name, Value: value}
	}
	return store.Changes{Topics: topics, State: map[*store.Topic]map[string]store.Change{nil: state}}
}

func (c *committed) follow(catalog *store.Catalog, changes store.Changes) error {
	for topic, byKey := range changes.State {
		if topic == nil || changes.Topics[topic] {
			continue
		}
		for _, change := range byKey {
			switch p, isOffset, err := topic.CommittedOffsetIn(change); {
			case err != nil:
				return err
			case isOffset && change.Delete:
				c.unload(key{p.Group, p.Queue})
				c.release(p.Group, topic)
			case isOffset:
				c.load(key{p.Group, p.Queue}, p.Offset)
			}
		}
	}
	for topic := range changes.Topics {
		if err := c.reload(topic, catalog.State(topic)); err != nil {
			return err
		}
	}
	return nil
}

func (c *committed) reload(topic *store.Topic, state map[string]string) error {
	for group := range c.byTopic[topic] {
		for _, q := range topic.Queues() {
			c.unload(key{group, q})
		}
		c.release(group, topic)
	}
	for name, value := range state {
		switch p, isOffset, err := topic.CommittedOffsetIn(store.Change{Key: name, Value: value}); {
		case err != nil:
			return err
		case isOffset:
			c.load(key{p.Group, p.Queue}, p.Offset)
		case strings.HasPrefix(name, PopModeKeyPrefix):
			c.grant(name[len(PopModeKeyPrefix):], topic)
		}
	}
	return nil
}
