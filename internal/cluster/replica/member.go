// Package replica keeps copies of a store on several nodes: under fixed roles,
// or under a leader that they elect through a Ledger.
//
// A follower's log is a prefix of its leader's, batch for batch. It finds where
// they diverged by their tenures, cuts its own there, and then acknowledges what
// is durable on it. A leader that waits commits only what every in-sync follower
// has acknowledged, and readers see only what is committed.
//
// With elections, safety rests on three rules and on no clock:
//
//   - Only a member of the ledger's in-sync set is elected, by compare-and-swap.
//   - A leader waits for a follower before the ledger lists it, and until the ledger no longer does.
//   - A follower acknowledges only the leader of the newest term that it has read.
//
// So whoever is elected has all that was ever committed, and the old leader can
// commit nothing more without it. Timeouts decide only when somebody tries.
//
// Those rules trust the ledger and each directory never to go back in time. Where a node
// cannot rule that out, it first asks the others, and takes the best log among them.
//
// A store changes its part only by being opened again, so that the recovery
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
)

const (
	heartbeat = 200 * time.Millisecond
	// silence is how long a link may be quiet, and an in-sync follower behind. It is
	// below a client's timeout, so a send outlasts the loss of a follower.
	silence = 1500 * time.Millisecond
	// greetingTimeout bounds a dial, a greeting, and a call to the ledger.
	greetingTimeout = time.Second
	retryPause      = 100 * time.Millisecond
)

// A Node names one copy of the store. A directory that was emptied is another.
type Node struct {
	Address     string `json:"address"`
	Incarnation uint64 `json:"incarnation,string"`
}

// A Service is what a node does for clients. Each method runs until ctx ends.
type Service interface {
	// Lead is given a store in which all is committed.
	Lead(ctx context.Context, s *store.Store, l *Leader) error
	Follow(ctx context.Context, s *store.Store, side *offsets.Side) error
}

// A Member is this node. One of its Run methods is called, once, and closes the Listener.
type Member struct {
	// Address is where the others reach the Listener, and Namesrv the node's own name server, if it has one.
	Address, Namesrv string
	// Set names the replica set.
	Set      string
	Listener net.Listener
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	// Door admits those who call. Dial goes through it too, on a real network.
	Door    Door
	Open    func(store.Replication) (*store.Store, error)
	Service Service
	Logger  *slog.Logger

	// greeter takes each connection after its hello. Without one, the node does not lead.
	greeter atomic.Pointer[func(*conn, hello)]
	store   storeSlot
	// leader is nil while the node does not lead.
	leader atomic.Pointer[Leader]
	roster roster
	// view is nil with fixed roles.
	view *view
	// knowsSet is set once the roster can be taken to list all who may have a copy.
	knowsSet atomic.Bool
	// confirmed is when the node last heard its leader, or led. It is zero until it has caught up once.
	confirmed time.Time

	isMaster bool
	lenders  lenders
	// master is where a slave calls.
	master atomic.Pointer[string]
}

// run repeats a node's turns until ctx ends or one fails. Lack of space can pass.
func (m *Member) run(ctx context.Context, turn func() error) error {
	var background sync.WaitGroup
	defer background.Wait()
	// A node that is stopping still answers.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	background.Go(func() { m.accept(running) })
	background.Go(func() { m.keepRoster(running) })
	defer func() { _ = m.Listener.Close() }() // which ends accept
	for {
		err := turn()
		if disk.IsFull(err) && ctx.Err() == nil {
			m.Logger.Error("opening the store again, in case there is space", "error", err)
			pause(ctx, 2*time.Second)
		} else if err != nil || ctx.Err() != nil {
			return err
		}
	}
}

func (m *Member) setGreeter(greeter func(*conn, hello)) { m.greeter.Store(&greeter) }

// sayStarting keeps followers from taking a leader that is opening its store for dead.
func sayStarting(c *conn, _ hello) {
	_ = c.welcome(welcome{Verdict: starting}) // it will ask again
}

// pause reports whether ctx is still live afterwards.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}
