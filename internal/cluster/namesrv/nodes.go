package namesrv

import (
	"cmp"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// The limits of what registrations can put in the table.
const (
	maxBrokers = 1024
	maxNodes   = 32 // of one broker
	// nodeCost is the memory of a node with the longest names, and of its broker.
	nodeCost = 2 << 10
)

// A node is the holder of one id of a broker.
type node struct {
	wire.Node
	version wire.DataVersion
	source  *source
	store   string
	// inSync says that the table has missed none of the node's topics, so that changes are enough.
	inSync bool
	// rival is the address of a node that was refused this one's id, until this one is told.
	rival string
	// expiry removes the node once it has been silent for timeout. One in this process has none.
	expiry  *time.Timer
	timeout time.Duration
}

// A source is where registrations come from: a connection, or the broker in this
// process. Its nodes leave with it. The table's lock guards it.
type source struct {
	inProcess bool
	// lost is the id that another node last took or kept from it, and under which term.
	lost lostID
}

type lostID struct {
	broker   string
	id, term int64
}

// A registration is what a node has sent, with its source.
type registration struct {
	wire.Registration
	source    *source
	store     string
	allTopics bool
	// part is the value of wire.FieldPart.
	part    string
	timeout time.Duration
}

// isUringmq reports whether the registration comes from a uringmq broker.
func (e *registration) isUringmq() bool { return e.allTopics || e.part != "" }

// An outcome describes a registration that has put its node in the routes.
type outcome struct {
	// master is for a slave, if its broker has one.
	master wire.Node
	inSync bool
	// unrouted says why some new topics got no route.
	unrouted error
}

func (t *table) register(e registration) (r outcome, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.firstRegisteredAt = cmp.Or(t.firstRegisteredAt, time.Now())
	b := t.brokers[e.Broker]
	if b == nil {
		if len(t.brokers) >= maxBrokers && !e.source.inProcess {
			return r, wire.Errorf(wire.SystemError, "the name server has %d brokers, which is the limit", maxBrokers)
		}
		b = &broker{cluster: e.Cluster, name: e.Broker, nodes: map[int64]*node{}, topics: map[string]share{}}
		t.brokers[b.name] = b
	}
	defer t.dropIfEmpty(b)
	if b.cluster != e.Cluster {
		return r, wire.Errorf(wire.NameInUse, "the broker name %s is in use in cluster %s", b.name, b.cluster)
	}
	t.removeNodes(b, "it asks for another id", func(id int64, n *node) bool { return n.Address == e.Address && id != e.ID })
	if err = b.checkStore(e); err == nil {
		err = b.checkID(e)
	}
	if err != nil {
		t.recordRival(b, e)
		return r, err
	}
	old := b.nodes[e.ID]
	if old == nil && !e.source.inProcess {
		if err := t.memory.Check(nodeCost, quota.High); err != nil {
			return r, wire.Errorf(wire.SystemError, "the name server has no memory for another node: %v", err)
		}
	}
	continues := old != nil && old.source == e.source && old.inSync
	r.unrouted = t.applyTopics(b, e)
	r.inSync = r.unrouted == nil && (e.allTopics || e.part == wire.FirstPart || e.part != "" && continues)
	t.putNode(b, e).inSync = r.inSync
	r.master = b.masterOf(e.ID)
	return r, nil
}

// masterOf returns the zero Node unless id is a slave's, and the broker has a master.
func (b *broker) masterOf(id int64) wire.Node {
	if n := b.nodes[wire.MasterID]; n != nil && id != wire.MasterID {
		return n.Node
	}
	return wire.Node{}
}

// recordRival helps a node that had the id before this name server started, and lost the race to register. A node
// that names its store asks the holder by itself. For any other, the holder is told to find out who came first.
func (t *table) recordRival(b *broker, e registration) {
	if holder := b.nodes[e.ID]; holder != nil && holder.Address != e.Address && e.store == "" && time.Since(t.firstRegisteredAt) < maxNodeTimeout {
		holder.rival = e.Address
	}
}

// popRival returns what recordRival has for a node, once.
func (t *table) popRival(name string, id int64) (address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.brokers[name]; b != nil && b.nodes[id] != nil {
		address, b.nodes[id].rival = b.nodes[id].rival, ""
	}
	return address
}

// checkStore keeps a name for the replicas of one store, as far as the nodes name theirs.
func (b *broker) checkStore(e registration) error {
	if n := b.nodes[e.ID]; n != nil && n.Address == e.Address {
		return nil
	}
	for _, n := range b.nodes {
		// Only uringmq's brokers list all their topics, and no other can be a replica of theirs.
		if n.store != "" && n.store != e.store && (e.store != "" || !e.isUringmq()) {
			return wire.Errorf(wire.NameInUse, "the broker name %s belongs to %s, which has another store", b.name, n.Address)
		}
	}
	return nil
}

// checkID leaves an id with the node that has it, unless the other has a higher term.
func (b *broker) checkID(e registration) error {
	holder, lost, term := b.nodes[e.ID], &e.source.lost, e.Version.Term
	hasLost := lost.broker == b.name && lost.id == e.ID
	switch {
	case holder != nil && holder.Address != e.Address && term <= holder.version.Term:
		*lost = lostID{b.name, e.ID, holder.version.Term}
		return wire.Errorf(wire.NameInUse, "id %d of broker %s belongs to %s (term %d against %d)",
			e.ID, b.name, holder.Address, holder.version.Term, term)
	case hasLost && term < lost.term:
		return wire.Errorf(wire.SystemError, "id %d of broker %s has passed to a newer term (%d against %d)", e.ID, b.name, lost.term, term)
	case holder == nil && !e.isUringmq() && len(e.Topics) == 1:
		// That is how Apache's brokers add a topic. Its version would pass for that of the whole table.
		return wire.Errorf(wire.SystemError, "broker %s must register all its topics before it adds one", b.name)
	case holder == nil && len(b.nodes) >= maxNodes:
		return wire.Errorf(wire.SystemError, "broker %s has %d nodes, which is the limit", b.name, maxNodes)
	}
	return nil
}

func (t *table) putNode(b *broker, e registration) *node {
	old := b.nodes[e.ID]
	if old == nil {
		t.memory.Add(nodeCost)
	}
	if old != nil && old.Address != e.Address {
		t.logger.Warn("a node takes another's id", "broker", b.name, "id", e.ID, "address", e.Address, "from", old.Address, "term", e.Version.Term)
		old.source.lost = lostID{b.name, e.ID, e.Version.Term}
	}
	if lost := &e.source.lost; lost.broker == b.name && lost.id == e.ID {
		*lost = lostID{}
	}
	if old == nil && !e.source.inProcess {
		t.logger.Info("a node has joined", "broker", b.name, "id", e.ID, "address", e.Address, "cluster", b.cluster)
	}
	if e.ID == wire.MasterID && (old == nil || old.Address != e.Address) {
		b.readOnly = false // as in RocketMQ, a wiped permission lasts as long as its master
	}
	old.stop()
	n := &node{Node: e.Node, version: e.Version, source: e.source, store: e.store, timeout: e.timeout}
	if old != nil && old.Address == e.Address {
		n.rival = old.rival
	}
	b.nodes[e.ID] = n
	if !e.source.inProcess {
		n.expiry = time.AfterFunc(n.timeout, func() { t.remove("it is silent", func(_ *broker, other *node) bool { return other == n }) })
	}
	return n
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
			t.memory.Add(-nodeCost)
			if id == wire.MasterID { // the slaves' topics count from now on
				b.requireFullList()
			}
			t.logger.Info("a node has left", "broker", b.name, "id", id, "address", n.Address, "why", why)
		}
	}
}

func (t *table) dropIfEmpty(b *broker) {
	if len(b.nodes) == 0 {
		t.memory.Add(-b.topicsCost)
		delete(t.brokers, b.name)
	}
}

// touch notes a node's sign of life, and returns the version that it last registered.
func (t *table) touch(name, address string) (version wire.DataVersion, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.brokers[name]; b != nil {
		for _, n := range b.nodes {
			if n.Address == address && n.expiry != nil {
				n.expiry.Reset(n.timeout)
				return n.version, true
			}
		}
	}
	return version, false
}
