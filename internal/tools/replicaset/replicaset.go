// Package replicaset inspects a set of replicas from outside, for `uringmq cluster`.
package replicaset

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/cluster/replica/etcd"
	"github.com/uringmq/uringmq/internal/frontend/identity"
)

const etcdTimeout = 3 * time.Second

// A Set is found by Master if that is given, and otherwise through etcd.
type Set struct {
	// Master is the replica address of a running node.
	Master              string
	Etcd                []string
	EtcdIdentity        identity.Source
	Cluster, BrokerName string
}

// Status asks the leader. If an elected leader does not respond, the result is what etcd has recorded.
func (s Set) Status(ctx context.Context, id *identity.Identity) (*replica.Status, error) {
	if s.Master != "" {
		return replica.AskStatus(ctx, id, s.Master)
	}
	atEtcd, err := identity.LoadForEtcd(s.EtcdIdentity)
	if err = cmp.Or(err, etcd.CheckScheme(s.Etcd, s.EtcdIdentity != identity.Source{})); err != nil {
		return nil, err
	}
	metadata, err := etcd.Open(s.Etcd, atEtcd, s.Cluster, s.BrokerName)
	if err != nil {
		return nil, err
	}
	defer metadata.Close()
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	state, err := metadata.Load(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read etcd at %s: %w", strings.Join(s.Etcd, ","), err)
	} else if state.Term == 0 {
		return nil, fmt.Errorf("broker %q of cluster %q has never had a leader, or etcd has lost its state", s.BrokerName, s.Cluster)
	}
	status, err := replica.AskStatus(ctx, id, state.Leader.Address)
	if err != nil {
		status = &replica.Status{Term: state.Term, Leader: state.Leader.Address, Error: err.Error()}
		for _, n := range state.InSync {
			status.Nodes = append(status.Nodes, replica.NodeStatus{Address: n.Address, Leader: n == state.Leader, InSync: true})
		}
	}
	return status, nil
}

// Forget retires the stopped node at the replica address member. It tells Master, or else the elected leader.
func (s Set) Forget(ctx context.Context, id *identity.Identity, member string) error {
	address := s.Master
	if address == "" {
		status, err := s.Status(ctx, id)
		if err != nil {
			return err
		}
		address = status.Leader
	}
	return replica.Forget(ctx, id, address, member)
}
