package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
)

// CheckNamesrv reports what would stop RunNamesrv, as far as that shows without opening its port.
func CheckNamesrv(address string, security Security, limits Limits, logger *slog.Logger) error {
	_, err := loadNamesrvGuard(&address, security, logger)
	return cmp.Or(err, limits.complete(security, logger))
}

func loadNamesrvGuard(address *string, security Security, logger *slog.Logger) (*guard, error) {
	exposed, err := resolvePorts(port{"--listen", address})
	if err != nil {
		return nil, fmt.Errorf("the name server %w", err)
	}
	return loadGuard(security, exposed, logger)
}

// RunNamesrv runs a name server with no broker of its own until ctx ends.
func RunNamesrv(ctx context.Context, address string, security Security, limits Limits, logger *slog.Logger, ready func(netip.AddrPort)) error {
	if err := limits.complete(security, logger); err != nil {
		return err
	}
	limits.limitHeap(0)
	g, err := loadNamesrvGuard(&address, security, logger)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, "name server", address)
	if err != nil {
		return err
	}
	g.warnOfExposure()
	defer onHangup(ctx, func(context.Context) { _ = g.reload() })() // It logs its error.
	names := namesrv.New(logger)
	limitNames(names, limits.Memory*3/8, " (--memory)")
	g.limitListings(names)
	logger.Info("ready", "namesrv", addressOf(listener))
	if ready != nil {
		ready(addressOf(listener))
	}
	server.Serve(ctx, listener, g.namesrvOptions(server.Options{Logger: logger, Limits: limits.Limits, Budget: limits.newBudget()}), names.Open)
	return listener.Close()
}

// limitNames divides a name server's memory, so that values cannot crowd out routes. Errors name origin as the source of the limit.
func limitNames(names *namesrv.Server, memory int64, origin string) {
	names.LimitMemory(quota.New("routes"+origin, memory-memory/4), quota.New("values"+origin, memory/4))
}
