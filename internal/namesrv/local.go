package namesrv

import (
	"net/netip"

	"github.com/uringmq/uringmq/internal/remoting"
)

// A Local is how the broker in the name server's own process registers. Each
// call is in the routes when it returns, and the broker never expires.
type Local struct {
	table  *table
	member member
}

// Local returns a handle for one broker.
func (s *Server) Local() *Local { return &Local{table: &s.table, member: member{inProcess: true}} }

// Register keeps r.Topics, which are all the broker's. It returns a slave's master, if there is one.
func (l *Local) Register(r remoting.Registration, store string) (remoting.Node, error) {
	return l.table.register(entry{Registration: r, member: &l.member, store: store, allTopics: true})
}

// Unregister takes the node out of the routes.
func (l *Local) Unregister() {
	l.table.remove("it has unregistered", func(_ *broker, n *node) bool { return n.member == &l.member })
}

// Nodes lists those of the named broker.
func (l *Local) Nodes(name string) remoting.BrokerData {
	return l.table.nodesOf("", name, netip.IPv4Unspecified())
}

// Evict takes another node out of the routes.
func (l *Local) Evict(name, address string) { l.table.unregister(name, address) }

// PutTopic makes or changes the named broker's share of a route, if this node is its master.
func (l *Local) PutTopic(name string, topic remoting.RegisteredTopic) {
	l.asMaster(name, func(b *broker) { b.topics[topic.Name] = topic })
}

// DropTopic takes the named broker out of a route, if this node is its master.
func (l *Local) DropTopic(name, topic string) {
	l.asMaster(name, func(b *broker) { delete(b.topics, topic) })
}

func (l *Local) asMaster(name string, change func(*broker)) {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if b := l.table.brokers[name]; b != nil {
		if master := b.nodes[remoting.MasterID]; master != nil && master.member == &l.member {
			change(b)
		}
	}
}
