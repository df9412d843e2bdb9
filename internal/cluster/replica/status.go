package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/frontend/identity"
)

// A Status is a replica set as its leader sees it. Its JSON form is that of `uringmq cluster`.
type Status struct {
	Term   int64        `json:"term"`
	Leader string       `json:"leader"`
	Nodes  []NodeStatus `json:"nodes"`
	// Protocol is the highest version of the replicas' protocol that every member is known to speak.
	Protocol int `json:"protocol,omitempty"`
	// Error says why the leader could not be asked. The nodes are then the ledger's.
	Error string `json:"error,omitempty"`
}

// A NodeStatus is one of them, by its replica address.
type NodeStatus struct {
	Address   string `json:"address"`
	Leader    bool   `json:"leader"`
	InSync    bool   `json:"in_sync"`
	Connected bool   `json:"connected"`
	// LagBytes is how much of the leader's log is not durable on it. It is unknown unless it is connected.
	LagBytes *int64 `json:"lag_bytes,omitempty"`
}

// AskStatus asks the leader or the master at a replica address.
func AskStatus(ctx context.Context, id *identity.Identity, address string) (*Status, error) {
	c, w, err := call(ctx, (&Door{Identity: id}).Dial, address, hello{StatusOnly: true})
	if err != nil {
		return nil, err
	}
	if c.close(); w.Status == nil {
		return nil, fmt.Errorf("the node at %s says: %s", address, cmp.Or(w.Reason, string(w.Verdict)))
	}
	return w.Status, nil
}

// Forget has the node at a replica address retire a member, which is then neither listed nor waited for.
func Forget(ctx context.Context, id *identity.Identity, address, member string) error {
	operator := Member{Dial: (&Door{Identity: id}).Dial}
	c, _, err := operator.ask(ctx, address, question{Forget: member})
	if err != nil {
		return fmt.Errorf("the node at %s: %w", address, err)
	}
	c.close()
	return nil
}

// Status is the set at this moment. It lists the members that have left, until they are retired.
func (l *Leader) Status() *Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	var followers []NodeStatus
	for node, p := range l.peers {
		n := NodeStatus{Address: node.Address, InSync: p.standing == listed, Connected: p.conn != nil}
		if n.Connected {
			n.LagBytes = new(max(l.store.Streamable()-p.acked, 0))
		}
		followers = append(followers, n)
	}
	protocol := newestVersion
	for _, member := range l.roster.read().Members {
		protocol = min(protocol, max(member.Version, oldestVersion))
		if member.Address != l.Address && !slices.ContainsFunc(followers, func(n NodeStatus) bool { return n.Address == member.Address }) {
			followers = append(followers, NodeStatus{Address: member.Address})
		}
	}
	slices.SortFunc(followers, func(a, b NodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	own := NodeStatus{Address: l.Address, Leader: true, InSync: true, Connected: true, LagBytes: new(int64)}
	return &Status{Term: l.term, Leader: l.Address, Protocol: protocol, Nodes: append([]NodeStatus{own}, followers...)}
}

// Namesrvs are the built-in name servers of the followers that are connected.
func (l *Leader) Namesrvs() (addresses []string) {
	l.eachPeer(func(p *peer) {
		if p.conn != nil && p.namesrv != "" {
			addresses = append(addresses, p.namesrv)
		}
	})
	return addresses
}

func (l *Leader) conns() (conns []*conn) {
	l.eachPeer(func(p *peer) {
		if p.conn != nil {
			conns = append(conns, p.conn)
		}
	})
	return conns
}

func (l *Leader) hasLag() (lag bool) {
	l.eachPeer(func(p *peer) { lag = lag || p.conn != nil && p.standing > outside && p.acked < l.store.Streamable() })
	return lag
}

func (l *Leader) eachPeer(visit func(*peer)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.peers {
		visit(p)
	}
}

func (l *Leader) isConnected(address string) bool {
	return slices.ContainsFunc(l.Status().Nodes, func(n NodeStatus) bool { return n.Address == address && n.Connected })
}

func (l *Leader) awaits(node Node) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.peers[node] != nil && l.peers[node].standing > outside
}
