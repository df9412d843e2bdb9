package node

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/uringmq/uringmq/internal/namesrv"
	"github.com/uringmq/uringmq/internal/server"
)

// RunNamesrv runs a name server with no broker of its own until ctx ends.
func RunNamesrv(ctx context.Context, address string, security Security, logger *slog.Logger, ready func(netip.AddrPort)) error {
	g, err := loadGuard(security, nil, logger)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, "name server", address)
	if err != nil {
		return err
	}
	warn := func() { g.warnOfOpenPorts(nil, listener, nil) }
	warn()
	defer g.onHangup(ctx, warn)()
	if logger.Info("ready", "namesrv", addressOf(listener)); ready != nil {
		ready(addressOf(listener))
	}
	server.Serve(ctx, listener, g.namesrvDoor(server.Options{Logger: logger}), namesrv.New(logger).Open)
	return listener.Close()
}
