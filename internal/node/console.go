package node

import (
	"context"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/http/console"
)

// startConsole has the console sample the node until stop, and hear of the commits of every store that is opened from now on.
func (n *node) startConsole() (c *console.Console, stop func()) {
	hostname, _ := os.Hostname() // without one, there is a name less
	c = console.New(console.Config{
		Cluster: n.Cluster, BrokerName: n.BrokerName, Dir: n.Dir, Memory: n.Memory, State: n.consoleState, Replication: n.replication,
		ACL: n.guard.acl, Hosts: append([]string{hostname, (&url.URL{Host: n.Advertise}).Hostname()}, n.ConsoleHosts...),
		Rejected: n.meters.Refusals.Count, Logger: n.Logger,
	})
	forMetrics := n.Store.Synced
	n.Store.Synced = func(took time.Duration) {
		forMetrics(took)
		c.Synced(took)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() { c.Run(ctx) })
	return c, func() {
		cancel()
		sampling.Wait()
	}
}

func (n *node) consoleState() console.State {
	state := console.State{Store: n.store.Load()}
	if s := n.serving.Load(); s != nil {
		state.Broker = s.broker
	}
	switch {
	case n.stopping.Load():
		state.Phase = console.Stopping
	case !n.started.Load():
		state.Phase = console.Starting
	case state.Broker != nil:
		state.Phase = console.Serving
	case n.isReplicated():
		state.Phase = console.Following
	default:
		state.Phase = console.Reopening
	}
	return state
}

func (n *node) replication() console.Replication {
	r, leader := console.Replication{Role: string(n.Role), Master: n.Master}, n.leader.Load()
	switch {
	case len(n.Etcd) > 0 && leader != nil:
		r.Role = "leader"
	case len(n.Etcd) > 0:
		_, elected, _ := n.set.current() // It is empty on a node without a gRPC port.
		r.Role, r.Term, r.Master = "follower", elected.Term, elected.Leader.Address
	case n.Role == Slave && n.started.Load(): // Until then it may have no routes.
		r.Master = n.knownMaster()
	}
	if leader != nil {
		status := leader.Status()
		r.Term = status.Term
		for _, s := range status.Nodes {
			r.Replicas = append(r.Replicas, console.Replica{Address: s.Address, Leader: s.Leader, InSync: s.InSync, Connected: s.Connected, LagBytes: s.LagBytes})
		}
	}
	return r
}
