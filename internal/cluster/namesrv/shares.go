package namesrv

import (
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// shareCost is the memory of a share without its topic's name.
const shareCost = 160

// A share is one broker's part of a topic's route.
type share struct {
	readQueues, writeQueues, perm, sysFlag int
	// generation is what the broker's was when the topic was last registered.
	generation uint32
	// cost is 0 for the topics of the broker in this process, which counts them itself.
	cost int32
}

func (b *broker) has(topic string) bool {
	_, ok := b.topics[topic]
	return ok
}

// requireFullList has each of the broker's nodes list all its topics again.
func (b *broker) requireFullList() {
	for _, n := range b.nodes {
		n.inSync = false
	}
}

// applyTopics takes all that a master lists. A slave may be behind, so it only fills gaps while there is no master.
// An error says that some new topics did not fit. The others have been taken.
func (t *table) applyTopics(b *broker, e registration) (unrouted error) {
	fromMaster := e.ID == wire.MasterID
	if !fromMaster && b.nodes[wire.MasterID] != nil {
		return nil
	}
	if fromMaster {
		for _, name := range e.Deleted {
			t.dropShare(b, name)
		}
		if e.allTopics || e.part == wire.FirstPart {
			b.generation++
		}
	}
	if fromMaster && e.allTopics { // first, to make room
		for name := range b.topics {
			if _, listed := e.Topics[name]; !listed {
				t.dropShare(b, name)
			}
		}
	}
	for name, topic := range e.Topics {
		if (fromMaster || !b.has(name)) && !t.putShare(b, name, topic, e.source.inProcess) && unrouted == nil {
			unrouted = t.noRoom(name)
		}
	}
	if fromMaster && e.part == wire.LastPart && b.nodes[e.ID] != nil && b.nodes[e.ID].source == e.source {
		for name, s := range b.topics {
			if s.generation != b.generation {
				t.dropShare(b, name)
			}
		}
	}
	return unrouted
}

// putShare returns false if the topic is new, and there is no memory for it.
func (t *table) putShare(b *broker, name string, topic wire.RegisteredTopic, inProcess bool) bool {
	s, known := b.topics[name]
	if !known && !inProcess {
		cost := int64(shareCost + len(name))
		if !t.memory.Fits(cost, quota.Normal) {
			return false
		}
		t.memory.Add(cost)
		b.topicsCost, s.cost = b.topicsCost+cost, int32(cost)
	}
	b.topics[name] = share{topic.ReadQueues, topic.WriteQueues, topic.Perm, topic.SysFlag, b.generation, s.cost}
	return true
}

func (t *table) noRoom(topic string) error {
	return wire.Errorf(wire.SystemError, "the name server has no memory for the routes of new topics, such as %s: %v",
		topic, t.memory.Check(int64(shareCost+len(topic)), quota.Normal))
}

func (t *table) dropShare(b *broker, name string) {
	cost := int64(b.topics[name].cost)
	t.memory.Add(-cost)
	b.topicsCost -= cost
	delete(b.topics, name)
}

// putQueues sets one broker's share of a topic.
func (t *table) putQueues(topic string, q wire.QueueData) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.brokers[q.Broker]
	if b == nil {
		return wire.Errorf(wire.SystemError, "broker %q has not registered", q.Broker)
	}
	b.requireFullList()
	if !t.putShare(b, topic, wire.RegisteredTopic{ReadQueues: q.ReadQueues, WriteQueues: q.WriteQueues, Perm: q.Perm, SysFlag: q.SysFlag}, false) {
		return t.noRoom(topic)
	}
	return nil
}
