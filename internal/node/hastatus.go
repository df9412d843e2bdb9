package node

import (
	"cmp"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/cluster/replica"
)

func followersOf(l *replica.Leader) (followers []broker.Follower) {
	for _, n := range l.Status().Nodes {
		if !n.Leader && n.LagBytes != nil {
			followers = append(followers, broker.Follower{Address: n.Address, InSync: n.InSync, Lag: *n.LagBytes})
		}
	}
	return followers
}

// knownMaster is empty while neither the flags nor the name servers name one.
func (n *node) knownMaster() string {
	_, address := n.routes.Master()
	return cmp.Or(n.Master, address)
}
