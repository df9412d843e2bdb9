package main

import (
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/logs"
)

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
