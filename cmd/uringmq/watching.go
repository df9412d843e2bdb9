package main

import (
	"context"
	"log/slog"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/node"
)

func addWatchFlags(flags *pflag.FlagSet, config *node.Config) {
	flags.StringVar(&config.HTTPListen, "http-listen", node.DefaultHTTPListen, "the address of /metrics, /readyz and /healthz; /metrics needs a user or a certificate if the broker does")
	flags.BoolVar(&config.Profiles, "pprof", false, "also serve Go's profiles there, under /debug/pprof/; with --acl, to admins only")
	flags.DurationVar(&config.StopDelay, "stop-delay", 0, "on SIGTERM, fail /readyz and serve on for this long before stopping")
	addLogFlags(flags)
}

// notifySystemd reports the start, and later the end of ctx, to a unit of Type=notify.
func notifySystemd(ctx context.Context, logger *slog.Logger) {
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			logger.Warn("cannot notify systemd", "state", state, "error", err)
		}
	}
	notify(daemon.SdNotifyReady)
	context.AfterFunc(ctx, func() { notify(daemon.SdNotifyStopping) })
}
