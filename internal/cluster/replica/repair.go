package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A store repairs a damaged range with the bytes of another replica. Elected nodes ask one another
// directly, and a slave asks its master. A slave may have no port, so it keeps a second
// connection to its master open, the repair link, on which the master asks it.

var (
	errNotConnected = errors.New("it is not connected")
	errUnknownSet   = errors.New("the set is not known yet")
)

// repairSources connects a store's repair to the other members.
type repairSources struct {
	node *localNode
	// knowsSet is set once the members can be taken to be all who may have a replica.
	knowsSet atomic.Bool
	// master is the address that a slave calls.
	master atomic.Pointer[string]
	slaves repairLinks
}

// peers returns the replicas from which the store is repaired.
func (r *repairSources) peers() (peers []store.Peer) {
	n := r.node
	// A node that has just started is about to learn its set. A master hears from its slaves one by one.
	for began := time.Now(); !n.isMaster && !r.knowsSet.Load() && time.Since(began) < heartbeatInterval; {
		time.Sleep(heartbeatInterval / 20)
	}
	addresses, fetch := n.members.others(), r.fetchRange
	if master := r.master.Load(); master != nil {
		addresses = []string{*master}
		if slices.Contains(n.members.read().Retired, *master) {
			addresses = nil
		}
	} else if n.isMaster {
		fetch = r.slaves.fetchRange
	}
	for _, address := range addresses {
		peers = append(peers, store.Peer{Name: address, Ask: func(ctx context.Context, w store.RepairRequest) ([]byte, error) { return fetch(ctx, address, w) }})
	}
	// A peer that is always away keeps the store from giving a range up.
	if !r.knowsSet.Load() {
		peers = append(peers, store.Peer{Name: "of this node", Ask: func(context.Context, store.RepairRequest) ([]byte, error) { return nil, errUnknownSet }})
	}
	return peers
}

// retry has the store ask for its damaged ranges again, since the members have changed.
func (r *repairSources) retry() {
	_ = r.node.slot.use(func(_ context.Context, s *store.Store) error { // a store that is being opened asks anyway
		s.Repair().Retry()
		return nil
	})
}

func (r *repairSources) fetchRange(ctx context.Context, address string, w store.RepairRequest) ([]byte, error) {
	c, _, err := r.node.query(ctx, address, query{Want: &w})
	if err != nil {
		return nil, err
	}
	defer c.closeWith(ctx)()
	return c.receiveBytes()
}

// sendRange is the other side of fetchRange.
func (r *repairSources) sendRange(ctx context.Context, c *conn, s *store.Store, w store.RepairRequest) error {
	// Slaves do not know one another, so their master passes on what one of them has.
	if r.node.isMaster {
		if err := s.Repair().RepairForPeer(ctx, w); err != nil {
			return err
		}
	}
	b, err := s.Repair().ReadForPeer(w)
	if err != nil {
		return err
	}
	if err := c.welcome(welcome{Result: answering}); err != nil {
		return err
	}
	return c.send(kindBytes, nil, b)
}

// serveMaster keeps a slave's repair link open until ctx ends.
func (r *repairSources) serveMaster(ctx context.Context) {
	for delay := retryInterval; wait.Sleep(ctx, delay) == nil; {
		delay = retryInterval
		master := r.master.Load()
		if master == nil {
			continue
		}
		c, _, err := r.node.query(ctx, *master, query{RepairLink: r.node.Address})
		if errors.Is(err, errTooOld) {
			delay = time.Second
		} else if err == nil {
			_ = r.serveRepairLink(ctx, c) // the follower logs what is wrong with the master
		}
	}
}

func (r *repairSources) serveRepairLink(ctx context.Context, c *conn) error {
	defer c.closeWith(ctx)()
	for {
		w, err := receiveJSON[store.RepairRequest](c, kindWant)
		var b []byte
		if err == nil && w.From < w.To {
			err = r.node.slot.use(func(_ context.Context, s *store.Store) (err error) {
				b, err = s.Repair().ReadForPeer(w)
				return err
			})
		}
		if err != nil {
			return err
		}
		if err := c.send(kindBytes, nil, b); err != nil {
			return err
		}
	}
}

// repairLinks are the master's ends of its slaves' repair links.
type repairLinks struct {
	mu        sync.Mutex
	byAddress map[string]chan rangeRequest
}

type rangeRequest struct {
	want store.RepairRequest
	// result gets the bytes, or is closed without them.
	result chan []byte
}

// serve passes requests to one slave until the connection fails or ctx ends.
func (l *repairLinks) serve(ctx context.Context, c *conn, address string, onConnect func()) {
	requests := make(chan rangeRequest)
	l.mu.Lock()
	if l.byAddress == nil {
		l.byAddress = map[string]chan rangeRequest{}
	}
	l.byAddress[address] = requests
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.byAddress[address] == requests {
			delete(l.byAddress, address)
		}
	}()
	onConnect()
	heartbeat := time.NewTicker(linkTimeout / 3)
	defer heartbeat.Stop()
	for err := c.welcome(welcome{Result: answering}); err == nil; {
		// An empty request is the heartbeat.
		next := rangeRequest{result: make(chan []byte, 1)}
		select {
		case <-ctx.Done():
			return
		case <-heartbeat.C:
		case next = <-requests:
		}
		var b []byte
		if err = sendJSON(c, kindWant, next.want); err == nil {
			b, err = c.receiveBytes()
		}
		if err == nil {
			next.result <- b
		}
		close(next.result)
	}
}

func (l *repairLinks) fetchRange(ctx context.Context, address string, w store.RepairRequest) ([]byte, error) {
	l.mu.Lock()
	requests := l.byAddress[address]
	l.mu.Unlock()
	if requests == nil {
		return nil, errNotConnected
	}
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	request := rangeRequest{w, make(chan []byte, 1)}
	select {
	case requests <- request:
		if b, ok := <-request.result; ok {
			return b, nil
		}
	case <-ctx.Done():
	}
	return nil, errNotConnected
}
