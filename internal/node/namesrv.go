package node

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
)

// CheckNamesrv reports what would stop RunNamesrv, as far as that shows without opening its port.
func CheckNamesrv(address string, security Security, logger *slog.Logger) error {
	_, err := loadNamesrvGuard(&address, security, logger)
	return err
}

func loadNamesrvGuard(address *string, security Security, logger *slog.Logger) (*guard, error) {
	exposed, err := resolvePorts(port{"--listen", address})
	if err != nil {
		return nil, fmt.Errorf("the name server %w", err)
	}
	return loadGuard(security, exposed, logger)
}

// namesrvBudget gives connections the shares that they have in a broker.
func namesrvBudget() *server.Budget {
	memory, limits := max(hostMemory(), minMemory), server.DefaultLimits
	limits.MaxConnections = min(limits.MaxConnections, int(memory/memoryPerConnection))
	return server.NewBudget(limits, min(memory/4, maxLentMemory))
}

// RunNamesrv runs a name server with no broker of its own until ctx ends.
func RunNamesrv(ctx context.Context, address string, security Security, logger *slog.Logger, ready func(netip.AddrPort)) error {
	g, err := loadNamesrvGuard(&address, security, logger)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, "name server", address)
	if err != nil {
		return err
	}
	g.warnOfExposure()
	defer g.onHangup(ctx)()
	names := namesrv.New(logger)
	limitNames(names, max(hostMemory(), minMemory)/2, " (a share of the cgroup's or the machine's memory)")
	g.limitListings(names)
	logger.Info("ready", "namesrv", addressOf(listener))
	if ready != nil {
		ready(addressOf(listener))
	}
	server.Serve(ctx, listener, g.namesrvDoor(server.Options{Logger: logger, Budget: namesrvBudget()}), names.Open)
	return listener.Close()
}

// limitNames divides a name server's memory, so that values cannot crowd out routes. Errors name origin as the source of the limit.
func limitNames(names *namesrv.Server, memory int64, origin string) {
	names.LimitMemory(quota.New("routes"+origin, memory-memory/4), quota.New("values"+origin, memory/4))
}
