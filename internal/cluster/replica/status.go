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
	// Error says why the leader could not be asked. The nodes are then those that etcd lists.
	Error string `json:"error,omitempty"`
}

// A NodeStatus is one node of a set, by its replica address.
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
	c, w, err := operator(id).call(ctx, address, hello{StatusOnly: true})
	if err != nil {
		return nil, err
	}
	c.close()
	if w.Status == nil {
		return nil, fmt.Errorf("the node at %s says: %s", address, cmp.Or(w.Reason, string(w.Result)))
	}
	return w.Status, nil
}

// Forget has the node at a replica address retire a member, which is then neither listed nor waited for.
func Forget(ctx context.Context, id *identity.Identity, address, member string) error {
	c, _, err := operator(id).query(ctx, address, query{Forget: member})
	if err != nil {
		return fmt.Errorf("the node at %s: %w", address, err)
	}
	c.close()
	return nil
}

// Status is the set at this moment. It lists the members that have left, until they are retired.
func (l *Leader) Status() *Status {
	var followers []NodeStatus
	l.followers.each(func(node Node, f *followerState) {
		n := NodeStatus{Address: node.Address, InSync: f.sync == inSync, Connected: f.conn != nil}
		if n.Connected {
			n.LagBytes = new(max(l.store.Replication().Streamable()-f.acked, 0))
		}
		followers = append(followers, n)
	})
	address, protocol := l.node.Address, newestVersion
	for _, member := range l.node.members.read().Members {
		protocol = min(protocol, max(member.Version, oldestVersion))
		if member.Address != address && !slices.ContainsFunc(followers, func(n NodeStatus) bool { return n.Address == member.Address }) {
			followers = append(followers, NodeStatus{Address: member.Address})
		}
	}
	slices.SortFunc(followers, func(a, b NodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	own := NodeStatus{Address: address, Leader: true, InSync: true, Connected: true, LagBytes: new(int64)}
	return &Status{Term: l.Term(), Leader: address, Protocol: protocol, Nodes: append([]NodeStatus{own}, followers...)}
}

// operator returns a Member that only calls others.
func operator(id *identity.Identity) *Member {
	return &Member{Dial: (&Authenticator{Identity: id}).Dial}
}
