package registrar

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A directory is a name server's list of the nodes that share a name.
type directory interface {
	nodes(ctx context.Context, broker string) (wire.BrokerData, error)
	evict(ctx context.Context, nodes wire.BrokerData, id int64) error
}

// builtin is the directory of the name server in this process.
type builtin struct{ local *namesrv.Local }

func (b builtin) nodes(_ context.Context, broker string) (wire.BrokerData, error) {
	return b.local.Nodes(broker), nil
}

func (b builtin) evict(_ context.Context, nodes wire.BrokerData, id int64) error {
	b.local.Evict(nodes.Name, nodes.Addresses[id])
	return nil
}

// resolveConflicts returns nil if the node may register. It is called without the lock.
func (l *link) resolveConflicts(ctx context.Context, names directory, role Role) error {
	listed, err := names.nodes(ctx, l.r.config.Broker)
	if err != nil || l.isOwn(listed.Addresses[role.ID]) {
		return err
	}
	var unwanted []int64
	for _, id := range slices.Sorted(maps.Keys(listed.Addresses)) {
		address := listed.Addresses[id]
		if l.isOwn(address) || id != role.ID && role.Store == "" {
			continue
		}
		l.r.mu.Lock()
		l.contested = true
		l.r.mu.Unlock()
		switch l.askAndJudge(ctx, role, id, address) {
		case ignore:
		case evict:
			unwanted = append(unwanted, id)
		case block, quit:
			return fmt.Errorf("%w: id %d belongs to %q", errBlocked, id, address)
		}
	}
	for _, id := range unwanted {
		l.r.config.Logger.Warn("removing a node that is listed under this broker's name", "namesrv", l.name, "id", id, "address", listed.Addresses[id])
		if err := names.evict(ctx, listed, id); err != nil {
			return err
		}
	}
	return nil
}

// isOwn allows for a name server that has replaced the host of a node that listens everywhere.
func (l *link) isOwn(address string) bool {
	own, _ := netip.ParseAddrPort(l.r.config.Address) // a host's name is only compared
	listed, _ := netip.ParseAddrPort(address)
	return address == l.r.config.Address || own.Addr().IsUnspecified() && own.Port() == listed.Port()
}

// askAndJudge asks the node that has an id, and gives up the name if that one has the better claim.
func (l *link) askAndJudge(ctx context.Context, role Role, id int64, address string) verdict {
	asked := time.Now()
	peer, err := l.r.config.Ask(ctx, address)
	v := l.r.claim.judge(encounter{
		role: role, peer: peer, took: time.Since(asked),
		sameID: id == role.ID, responded: err == nil && peer.Process != l.r.process, winsTies: l.r.config.Address < address,
	})
	if v == quit {
		l.r.claim.giveUp(fmt.Errorf("%w by the live broker at %q, says the name server %s", errBlocked, address, l.name))
	}
	return v
}
