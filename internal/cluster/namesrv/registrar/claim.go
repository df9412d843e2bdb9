package registrar

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// Apache's name server gives an id to whichever node registered last, and every name server
// starts empty. So a node that is not listed first asks those that are listed under its name:
//
//   - Replicas share a name, and an id passes to the higher term among them.
//   - Otherwise the name stays with the node that has had it longer, and the other stops.
//     Each measures that on its own monotonic clock, so both come to the same result.
//   - A node that does not respond keeps its id until the name server drops it.

// maxBlocked is longer than any name server lists a node that has died.
const maxBlocked = 130 * time.Second

// errBlocked means that another node has this one's id for now.
var errBlocked = errors.New("the broker's name is in use")

// A claim is a node's right to its broker name.
type claim struct {
	broker string
	// lost is closed when err is set.
	lost chan struct{}

	mu sync.Mutex
	// since is when the node first claimed its name, and confirmed when a name server last accepted it.
	since, confirmed time.Time
	// err is why the node has given up its name.
	err error
}

// A verdict is what to do about another node.
type verdict int

const (
	ignore verdict = iota // register beside it, or in its stead
	evict                 // remove it from the name server
	block                 // try again later
	quit                  // give up the name
)

// An encounter is what this node has found out about another that is listed under its name.
type encounter struct {
	role                        Role
	peer                        Peer
	sameID, responded, winsTies bool
	took                        time.Duration
}

func (c *claim) judge(m encounter) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	role, peer := m.role, m.peer
	replica := peer.Store != "" && peer.Store == role.Store
	switch {
	case !m.responded:
		return c.judgeUnknown(m)
	case peer.Name == "":
		if m.sameID && role.Term <= 1 && c.confirmed.IsZero() {
			return quit
		}
		return c.judgeUnknown(m)
	case peer.Name != c.broker: // the address has passed to another broker
		return evict
	case peer.Apache:
		if !m.sameID && role.ID == wire.MasterID && role.MayBeImported {
			return ignore
		}
	case peer.Store == "" && (!m.sameID || role.Term > 0):
		return c.judgeUnknown(m)
	case replica && (!m.sameID || peer.Term > 0 && peer.Term < role.Term):
		return ignore
	case replica && role.Term > 0 && peer.Term > 0: // this node is about to learn that it is deposed
		return block
	case replica && c.away() > max(nodeTimeout, peer.Held): // the other was promoted, or moved, while this one hung
		return quit
	}
	return c.judgeByAge(m)
}

// judgeUnknown is for a node that may be dead, a replica, or another broker.
func (c *claim) judgeUnknown(m encounter) verdict {
	switch {
	case !m.sameID:
		return ignore
	case m.role.Term > 1: // most likely the leader before this one; the name server goes by the term
		return ignore
	case m.role.Term == 0 && c.held() > nodeTimeout && c.away() < nodeTimeout: // it came while the name server restarted
		return evict
	}
	return block
}

func (c *claim) judgeByAge(m encounter) verdict {
	// The other read its clock at some time during the call.
	switch held := c.held(); {
	case c.since.IsZero() || m.peer.Held > held:
		return quit
	case m.peer.Held < held-m.took:
		return evict
	}
	// The other may not be asking, so this one alone must make the next result clear.
	if m.winsTies {
		c.since = c.since.Add(-askTimeout)
	} else {
		c.since = time.Now()
	}
	return block
}

// held is how long the node has had its name.
func (c *claim) held() time.Duration {
	if c.since.IsZero() {
		return 0
	}
	return time.Since(c.since)
}

// away is how long no name server has taken a registration, or 0 if none ever has.
func (c *claim) away() time.Duration {
	if c.confirmed.IsZero() {
		return 0
	}
	return time.Since(c.confirmed)
}

// age is held, with the lock.
func (c *claim) age() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held()
}

// begin starts the claim, unless it has begun already.
func (c *claim) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since = cmp.Or(c.since, time.Now())
}

// restartIfUnconfirmed makes a node that has lost the race to register the younger of the two.
func (c *claim) restartIfUnconfirmed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.confirmed.IsZero() {
		c.since = time.Now()
	}
}

func (c *claim) confirm(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed = at
}

func (c *claim) isConfirmed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.confirmed.IsZero()
}

func (c *claim) giveUp(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = fmt.Errorf("cannot be %s: %w: give this broker another --broker-name, or stop the other one", c.broker, cause)
		close(c.lost)
	}
}

func (c *claim) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}
