package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/tools/admin"
	"github.com/uringmq/uringmq/internal/tools/display"
)

func settingsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "settings [BROKER]",
		Short: "Show the settings that the brokers run with",
		Long: `Show the settings that each master and slave runs with, under the names of the flags of serve: where each
came from, which of them wait for a restart, and whether the last SIGHUP has worked.
Defaults are left out, except for those that SIGHUP can change, unless --all is given.`,
		Example: `  uringmq settings
  uringmq settings broker-a --all --json`,
		Args: namedArgs(0, checkBrokerName),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show the defaults too")
	return adminCommand(cmd, func(run *adminRun, args []string) error {
		var name string
		if len(args) > 0 {
			name = args[0]
		}
		var reloads []string
		err := run.Settings(cmd.Context(), name, func(node admin.NodeSettings) error {
			if line := display.LastReload(node); line != "" {
				reloads = append(reloads, line)
			}
			node.Settings.Settings = slices.DeleteFunc(node.Settings.Settings, func(s wire.Setting) bool {
				return !all && s.SetBy == "" && !s.Reloadable && s.AfterRestart == nil
			})
			return run.PrintSettings(node)
		})
		for _, line := range reloads {
			err = errors.Join(err, run.note(cmd, escape.Line(line)))
		}
		return err
	})
}

func checkBrokerName(name string) error {
	if name == "" {
		return errors.New("the broker's name is empty")
	}
	return nil
}
