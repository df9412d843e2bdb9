package namesrv

import (
	"cmp"
	"maps"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
)

// The limits of what registrations can put in the table.
const (
	maxBrokers      = 1024
	maxNodes        = 32 // of one broker
	maxBrokerTopics = 100_000
	maxTopics       = 1_000_000 // counted once for each broker that has them
)

// A node is the holder of one id of a broker.
type node struct {
	remoting.Node
	version remoting.DataVersion
	member  *member
	store   string
	// rival is the address of a node that was refused this one's id, until this one is told.
	rival string
	// expiry removes the node once it has been silent for patience. One in this process has none.
	expiry   *time.Timer
	patience time.Duration
}

// A member is a source of registrations: a connection, or the broker in this
// process. Its nodes leave with it. The table's lock guards it.
type member struct {
	inProcess bool
	// lost is the id that another node last took or kept from it, and under which term.
	lost claim
}

type claim struct {
	broker   string
	id, term int64
}

// An entry is a registration with the way it came.
type entry struct {
	remoting.Registration
	member    *member
	store     string
	allTopics bool
	patience  time.Duration
}

// register returns the broker's master to a slave, if there is one.
func (t *table) register(e entry) (master remoting.Node, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.firstJoin = cmp.Or(t.firstJoin, time.Now())
	b := t.brokers[e.Broker]
	if b == nil {
		if len(t.brokers) >= maxBrokers && !e.member.inProcess {
			return master, remoting.Errorf(remoting.SystemError, "the name server has %d brokers, which is the limit", maxBrokers)
		}
		b = &broker{cluster: e.Cluster, name: e.Broker, nodes: map[int64]*node{}, topics: map[string]remoting.RegisteredTopic{}}
		t.brokers[b.name] = b
	}
	defer t.dropIfEmpty(b)
	if b.cluster != e.Cluster {
		return master, remoting.Errorf(remoting.NameInUse, "the broker name %s is in use in cluster %s", b.name, b.cluster)
	}
	t.removeNodes(b, "it asks for another id", func(id int64, n *node) bool { return n.Address == e.Address && id != e.ID })
	if err = b.checkStore(e); err == nil {
		err = b.checkClaim(e)
	}
	if err != nil {
		t.noteRival(b, e)
		return master, err
	}
	if err := t.takeTopics(b, e); err != nil {
		return master, err
	}
	t.seat(b, e)
	if n := b.nodes[remoting.MasterID]; n != nil && e.ID != remoting.MasterID {
		master = n.Node
	}
	return master, nil
}

// noteRival serves a node that had the id before this name server started, and lost the race to register.
// One that tells its store can stand up for itself. For any other, the holder is to find out who came first.
func (t *table) noteRival(b *broker, e entry) {
	if holder := b.nodes[e.ID]; holder != nil && holder.Address != e.Address && e.store == "" && time.Since(t.firstJoin) < maxSilence {
		holder.rival = e.Address
	}
}

// takeRival returns what noteRival has for a node, once.
func (t *table) takeRival(name string, id int64) (address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.brokers[name]; b != nil && b.nodes[id] != nil {
		address, b.nodes[id].rival = b.nodes[id].rival, ""
	}
	return address
}

// checkStore keeps a name for the replicas of one store, as far as the nodes tell theirs.
func (b *broker) checkStore(e entry) error {
	if n := b.nodes[e.ID]; n != nil && n.Address == e.Address {
		return nil
	}
	for _, n := range b.nodes {
		// Only uringmq's brokers list all their topics, and no other can be a replica of theirs.
		if n.store != "" && n.store != e.store && (e.store != "" || !e.allTopics) {
			return remoting.Errorf(remoting.NameInUse, "the broker name %s belongs to %s, which has another store", b.name, n.Address)
		}
	}
	return nil
}

// checkClaim leaves an id with the node that has it, unless the other has a higher term.
func (b *broker) checkClaim(e entry) error {
	holder, lost, term := b.nodes[e.ID], &e.member.lost, e.Version.Term
	hasLost := lost.broker == b.name && lost.id == e.ID
	switch {
	case holder != nil && holder.Address != e.Address && term <= holder.version.Term:
		*lost = claim{b.name, e.ID, holder.version.Term}
		return remoting.Errorf(remoting.NameInUse, "id %d of broker %s belongs to %s (term %d against %d)",
			e.ID, b.name, holder.Address, holder.version.Term, term)
	case hasLost && term < lost.term:
		return remoting.Errorf(remoting.SystemError, "id %d of broker %s has passed to a newer term (%d against %d)", e.ID, b.name, lost.term, term)
	case holder == nil && !e.allTopics && len(e.Topics) == 1:
		// That is how Apache's brokers add a topic. Its version would pass for that of the whole table.
		return remoting.Errorf(remoting.SystemError, "broker %s must register all its topics before it adds one", b.name)
	case holder == nil && len(b.nodes) >= maxNodes:
		return remoting.Errorf(remoting.SystemError, "broker %s has %d nodes, which is the limit", b.name, maxNodes)
	}
	return nil
}

// takeTopics believes a master. A slave may be behind, so it only fills gaps while there is no master.
func (t *table) takeTopics(b *broker, e entry) error {
	fromMaster := e.ID == remoting.MasterID
	if !fromMaster && b.nodes[remoting.MasterID] != nil {
		return nil
	}
	merged := e.Topics
	switch {
	case !fromMaster:
		maps.Copy(merged, b.topics)
	case !e.allTopics:
		merged = maps.Clone(b.topics)
		maps.Copy(merged, e.Topics)
	}
	if !e.member.inProcess {
		if err := t.checkRoom(b, len(merged)); err != nil {
			return err
		}
	}
	b.topics = merged
	return nil
}

// checkRoom says whether b may have count topics.
func (t *table) checkRoom(b *broker, count int) error {
	total := count - len(b.topics)
	for _, other := range t.brokers {
		total += len(other.topics)
	}
	switch {
	case count > maxBrokerTopics:
		return remoting.Errorf(remoting.SystemError, "broker %s would have %d topics, more than the limit of %d", b.name, count, maxBrokerTopics)
	case total > maxTopics && count > len(b.topics):
		return remoting.Errorf(remoting.SystemError, "the brokers would have %d topics together, more than the limit of %d", total, maxTopics)
	}
	return nil
}

func (t *table) seat(b *broker, e entry) {
	old := b.nodes[e.ID]
	if old != nil && old.Address != e.Address {
		t.logger.Warn("a node takes another's id", "broker", b.name, "id", e.ID, "address", e.Address, "from", old.Address, "term", e.Version.Term)
		old.member.lost = claim{b.name, e.ID, e.Version.Term}
	}
	if lost := &e.member.lost; lost.broker == b.name && lost.id == e.ID {
		*lost = claim{}
	}
	if old == nil && !e.member.inProcess {
		t.logger.Info("a node has joined", "broker", b.name, "id", e.ID, "address", e.Address, "cluster", b.cluster)
	}
	if e.ID == remoting.MasterID && (old == nil || old.Address != e.Address) {
		b.readOnly = false // as in RocketMQ, a wiped permission lasts as long as its master
	}
	old.stop()
	n := &node{Node: e.Node, version: e.Version, member: e.member, store: e.store, patience: e.patience}
	if old != nil && old.Address == e.Address {
		n.rival = old.rival
	}
	if b.nodes[e.ID] = n; !e.member.inProcess {
		n.expiry = time.AfterFunc(n.patience, func() { t.remove("it is silent", func(_ *broker, other *node) bool { return other == n }) })
	}
}

func (n *node) stop() {
	if n != nil && n.expiry != nil {
		n.expiry.Stop()
	}
}

// remove takes the nodes that match out of the routes.
func (t *table) remove(why string, match func(*broker, *node) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.brokers {
		t.removeNodes(b, why, func(_ int64, n *node) bool { return match(b, n) })
		t.dropIfEmpty(b)
	}
}

func (t *table) unregister(name, address string) {
	t.remove("it has unregistered", func(b *broker, n *node) bool { return b.name == name && n.Address == address })
}

func (t *table) removeNodes(b *broker, why string, match func(int64, *node) bool) {
	for id, n := range b.nodes {
		if match(id, n) {
			n.stop()
			delete(b.nodes, id)
			t.logger.Info("a node has left", "broker", b.name, "id", id, "address", n.Address, "why", why)
		}
	}
}

func (t *table) dropIfEmpty(b *broker) {
	if len(b.nodes) == 0 {
		delete(t.brokers, b.name)
	}
}

// touch notes a node's sign of life, and returns the version that it last registered.
func (t *table) touch(name, address string) (version remoting.DataVersion, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.brokers[name]; b != nil {
		for _, n := range b.nodes {
			if n.Address == address && n.expiry != nil {
				n.expiry.Reset(n.patience)
				return n.version, true
			}
		}
	}
	return version, false
}

// putQueues sets one broker's share of a topic.
func (t *table) putQueues(topic string, q remoting.QueueData) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.brokers[q.Broker]
	if b == nil {
		return remoting.Errorf(remoting.SystemError, "broker %q has not registered", q.Broker)
	}
	if _, known := b.topics[topic]; !known {
		if err := t.checkRoom(b, len(b.topics)+1); err != nil {
			return err
		}
	}
	b.topics[topic] = remoting.RegisteredTopic{Name: topic, ReadQueues: q.ReadQueues, WriteQueues: q.WriteQueues, Perm: q.Perm, SysFlag: q.SysFlag}
	return nil
}
