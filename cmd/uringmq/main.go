// Command uringmq is a message broker for RocketMQ's clients, and a benchmark of the host that it runs on.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/base/escape"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if cmd, err := rootCommand().ExecuteContextC(ctx); err != nil {
		cmd.PrintErrln("uringmq:", withOrigins(cmd.Flags(), err))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "uringmq",
		Short: "A message store on io_uring and O_DIRECT that speaks RocketMQ's protocol",
		Example: `  uringmq serve                          # a broker and its name server, on loopback
  uringmq send greetings 'hello, world'
  uringmq tail greetings
  uringmq bench                          # how fast this host is`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: applyEnvironment,
	}
	// All output passes through these writers, so that no user's text can send escape sequences to the terminal.
	root.SetOut(escape.NewWriter(os.Stdout))
	root.SetErr(escape.NewWriter(os.Stderr))
	root.SetUsageTemplate(usageTemplate)
	root.SetVersionTemplate("uringmq {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nRun '%s --help' for its flags", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), namesrvCommand(), sendCommand(), tailCommand(), benchCommand(), doctorCommand())
	root.AddCommand(storeCommands()...)
	root.AddCommand(topicsCommand(), lagCommand(), resetCommand(), findCommand(), explainCommand(), redriveCommand(), transactionsCommand(), clusterCommand(), versionCommand())
	root.AddCommand(topicCommand(), groupCommand(), timersCommand())
	root.AddCommand(settingsCommand(), drainCommand())
	addCompletion(root)
	return root
}
