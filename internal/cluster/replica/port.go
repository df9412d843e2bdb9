package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/slots"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxConnections bounds the connections to one node's replica port. A slave has two.
const maxConnections = 64

// A port serves a node's Listener. It responds to queries in any role, and passes followers to the leader.
type port struct{ node *localNode }

// serve returns once the Listener is closed, and every connection has ended.
func (p port) serve(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	table := slots.Table{Limit: maxConnections}
	for {
		socket, err := p.node.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(retryInterval)
			continue
		}
		slot := table.Take(socket)
		if slot == nil {
			p.node.Logger.Warn("refusing a connection to the replica port, which is full", "client", socket.RemoteAddr(), "limit", maxConnections)
			_ = socket.Close() // nothing was written
			continue
		}
		connections.Go(func() {
			defer slot.Release()
			if c, h, err := p.node.Authenticator.accept(socket); err == nil && h.Client.IsValid() {
				slot.Release() // it counts among the clients' connections
				p.relay(socket, c, h.Client)
			} else if err == nil {
				slot.Set(slots.Pinned) // only a connection without a hello makes way for a new one
				p.dispatch(ctx, c, h)
			}
			_ = socket.Close() // the other node notices what it has missed
		})
	}
}

func (p port) dispatch(ctx context.Context, c *conn, h hello) {
	var err error
	c.ownAddress = p.node.Address
	c.version, err = negotiate(h.Version, h.Newest)
	switch handler := p.node.handler.Load(); {
	case err != nil:
		c.reject(err)
	case h.Query != nil:
		p.handleQuery(ctx, c, *h.Query)
	case handler == nil:
		c.respond(notLeading)
	default:
		(*handler)(c, h)
	}
}

func (p port) handleQuery(ctx context.Context, c *conn, q query) {
	defer c.closeWith(ctx)()
	n := p.node
	if q.RepairLink != "" {
		n.repair.slaves.serve(ctx, c, q.RepairLink, n.repair.retry)
		return
	}
	err := n.slot.use(func(ctx context.Context, s *store.Store) error {
		defer context.AfterFunc(ctx, c.close)()
		switch {
		case q.Forget != "":
			if err := p.retire(q.Forget); err != nil {
				return err
			}
			return c.welcome(welcome{Result: answering})
		case q.Info:
			return c.welcome(welcome{Result: answering, Info: n.info(s)})
		case q.Want != nil:
			return n.repair.sendRange(ctx, c, s, *q.Want)
		case q.From == nil:
			return errors.New("it does not know the query")
		}
		if err := c.welcome(welcome{Result: answering, Info: n.info(s)}); err != nil {
			return err
		}
		return sendTail(ctx, s, c, *q.From)
	})
	if err != nil {
		c.reject(err)
	}
}

// retire removes a member that is not running from the set.
func (p port) retire(address string) error {
	n := p.node
	var followers map[Node]*conn
	if l := n.leader.Load(); l != nil {
		followers = l.followers.conns()
	}
	isRunning := address == n.Address
	for follower := range followers {
		isRunning = isRunning || follower.Address == address
	}
	if isRunning {
		return fmt.Errorf("%q is running: stop it first", address)
	}
	if !n.members.retire(address) {
		return fmt.Errorf("%q is no member of this set", address)
	}
	n.Logger.Warn("a node is retired, and no longer waited for", "node", address)
	n.repair.retry()
	// The next leader must know it too, however soon it takes over.
	for _, c := range followers {
		if c.version >= repairVersion {
			_ = sendJSON(c, kindMembers, n.members.read().memberList) // a new link begins with the list
		}
	}
	return n.members.save()
}
