package namesrv

import (
	"net/netip"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A Local is how the broker in the name server's own process registers. Each
// call is in the routes when it returns, and the broker never expires.
type Local struct {
	table  *table
	source source
}

// Local returns a handle for one broker.
func (s *Server) Local() *Local { return &Local{table: &s.table, source: source{inProcess: true}} }

// Register replaces the broker's topics with r.Topics. It returns a slave's master, if there is one.
func (l *Local) Register(r wire.Registration, store string) (wire.Node, error) {
	outcome, err := l.table.register(registration{Registration: r, source: &l.source, store: store, allTopics: true})
	return outcome.master, err
}

// Renew stands in for Register while the node is listed and the routes have missed none of its topics.
func (l *Local) Renew(name string, id int64) (master wire.Node, ok bool) {
	l.table.mu.RLock()
	defer l.table.mu.RUnlock()
	b := l.table.brokers[name]
	if b == nil || b.nodes[id] == nil || b.nodes[id].source != &l.source || !b.nodes[id].inSync {
		return master, false
	}
	return b.masterOf(id), true
}

// Unregister takes the node out of the routes.
func (l *Local) Unregister() {
	l.table.remove("it has unregistered", func(_ *broker, n *node) bool { return n.source == &l.source })
}

// Nodes lists the nodes of the named broker.
func (l *Local) Nodes(name string) wire.BrokerData {
	return l.table.nodesOf("", name, netip.IPv4Unspecified())
}

// Evict takes another node out of the routes.
func (l *Local) Evict(name, address string) { l.table.unregister(name, address) }

// PutTopic makes or changes the named broker's share of a route, as a registration would.
func (l *Local) PutTopic(name string, topic wire.RegisteredTopic) {
	l.change(name, wire.Registration{TopicTable: wire.TopicTable{Topics: map[string]wire.RegisteredTopic{topic.Name: topic}}})
}

// DropTopic takes the named broker out of a route, if this node is its master.
func (l *Local) DropTopic(name, topic string) {
	l.change(name, wire.Registration{Deleted: []string{topic}})
}

func (l *Local) change(name string, r wire.Registration) {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	b := l.table.brokers[name]
	if b == nil {
		return
	}
	for id, n := range b.nodes {
		if n.source == &l.source {
			r.ID = id
			_ = l.table.applyTopics(b, registration{Registration: r, source: &l.source}) // this process's own topics always fit
		}
	}
}
