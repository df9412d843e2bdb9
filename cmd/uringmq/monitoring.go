package main

import (
	"context"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/logs"
	"github.com/uringmq/uringmq/internal/frontend/http/console"
	"github.com/uringmq/uringmq/internal/node"
)

func addMonitoringFlags(flags *pflag.FlagSet, config *node.Config) {
	flags.StringVar(&config.HTTPListen, "http-listen", node.DefaultHTTPListen, "the address of the console, /metrics, /readyz and /healthz; the first two need a user or a certificate if the broker does")
	flags.Var(listFlag(&config.ConsoleHosts, func(value *string) pflag.Value { return nameFlag(value, "name", console.ParseHost) }), "console-hosts",
		"with --acl, more host names under which the console is served, beside this host's and that of --advertise")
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

func addLogFlags(flags *pflag.FlagSet) {
	flags.Var(choiceFlag("level", []string{"debug", "info", "warn", "error"})(new("info")), "log-level",
		"the least that is logged: info, warn or error; debug is info with no limit on lines that repeat")
	flags.Var(choiceFlag("format", []string{"text", "json"})(new("text")), "log-format", "the form of log lines: text or json")
}

// newLogger follows the flags of addLogFlags, if cmd has them.
func newLogger(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelInfo
	if flag := cmd.Flags().Lookup("log-level"); flag != nil {
		_ = level.UnmarshalText([]byte(flag.Value.String())) // the flag takes only slog's names
	}
	var logger *slog.Logger
	// A server must outlive a stuck or dead reader of its log. Its last error goes the same way.
	if cmd.Flags().Lookup("log-level") != nil {
		signal.Ignore(syscall.SIGPIPE)
		cmd.SetErr(logs.NewWriter(cmd.ErrOrStderr(), func(lines int) {
			logger.Error("log lines were dropped, since standard error was blocked", "lines", lines)
		}))
	}
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(cmd.ErrOrStderr(), options)
	if flag := cmd.Flags().Lookup("log-format"); flag != nil && flag.Value.String() == "json" {
		handler = slog.NewJSONHandler(cmd.ErrOrStderr(), options)
	}
	if level > slog.LevelDebug {
		handler = logs.Throttle(handler)
	}
	logger = slog.New(handler)
	return logger
}
