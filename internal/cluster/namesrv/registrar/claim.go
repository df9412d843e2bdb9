package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// Apache's name server gives an id to whichever node registered last, and every name server
// starts empty. So a node that is not listed first asks those that are listed under its name:
//
//   - Replicas share a name, and an id passes to the higher term among them.
//   - Otherwise the name stays with the node that has had it longer, and the other stops.
//     Each measures that on its own monotonic clock, so both come to the same result.
//   - A node that does not answer keeps its id until the name server drops it.

// maxBlocked is longer than any name server lists a node that has died.
const maxBlocked = 130 * time.Second

// errBlocked means that another node has this one's place for now.
var errBlocked = errors.New("the broker's name is in use")

// A directory is a name server's list of the nodes that share a name.
type directory interface {
	nodes(ctx context.Context, broker string) (wire.BrokerData, error)
	evict(ctx context.Context, nodes wire.BrokerData, id int64) error
}

// A verdict is what to do about another node.
type verdict int

const (
	ignore verdict = iota
	evict
	block
	quit
)

// makeWay returns nil if the node may register. It is called without the lock.
func (l *link) makeWay(ctx context.Context, names directory, role Role) error {
	listed, err := names.nodes(ctx, l.config.Broker)
	if err != nil || l.isOwn(listed.Addresses[role.ID]) {
		return err
	}
	var unwanted []int64
	for _, id := range slices.Sorted(maps.Keys(listed.Addresses)) {
		address := listed.Addresses[id]
		if l.isOwn(address) || id != role.ID && role.Store == "" {
			continue
		}
		l.mu.Lock()
		l.contested = true
		l.mu.Unlock()
		switch l.confront(ctx, role, id, address) {
		case ignore:
		case evict:
			unwanted = append(unwanted, id)
		case block, quit:
			return fmt.Errorf("%w: id %d belongs to %q", errBlocked, id, address)
		}
	}
	for _, id := range unwanted {
		l.config.Logger.Warn("removing a node that is listed under this broker's name", "namesrv", l.name, "id", id, "address", listed.Addresses[id])
		if err := names.evict(ctx, listed, id); err != nil {
			return err
		}
	}
	return nil
}

// isOwn allows for a name server that has replaced the host of a node that listens everywhere.
func (r *Registrar) isOwn(address string) bool {
	own, _ := netip.ParseAddrPort(r.config.Address) // a host's name is only compared
	listed, _ := netip.ParseAddrPort(address)
	return address == r.config.Address || own.Addr().IsUnspecified() && own.Port() == listed.Port()
}

// confront asks the node that has an id, and gives up the name if that one has the better claim.
func (l *link) confront(ctx context.Context, role Role, id int64, address string) verdict {
	asked := time.Now()
	peer, err := l.config.Ask(ctx, address)
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.judge(meeting{
		role: role, peer: peer, took: time.Since(asked),
		sameID: id == role.ID, answered: err == nil && peer.Process != l.process, winsTies: l.config.Address < address,
	})
	if v == quit {
		l.giveUp(fmt.Errorf("%w by the live broker at %q, says the name server %s", errBlocked, address, l.name))
	}
	return v
}

// A meeting is the outcome of asking another node.
type meeting struct {
	role                       Role
	peer                       Peer
	sameID, answered, winsTies bool
	took                       time.Duration
}

func (r *Registrar) judge(m meeting) verdict {
	role, peer := m.role, m.peer
	replica := peer.Store != "" && peer.Store == role.Store
	switch {
	case !m.answered:
		return r.judgeUnknown(m)
	case peer.Name == "":
		if m.sameID && role.Term <= 1 && r.confirmed.IsZero() {
			return quit
		}
		return r.judgeUnknown(m)
	case peer.Name != r.config.Broker: // the address has passed to another broker
		return evict
	case peer.Apache:
		if !m.sameID && role.ID == wire.MasterID && role.MayBeImported {
			return ignore
		}
	case peer.Store == "" && (!m.sameID || role.Term > 0):
		return r.judgeUnknown(m)
	case replica && (!m.sameID || peer.Term > 0 && peer.Term < role.Term):
		return ignore
	case replica && role.Term > 0 && peer.Term > 0: // this node is about to learn that it is deposed
		return block
	case replica && r.away() > max(silence, peer.Held): // the other was promoted, or moved, while this one hung
		return quit
	}
	return r.judgeByAge(m)
}

// judgeUnknown is for a node that may be dead, a replica or a stranger.
func (r *Registrar) judgeUnknown(m meeting) verdict {
	switch {
	case !m.sameID:
		return ignore
	case m.role.Term > 1: // most likely the leader before this one; the name server goes by the term
		return ignore
	case m.role.Term == 0 && r.held() > silence && r.away() < silence: // it came while the name server restarted
		return evict
	}
	return block
}

func (r *Registrar) judgeByAge(m meeting) verdict {
	// The other read its clock at some time during the call.
	switch held := r.held(); {
	case r.since.IsZero() || m.peer.Held > held:
		return quit
	case m.peer.Held < held-m.took:
		return evict
	}
	// The other may not be asking, so this one alone must make the next result clear.
	if m.winsTies {
		r.since = r.since.Add(-askTimeout)
	} else {
		r.since = time.Now()
	}
	return block
}

// held is how long the node has had its name.
func (r *Registrar) held() time.Duration {
	if r.since.IsZero() {
		return 0
	}
	return time.Since(r.since)
}

// away is how long no name server has taken a registration, or 0 if none ever has.
func (r *Registrar) away() time.Duration {
	if r.confirmed.IsZero() {
		return 0
	}
	return time.Since(r.confirmed)
}

// StandBy counts the name as this node's from now on, because its replica set has it.
// A stranger that slips in between two leaders then has to give way.
func (r *Registrar) StandBy() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.since = cmp.Or(r.since, time.Now())
}

func (r *Registrar) giveUp(cause error) {
	if r.err == nil {
		r.err = fmt.Errorf("cannot be %s: %w: give this broker another --broker-name, or stop the other one", r.config.Broker, cause)
		close(r.lost)
	}
}

// Lost is closed once the node has given up its name. It should then stop.
func (r *Registrar) Lost() <-chan struct{} { return r.lost }

// Err says why Lost is closed, if it is.
func (r *Registrar) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// AwaitName is Settle that also waits while another node is listed in this one's place.
// It returns false if the node has given up its name, or the registrar is closed.
func (r *Registrar) AwaitName() bool {
	r.Settle()
	for {
		r.mu.Lock()
		over, progress := r.closed || r.err != nil, r.progress
		contested := slices.ContainsFunc(r.links, func(l *link) bool { return l.contested })
		r.mu.Unlock()
		if over || !contested {
			return !over
		}
		select {
		case <-progress:
		case <-r.ctx.Done():
		}
	}
}
