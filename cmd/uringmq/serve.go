package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/datadir"
)

// maxDedupWindow bounds how much of the index a start has to read.
const maxDedupWindow = 24 * time.Hour

func serveCommand() *cobra.Command {
	config := node.Defaults()
	config.Store.SegmentSize = store.DefaultSegmentSize
	config.Store.ScrubRate = store.DefaultScrubRate
	var file string
	var dryRun, allowVolatile bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker and its name server",
		Long: `Run a broker and its name server. Point RocketMQ clients at the name server's address.
Flags win over the environment, and the environment over the file of --config.
On SIGTERM or Ctrl-C it answers what it has accepted, saves consumers' offsets and exits.`,
		Example: `  uringmq serve
  uringmq serve --dir /var/lib/uringmq --flush async --retention-size 100GiB
  uringmq serve --config broker.conf --dry-run
  uringmq serve --listen 0.0.0.0:10911 --namesrv-listen 0.0.0.0:9876 --advertise 10.0.0.4 --acl plain_acl.yml
  uringmq serve --namesrv '10.0.0.1:9876;10.0.0.2:9876' --broker-name broker-b --listen 10.0.0.4:10911`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Logger = newLogger(cmd)
			if strays := strayVariables(cmd.Root()); len(strays) > 0 {
				config.Logger.Warn("these variables are unknown, and have no effect", "names", strings.Join(strays, ","))
			}
			if cmd.Flags().Changed("config") {
				if err := applyConfigFile(cmd, file, config.Logger); err != nil {
					return err
				}
				// RocketMQ's broker has no such port, so files for several brokers on one host name none.
				config.HTTPMayMove = !cmd.Flags().Changed("http-listen")
			}
			if len(config.Namesrvs) > 0 && !cmd.Flags().Changed("namesrv-listen") {
				config.NamesrvListen = ""
			}
			if err := checkServeFlags(&config); err != nil {
				return err
			}
			layout := datadir.Layout{Dir: config.Dir, IsDefault: !cmd.Flags().Changed("dir"), AllowVolatile: allowVolatile}
			if err := layout.Prepare(dryRun, config.Logger); err != nil {
				return err
			}
			run := config // the flags go on showing what was given
			if dryRun {
				if err := run.Check(); err != nil {
					return err
				}
				return writeSettings(cmd.OutOrStdout(), cmd)
			}
			if os.Getenv("GOMAXPROCS") == "" {
				// The writer keeps its processor for a while each time it waits for the disk.
				runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
			}
			tell := tellSystemd[node.Addresses](cmd.Context(), run.Logger)
			run.Ready = func(at node.Addresses) {
				datadir.WarnIfVolatile(run.Dir, run.Logger)
				tell(at)
			}
			return node.Run(cmd.Context(), run)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&file, "config", "", "take settings from this `file`, a broker.conf of RocketMQ's")
	flags.BoolVar(&dryRun, "dry-run", false, "check the settings, list them with their origins, and exit")
	endSection(flags, "Configuration")
	for _, section := range []struct {
		heading string
		add     func(*pflag.FlagSet, *node.Config)
	}{
		{"Store", func(flags *pflag.FlagSet, c *node.Config) {
			addStoreFlags(flags, c)
			addVolatileFlag(flags, &allowVolatile)
		}},
		{"Addresses and names", addAddressFlags},
		{"Security", addSecurityFlags},
		{"Watching", addWatchFlags},
		{"Delivery", addDeliveryFlags},
		{"Policy and limits", addLimitFlags},
		{"Replicas", func(flags *pflag.FlagSet, c *node.Config) { addReplicaFlags(flags, &c.Replicas) }},
	} {
		section.add(flags, &config)
		endSection(flags, section.heading)
	}
	return cmd
}

func checkServeFlags(config *node.Config) error {
	switch options, checks := &config.Store, &config.Transactions; {
	case options.FlushInterval <= 0:
		return fmt.Errorf("--flush-interval is %v: it must be positive", options.FlushInterval)
	case options.SegmentSize == 0:
		return errors.New("--segment-size cannot be 0")
	case options.StrictRetention && options.RetentionAge == 0:
		return errors.New("--retention-strict needs a --retention-age above 0")
	case options.RetentionAge < 0:
		return fmt.Errorf("--retention-age is %v: give 0 to keep messages for ever", options.RetentionAge)
	case checks.Timeout < 0 || checks.Interval < time.Millisecond || checks.MaxChecks < 1:
		return errors.New("--transaction-timeout cannot be negative, --transaction-check-interval must be 1ms or more, and --transaction-check-max 1 or more")
	case config.DedupWindow < 0 || config.DedupWindow > maxDedupWindow:
		return fmt.Errorf("--dedup-window is %v: it must be from 0 to %v", config.DedupWindow, maxDedupWindow)
	}
	return checkMessageSize(config)
}

func addStoreFlags(flags *pflag.FlagSet, config *node.Config) {
	options := &config.Store
	addDirFlag(flags, &config.Dir)
	addFlushFlag(flags, &options.Flush)
	flags.DurationVar(&options.FlushInterval, "flush-interval", store.DefaultFlushInterval, "how often async and memory sync")
	addCommitWaitFlag(flags, &options.CommitWait)
	addIOFlag(flags, &options.IO)
	addCompressFlag(flags, &options.Compression)
	flags.Var(sizeFlag(&options.SegmentSize), "segment-size", "the size of each file of the log")
	flags.DurationVar(&options.RetentionAge, "retention-age", node.DefaultRetentionAge, "keep messages this long, and unread ones while the disk has room; 0 is for ever")
	flags.BoolVar(&options.StrictRetention, "retention-strict", false, "delete messages at that age, read or not")
	flags.Var(sizeFlag(&options.RetentionSize), "retention-size", "keep the log within this size by deleting its oldest messages, however young (default no limit)")
	flags.Var(sizeFlag(&options.ScrubRate), "scrub-rate", "how much of the log to check for damage each second, in the background; 0 is none")
}

func addAddressFlags(flags *pflag.FlagSet, config *node.Config) {
	moreNamesrvs := func(list string) ([]string, error) {
		return client.ParseNamesrvs(strings.Join(config.Namesrvs, ";") + ";" + list)
	}
	flags.StringVar(&config.Listen, "listen", node.DefaultListen, "the broker's `address`; it also takes the VIP port, two below")
	flags.StringVar(&config.Advertise, "advertise", "", "the `address`, host or host:port, at which clients reach the broker (default --listen)")
	flags.StringVar(&config.NamesrvListen, "namesrv-listen", node.DefaultNamesrvListen, "the built-in name server's `address`; with --namesrv it runs only if this is given")
	flags.StringVar(&config.NamesrvAdvertise, "namesrv-advertise", "", "the `address`, host:port, at which a leader reaches that name server (default --namesrv-listen)")
	flags.Var(parsedFlag[[]string]{&config.Namesrvs, "addresses", moreNamesrvs, func(list []string) string { return strings.Join(list, ";") }},
		"namesrv", "register with these name servers, uringmq's or Apache's, as in 'A;B'")
	flags.StringVar(&config.Cluster, "cluster", node.DefaultCluster, "the cluster that the broker belongs to")
	flags.StringVar(&config.BrokerName, "broker-name", node.DefaultBrokerName, "the broker's name, which only its replicas may share")
}

func addDeliveryFlags(flags *pflag.FlagSet, config *node.Config) {
	checks := &config.Transactions
	flags.Var(parsedFlag[timers.Levels]{&config.DelayLevels, "delays", timers.ParseLevels, timers.Levels.String}, "delay-levels", "the delays that producers name by number, and that retries step through from the third")
	flags.DurationVar(&checks.Timeout, "transaction-timeout", checks.Timeout, "ask the producer about a transaction that is undecided for this long")
	flags.DurationVar(&checks.Interval, "transaction-check-interval", checks.Interval, "and again this often")
	flags.IntVar(&checks.MaxChecks, "transaction-check-max", checks.MaxChecks, "give up on it after this many checks")
	flags.DurationVar(&config.DedupWindow, "dedup-window", 0, "store a message that is sent again within this time only once")
	flags.BoolVar(&config.Trace, "trace", false, "have clients with message trace turned on send their traces")
}
