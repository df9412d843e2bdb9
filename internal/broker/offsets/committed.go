package offsets

import (
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// MaxOffsets is the number of pairs of group and queue from which no group can start on another topic.
	MaxOffsets = store.MaxStateKeys / 4
	// maxAllOffsets leaves the store room for other state, however many queues those topics have.
	maxAllOffsets = 2 * MaxOffsets

	// The memory of a reservation, and of an offset with its copy in the store and its verification, without the group's name.
	reservationCost = 1024
	offsetCost      = 448
)

var errFull = errs.TooManyOffsets.Errorf("the broker holds %d consumer offsets, which is the limit", MaxOffsets)

// A reservation is memory for a group's offsets in all the queues of a topic. It is
// made before the group gets a message, so that none of its commits has to be rejected.
type reservation struct {
	// queues counts those that it covers, and offsets those in which the group has one.
	queues, offsets int
}

func costOf(group string, queues int) int64 { return int64(queues * (offsetCost + 2*len(group))) }

// committed is the offsets, with the reservations that pay for them.
type committed struct {
	memory *quota.Quota
	// released hears of each key of a reservation that ends.
	released func(key)

	byKey map[key]*entry
	// unsaved spares each commit the spelling of its change.
	unsaved map[key]bool
	// byGroup and byTopic have the same reservations.
	byGroup map[string]map[*store.Topic]*reservation
	byTopic map[*store.Topic]map[string]*reservation
}

func (c *committed) init(memory *quota.Quota, released func(key)) {
	*c = committed{
		memory: memory, released: released, byKey: map[key]*entry{}, unsaved: map[key]bool{},
		byGroup: map[string]map[*store.Topic]*reservation{}, byTopic: map[*store.Topic]map[string]*reservation{},
	}
}

func (c *committed) get(k key) (offset int64, known bool) {
	if e := c.byKey[k]; e != nil {
		return e.get(), true
	}
	return 0, false
}

func (c *committed) set(k key, offset int64) error {
	e, known := c.byKey[k]
	if !known {
		if len(c.byKey) >= maxAllOffsets {
			return errFull
		}
		r, err := c.reserve(k.group, k.queue.Topic())
		if err != nil {
			return err
		}
		r.offsets++
		e = new(entry)
		c.byKey[k] = e
	}
	old := e.replace(offset)
	if !known || old != offset {
		c.unsaved[k] = true
	}
	return nil
}

// load takes an offset that is in the log, whether or not there is room.
func (c *committed) load(k key, offset int64) {
	if _, known := c.byKey[k]; !known {
		c.grant(k.group, k.queue.Topic()).offsets++
		c.byKey[k] = new(entry)
	}
	c.byKey[k].replace(offset)
}

// unload drops an offset from memory alone.
func (c *committed) unload(k key) (wasKnown bool) {
	e, wasKnown := c.byKey[k]
	if wasKnown {
		e.close()
		delete(c.byKey, k)
		c.byGroup[k.group][k.queue.Topic()].offsets--
	}
	return wasKnown
}

// delete drops a group's offsets in a topic, from the log too.
func (c *committed) delete(group string, topic *store.Topic, changes *store.StateBuffer) {
	for _, q := range topic.Queues() {
		k := key{group, q}
		if c.unload(k) {
			c.unsaved[k] = true
		}
		clearLost(changes, k)
		clearSkipped(changes, k)
	}
}

func (c *committed) moveChanges(to *store.StateBuffer) {
	for k := range c.unsaved {
		var offset int64
		e, known := c.byKey[k]
		if known {
			offset = e.close()
		}
		to.Add(k.queue.Topic(), store.Change{Key: k.queue.OffsetKey(k.group), Value: strconv.FormatInt(offset, 10), Delete: !known})
	}
	c.unsaved = map[key]bool{}
}

func (c *committed) isReserved(k key) bool { return c.byGroup[k.group][k.queue.Topic()] != nil }

// reserve never denies a group its own retries.
func (c *committed) reserve(group string, topic *store.Topic) (*reservation, error) {
	if err := topic.Err(); err != nil {
		return nil, err
	}
	if owner, _, _ := record.SplitRetryTopic(topic.Name()); c.byGroup[group][topic] == nil && owner != group {
		if len(c.byKey) >= MaxOffsets {
			return nil, errFull
		}
		if err := c.memory.Check(reservationCost+costOf(group, len(topic.Queues())), quota.High); err != nil {
			return nil, errs.NoMemory.Errorf("there is no memory for the offsets of group %s in topic %s: %v", group, topic.Name(), err)
		}
	}
	return c.grant(group, topic), nil
}

// grant is reserve whether or not there is room.
func (c *committed) grant(group string, topic *store.Topic) *reservation {
	r := c.byGroup[group][topic]
	if r == nil {
		r = new(reservation)
		if c.byGroup[group] == nil {
			c.byGroup[group] = map[*store.Topic]*reservation{}
		}
		if c.byTopic[topic] == nil {
			c.byTopic[topic] = map[string]*reservation{}
		}
		c.byGroup[group][topic], c.byTopic[topic][group] = r, r
		c.memory.Add(reservationCost)
	}
	queues := len(topic.Queues())
	c.memory.Add(costOf(group, queues-r.queues))
	r.queues = queues
	return r
}

// release ends a reservation, unless the group still has an offset in the topic.
func (c *committed) release(group string, topic *store.Topic) {
	r := c.byGroup[group][topic]
	if r == nil || r.offsets > 0 {
		return
	}
	c.memory.Add(-reservationCost - costOf(group, r.queues))
	for _, q := range topic.Queues() {
		c.released(key{group, q})
	}
	delete(c.byGroup[group], topic)
	if len(c.byGroup[group]) == 0 {
		delete(c.byGroup, group)
	}
	delete(c.byTopic[topic], group)
	if len(c.byTopic[topic]) == 0 {
		delete(c.byTopic, topic)
	}
}
