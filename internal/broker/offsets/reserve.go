package offsets

import (
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The memory of a reservation, and of a position with its copy in the store and its standing, without the group's name.
const (
	reservationCost = 1024
	positionCost    = 448
)

// A reservation is memory for a group's positions in all the queues of a topic. It is
// made before the group gets a message, so that none of its commits has to be refused.
type reservation struct {
	// queues counts those that it covers, and positions those in which the group has one.
	queues, positions int
}

func costOf(group string, queues int) int64 { return int64(queues * (positionCost + 2*len(group))) }

// Reserve makes sure that there is room for a group's commits in a topic.
func (t *Table) Reserve(group string, topic *store.Topic) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, err := t.reserve(group, topic)
	return err
}

// reserve never refuses a group its own retries.
func (t *Table) reserve(group string, topic *store.Topic) (*reservation, error) {
	if err := topic.Err(); err != nil {
		return nil, err
	}
	if t.byGroup[group][topic] == nil && topic.Name() != record.RetryPrefix+group {
		if len(t.positions) >= MaxPositions {
			return nil, errFull
		}
		if err := t.memory.Check(reservationCost+costOf(group, len(topic.Queues())), quota.High); err != nil {
			return nil, errs.NoMemory.Errorf(
				"there is no memory for the offsets of group %s in topic %s: %v", group, topic.Name(), err)
		}
	}
	return t.grant(group, topic), nil
}

// grant is reserve whether or not there is room.
func (t *Table) grant(group string, topic *store.Topic) *reservation {
	r := t.byGroup[group][topic]
	if r == nil {
		r = new(reservation)
		if t.byGroup[group] == nil {
			t.byGroup[group] = map[*store.Topic]*reservation{}
		}
		if t.byTopic[topic] == nil {
			t.byTopic[topic] = map[string]*reservation{}
		}
		t.byGroup[group][topic], t.byTopic[topic][group] = r, r
		t.memory.Add(reservationCost)
	}
	queues := len(topic.Queues())
	t.memory.Add(costOf(group, queues-r.queues))
	r.queues = queues
	return r
}

// release is for a group that has no position left in the topic.
func (t *Table) release(group string, topic *store.Topic) {
	t.memory.Add(-reservationCost - costOf(group, t.byGroup[group][topic].queues))
	for _, q := range topic.Queues() {
		t.verified.forget(key{group, q})
	}
	delete(t.byGroup[group], topic)
	if len(t.byGroup[group]) == 0 {
		delete(t.byGroup, group)
	}
	delete(t.byTopic[topic], group)
	if len(t.byTopic[topic]) == 0 {
		delete(t.byTopic, topic)
	}
}

// CheckGrowth refuses more queues in a topic if there is no memory for its groups' positions in them.
func (t *Table) CheckGrowth(topic *store.Topic, added int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var cost int64
	for group := range t.byTopic[topic] {
		cost += costOf(group, added)
	}
	if err := t.memory.Check(cost, quota.Normal); err != nil {
		return errs.NoMemoryForTopic.Errorf(
			"there is no memory for the offsets in more queues of topic %s: %v", topic.Name(), err)
	}
	return nil
}
