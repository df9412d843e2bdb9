package main

import (
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/internal/node"
)

func namesrvCommand() *cobra.Command {
	var address string
	var security node.Security
	var dryRun bool
	limits := node.Defaults().Limits
	cmd := &cobra.Command{
		Use:   "namesrv",
		Short: "Run a name server for many brokers",
		Long: `Run a name server, with which uringmq's and Apache's brokers register.
It keeps nothing on disk and knows no other name server: run several, and give brokers and clients the whole list.`,
		Example: `  uringmq namesrv --listen 10.0.0.1:9876 --acl plain_acl.yml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := newLogger(cmd)
			if dryRun {
				if err := node.CheckNamesrv(address, security, limits, logger); err != nil {
					return err
				}
				return writeSettings(cmd.OutOrStdout(), cmd.Flags())
			}
			return node.RunNamesrv(cmd.Context(), address, security, limits, logger, func(netip.AddrPort) { notifySystemd(cmd.Context(), logger) })
		},
	}
	cmd.Flags().StringVar(&address, "listen", node.DefaultNamesrvListen, "the name server's address")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the settings, list them with their origins, and exit")
	addListenerFlags(cmd.Flags(), &security)
	addConnectionLimitFlags(cmd.Flags(), &limits)
	addLogFlags(cmd.Flags())
	return cmd
}
