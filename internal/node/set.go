package node

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A replicaSet is an elected set as the gRPC port needs to know it. It learns the leader by standing between the election and etcd.
type replicaSet struct {
	// readFails says that the last read of etcd has failed.
	readFails, isCutOff atomic.Bool

	mu sync.Mutex
	// member is nil until the node has joined the set.
	member *replica.Member
	state  replica.State
	// term ends when another begins.
	term    context.Context
	endTerm context.CancelFunc
}

// join returns the store that the election must use.
func (s *replicaSet) join(m *replica.Member, metadata replica.MetadataStore) replica.MetadataStore {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.member = m
	s.term, s.endTerm = context.WithCancel(context.Background())
	return observedMetadata{metadata, s}
}

type observedMetadata struct {
	replica.MetadataStore
	set *replicaSet
}

func (o observedMetadata) Load(ctx context.Context) (replica.State, error) {
	state, err := o.MetadataStore.Load(ctx)
	o.set.readFails.Store(err != nil)
	if err == nil {
		o.set.observe(state)
	}
	return state, err
}

func (s *replicaSet) observe(state replica.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.Term < s.state.Term { // The read was slow, or etcd has been restored and will be given a higher term.
		return
	}
	if state.Term > s.state.Term {
		s.endTerm()
		s.term, s.endTerm = context.WithCancel(context.Background())
	}
	s.state = state
}

func (s *replicaSet) current() (*replica.Member, replica.State, context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.member, s.state, s.term
}

var errNoOtherLeader = errors.New("no other node is known to lead")

// DialLeader implements grpcserver.Replicas.
func (s *replicaSet) DialLeader(ctx context.Context, client netip.AddrPort) (net.Conn, context.Context, error) {
	member, state, term := s.current()
	if state.Term == 0 || state.Leader.Address == member.Address {
		return nil, nil, errNoOtherLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	conn, err := member.DialForClient(ctx, state.Leader.Address, client)
	return conn, term, err
}

// IsCutOff implements grpcserver.Replicas.
func (s *replicaSet) IsCutOff() bool { return s.isCutOff.Load() }

// watchForPartition keeps IsCutOff up to date until ctx ends. A node is cut off if it reaches neither etcd nor the other side of its
// replication, while there are nodes that could lead without it. The loss of etcd alone stops no client, and must close no connection.
func (n *node) watchForPartition(ctx context.Context) {
	for wait.Sleep(ctx, checkInterval) == nil {
		isCutOff := n.set.readFails.Load() && n.hasLostReplicas(ctx)
		if wasCutOff := n.set.isCutOff.Swap(isCutOff); isCutOff && !wasCutOff {
			n.Logger.Warn("cut off from etcd and the other nodes; sending gRPC clients on to them")
		}
	}
}

func (n *node) hasLostReplicas(ctx context.Context) bool {
	member, state, _ := n.set.current()
	if l := n.leader.Load(); l != nil {
		return len(state.InSync) > 1 && !slices.ContainsFunc(l.Status().Nodes, func(other replica.NodeStatus) bool { return !other.Leader && other.Connected })
	}
	if state.Term == 0 || state.Leader.Address == member.Address {
		return false
	}
	_, err := replica.AskStatus(ctx, n.guard.own, state.Leader.Address)
	if err == nil {
		_ = wait.Sleep(ctx, reopenPause/2) // This spares the leader. The caller notices the end of ctx.
	}
	return err != nil && ctx.Err() == nil
}
