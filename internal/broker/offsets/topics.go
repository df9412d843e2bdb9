package offsets

import (
	"fmt"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Groups lists the groups that have an offset in a topic.
func (t *Table) Groups(topic *store.Topic) (groups []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for group, r := range t.committed.byTopic[topic] {
		if r.offsets > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// CheckGrowth rejects more queues in a topic if there is no memory for its groups' offsets in them.
func (t *Table) CheckGrowth(topic *store.Topic, added int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var cost int64
	for group := range t.committed.byTopic[topic] {
		cost += costOf(group, added)
	}
	if err := t.memory.Check(cost, quota.Normal); err != nil {
		return errs.NoMemoryForTopic.Errorf("there is no memory for the offsets in more queues of topic %s: %v", topic.Name(), err)
	}
	return nil
}

// Extend starts a topic's groups at 0 in its new queues, so that none takes itself for a newcomer there.
func (t *Table) Extend(topic *store.Topic, added []*store.Queue) {
	groups := t.Groups(topic)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, group := range groups {
		for _, q := range added {
			if _, known := t.committed.byKey[key{group, q}]; !known {
				_ = t.committed.set(key{group, q}, 0) // At the limit, the rule for young queues is left.
			}
		}
	}
}

// A Consumer is a clustering group, or one member of a broadcast group.
type Consumer struct{ Group, Member string }

// BeforeDeletion redirects the consumers to the start of the next topic that has this one's name.
// They outlive the topic with their offsets, which that topic may well have passed when they come to it.
// If there is no memory for that, it fails and the topic must stay.
func (t *Table) BeforeDeletion(topic *store.Topic, consumers []Consumer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.redirects.evictOrphans(t.store)
	var keys []redirectKey
	// A deletion is how a full quota gets room, so it may borrow a quarter.
	needed := -t.memory.Limit() / 4
	for _, q := range topic.Queues() {
		for _, c := range consumers {
			// A redirect that is there has the same effect on a later topic.
			k := keyOf(c.Group, c.Member, q)
			if q.Visible() == 0 || t.redirects.byKey[k] != nil {
				continue
			}
			keys = append(keys, k)
			if replacesOffset := c.Member == "" && t.committed.isReserved(key{c.Group, q}); !replacesOffset {
				needed += k.cost()
			}
		}
		if err := t.memory.Check(needed, quota.High); err != nil {
			return fmt.Errorf("there is no memory to remember the consumers of topic %s, so stop them first: %w", topic.Name(), err)
		}
	}
	for _, k := range keys {
		t.redirects.put(k, topic.ID(), nowhere)
	}
	isConsumer := make(map[Consumer]bool, len(consumers))
	for _, c := range consumers {
		isConsumer[c] = true
	}
	for _, r := range t.redirects.ofTopic(topic.Name()) {
		t.redirects.orphan(r, isConsumer[Consumer{r.group, r.member}])
	}
	return nil
}

// ForgetTopic drops the offsets in a deleted topic.
func (t *Table) ForgetTopic(topic *store.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for group := range t.committed.byTopic[topic] {
		t.committed.delete(group, topic, t.changes)
		t.committed.release(group, topic)
	}
}

// AfterCreation gives the groups of a deleted topic offsets in its successor, so that retention waits for them.
func (t *Table) AfterCreation(topic *store.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.redirects.ofTopic(topic.Name()) {
		if r.member != "" {
			continue
		}
		t.redirects.adopt(r)
		if r.topicID != topic.ID() && r.queue < len(topic.Queues()) {
			_ = t.committed.set(key{r.group, topic.Queues()[r.queue]}, 0) // At the limit, the redirect still sends it there.
		}
	}
}
