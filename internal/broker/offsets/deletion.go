package offsets

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxOrphans bounds the redirects that outlive their topics, beyond those of the last deletion.
const maxOrphans = 1 << 16

// A Consumer is a clustering group, or one member of a broadcast group.
type Consumer struct{ Group, Member string }

// BeforeDeletion redirects the consumers to the start of the next topic that has this one's name.
// They outlive the topic with their positions, which that topic may well have passed when they come to it.
// If there is no memory for that, it fails and the topic must stay.
func (t *Table) BeforeDeletion(topic *store.Topic, consumers []Consumer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropOrphans()
	var keys []redirectKey
	// A deletion is how a full quota gets room, so it may borrow a quarter.
	needed := -t.memory.Limit() / 4
	for _, q := range topic.Queues() {
		for _, c := range consumers {
			k := keyOf(c.Group, c.Member, q)
			if q.Visible() == 0 && t.redirects[k] == nil {
				continue
			}
			keys = append(keys, k)
			if replacesPosition := c.Member == "" && t.byGroup[c.Group][topic] != nil; !replacesPosition && t.redirects[k] == nil {
				needed += k.cost()
			}
		}
		if err := t.memory.Check(needed, quota.High); err != nil {
			return fmt.Errorf("there is no memory to remember the consumers of topic %s, so stop them first: %w", topic.Name(), err)
		}
	}
	for _, k := range keys {
		// One that is there has the same effect on a later topic.
		if r := t.redirects[k]; r != nil {
			r.serial = t.redirectsMade.Load()
		} else {
			t.putRedirect(k, topic.ID(), nowhere)
		}
		t.deleted[k.topic] = true
	}
	return nil
}

// AfterCreation gives the groups of a deleted topic positions in its successor, so that retention waits for them.
func (t *Table) AfterCreation(topic *store.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.deleted[topic.Name()] {
		return
	}
	delete(t.deleted, topic.Name())
	for k, r := range t.redirects {
		if k.topic == topic.Name() && k.member == "" && r.topicID != topic.ID() && k.queue < len(topic.Queues()) {
			_ = t.set(key{k.group, topic.Queues()[k.queue]}, 0) // at the limit, the redirect still sends it there
		}
	}
}

// dropOrphans makes room at the cost of the oldest redirects whose topic was not made again, or whose member has not come to the new one.
func (t *Table) dropOrphans() {
	limit := int(min(maxOrphans, t.memory.Limit()/8/redirectCost))
	if len(t.redirects) <= limit {
		return
	}
	var orphans []redirectKey
	for k, r := range t.redirects {
		if topic, err := t.store.Topic(k.topic); err != nil || k.member != "" && topic.ID() != r.topicID {
			orphans = append(orphans, k)
		}
	}
	slices.SortFunc(orphans, func(a, b redirectKey) int {
		first, second := t.redirects[a], t.redirects[b]
		return cmp.Or(cmp.Compare(first.serial, second.serial), cmp.Compare(first.topicID, second.topicID))
	})
	dropped := max(len(orphans)-limit/2, 0)
	for _, k := range orphans[:dropped] {
		t.endRedirect(k)
	}
	clear(t.deleted)
	for k := range t.redirects {
		t.deleted[k.topic] = true
	}
}
