// Package replica keeps replicas of a store on several nodes: under fixed roles,
// or under a leader that they elect through a MetadataStore.
//
// A follower's log is a prefix of its leader's, batch for batch. The two find where they
// diverged by their epochs, the follower truncates its log there, and then acknowledges what
// is durable on it. A synchronous leader commits only what every in-sync follower has
// acknowledged, and readers see only what is committed.
//
// With elections, safety rests on three rules and on no clock:
//
//   - Only a member of the recorded in-sync set is elected, by compare-and-swap.
//   - A leader waits for a follower from before it is recorded as in sync until after it no longer is.
//   - A follower acknowledges only the leader of the newest term that it has read.
//
// So whoever is elected has all that was ever committed, and the old leader can
// commit nothing more without it. Timeouts decide only when somebody tries.
//
// Those rules assume that neither the metadata store nor a directory goes back in time. A node that
// cannot rule that out first asks the others, and copies the best log: see candidate.go and master.go.
//
// A store changes its role only by being opened again, so that the recovery
// which every crash tests is also what follows a change of leader.
package replica

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	heartbeatInterval = 200 * time.Millisecond
	// linkTimeout is how long a link may be quiet, and an in-sync follower behind. It is
	// below a client's timeout, so a send outlasts the loss of a follower.
	linkTimeout = 1500 * time.Millisecond
	// requestTimeout bounds a dial with its hello, and a request to the metadata store.
	requestTimeout = time.Second
	retryInterval  = 100 * time.Millisecond
	// fullDiskInterval is how often a store that has run out of space is opened again.
	fullDiskInterval = 2 * time.Second
)

// A Node names one replica of the store. A directory that was emptied has a new Incarnation.
type Node struct {
	Address     string `json:"address"`
	Incarnation uint64 `json:"incarnation,string"`
}

// A Service is what a node does for clients. Each method runs until ctx ends.
type Service interface {
	// Lead is given a store whose whole log is committed.
	Lead(ctx context.Context, s *store.Store, l *Leader) error
	// Follow must not write to the log. A master that may not write yet calls it too.
	Follow(ctx context.Context, s *store.Store, side *offsets.Slave) error
}

// A Member configures this node. One of its Run methods is called, once, and closes the Listener.
type Member struct {
	// Address is where the others reach the Listener.
	Address string
	// Namesrv is the address of the node's own name server, if it has one.
	Namesrv string
	// GRPC is the address of its gRPC port and Clients that port, if it has one.
	GRPC    string
	Clients Clients
	// Set names the replica set.
	Set      string
	Listener net.Listener
	// Authenticator checks the connections that the Listener accepts. On a real network, Dial is its Dial.
	Authenticator Authenticator
	Dial          func(ctx context.Context, address string) (net.Conn, error)
	Open          func(store.Replication) (*store.Store, error)
	Service       Service
	Logger        *slog.Logger
	// SlaveWait is how long a starting master listens for its slaves before it serves. Zero means 2 s.
	SlaveWait time.Duration
}

// A helloHandler responds to a follower's hello, and serves the link that may follow.
type helloHandler func(*conn, hello)

// A localNode is the state of a running Member that outlasts its changes of role.
type localNode struct {
	*Member
	// isMaster is set on the master of a set with fixed roles.
	isMaster bool
	slot     storeSlot
	members  membership
	repair   repairSources
	// handler is nil while the node neither leads nor is about to.
	handler atomic.Pointer[helloHandler]
	// leader is nil while the node does not lead.
	leader atomic.Pointer[Leader]
}

func newLocalNode(m *Member) *localNode {
	n := &localNode{Member: m}
	n.members = membership{set: m.Set, address: m.Address, slot: &n.slot}
	n.repair.node = n
	return n
}

// run serves the replica port, and repeats turn until ctx ends or turn fails. A full disk is retried.
func (n *localNode) run(ctx context.Context, turn func() error) error {
	var background sync.WaitGroup
	defer background.Wait()
	// A node that is stopping still responds to the others.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	background.Go(func() { port{n}.serve(running) })
	background.Go(func() { n.members.saveRegularly(running, n.Logger) })
	defer func() { _ = n.Listener.Close() }() // this ends serve
	for {
		err := turn()
		if disk.IsFull(err) && ctx.Err() == nil {
			n.Logger.Error("opening the store again, in case there is space", "error", err)
			_ = wait.Sleep(ctx, fullDiskInterval) // the next turn notices the end of ctx
		} else if err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func (n *localNode) setHandler(handler helloHandler) { n.handler.Store(&handler) }

// respondStarting keeps followers from taking a leader that is opening its store for dead.
func respondStarting(c *conn, _ hello) { c.respond(starting) }
