package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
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
	"github.com/uringmq/uringmq/internal/tools/container"
	"github.com/uringmq/uringmq/internal/tools/datadir"
)

// maxDedupWindow bounds how much of the index a start has to read.
const maxDedupWindow = 24 * time.Hour

// serveFlags are the settings of one broker.
type serveFlags struct {
	set    *pflag.FlagSet
	config node.Config
	layout datadir.Layout
	file   string
	dryRun bool
	// source is nil without a file.
	source *configSource
}

func addServeFlags(flags *pflag.FlagSet) *serveFlags {
	s := &serveFlags{set: flags, config: node.Defaults()}
	s.config.Store.SegmentSize, s.config.Store.ScrubRate = store.DefaultSegmentSize, store.DefaultScrubRate
	flags.SortFlags = false
	flags.StringVar(&s.file, "config", "", "take settings from this `file`, a broker.conf of RocketMQ's or that of a broker container")
	flags.BoolVar(&s.dryRun, "dry-run", false, "check the settings, list them with their origins, and exit")
	endSection(flags, "Configuration")
	addStoreFlags(flags, &s.config)
	flags.StringVar(&s.layout.LogDir, "commitlog-dir", "", "keep a new store's log in this `directory`, as on another disk (default within --dir)")
	addVolatileFlag(flags, &s.layout.AllowVolatile)
	endSection(flags, "Store")
	addAddressFlags(flags, &s.config)
	endSection(flags, "Addresses and names")
	addSecurityFlags(flags, &s.config)
	endSection(flags, "Security")
	addMonitoringFlags(flags, &s.config)
	endSection(flags, "Monitoring")
	addDeliveryFlags(flags, &s.config)
	endSection(flags, "Delivery")
	addLimitFlags(flags, &s.config)
	endSection(flags, "Policy and limits")
	addReplicaFlags(flags, &s.config.Replicas)
	endSection(flags, "Replicas")
	return s
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker and its name server",
		Long: `Run a broker and its name server. Point RocketMQ's gRPC clients at --grpc-listen, and the others at the name server.
Flags win over the environment, and the environment over the file of --config.
On SIGHUP it reloads retention and permission from that file, the ACL and the certificates.
On SIGTERM or Ctrl-C it responds to what it has accepted, saves consumers' offsets and exits.`,
		Example: `  uringmq serve
  uringmq serve --dir /var/lib/uringmq/store --flush async --retention-size 100GiB
  uringmq serve --config broker.conf --dry-run
  uringmq serve --listen 0.0.0.0:10911 --namesrv-listen 0.0.0.0:9876 --grpc-listen 0.0.0.0:8081 --advertise 10.0.0.4 --acl plain_acl.yml
  uringmq serve --namesrv '10.0.0.1:9876;10.0.0.2:9876' --broker-name broker-b --listen 10.0.0.4:10911`,
		Args: cobra.NoArgs,
	}
	given := addServeFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return serve(cmd, given) }
	return cmd
}

func serve(cmd *cobra.Command, given *serveFlags) error {
	logger := newLogger(cmd)
	if unknown := unknownVariables(cmd.Root()); len(unknown) > 0 {
		logger.Warn("these variables are unknown, and have no effect", "names", strings.Join(unknown, ","))
	}
	given.config.Logger = logger
	brokers, err := given.withConfigFile()
	if err != nil {
		return err
	}
	var configs []*node.Config
	var logDirs []string
	for _, b := range brokers {
		configs, logDirs = append(configs, b.nodeConfig()), append(logDirs, b.layout.LogDir)
	}
	if len(brokers) > 1 {
		if err := cmp.Or(container.Share(configs), container.CheckLogDirs(logDirs)); err != nil {
			return err
		}
	}
	for i, b := range brokers {
		if err := b.prepare(configs[i], cmd.OutOrStdout()); err != nil {
			return b.inFile(err, given)
		}
	}
	if given.dryRun {
		return nil
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// Each writer keeps its processor for a while each time it waits for the disk.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + len(brokers))
	}
	ready := func() {
		for _, config := range configs {
			datadir.WarnIfVolatile(config.Dir, config.Logger)
		}
		notifySystemd(cmd.Context(), logger)
	}
	if len(brokers) > 1 {
		return container.Run(cmd.Context(), configs, ready)
	}
	configs[0].Ready = func(node.Addresses) { ready() }
	return node.Run(cmd.Context(), *configs[0])
}

// nodeConfig returns a copy, so that the flags go on showing what was given.
func (s *serveFlags) nodeConfig() *node.Config {
	config := s.config
	if len(config.Namesrvs) > 0 && !s.set.Changed("namesrv-listen") {
		config.NamesrvListen = ""
	}
	// RocketMQ's broker has no such port, so files for several brokers on one host name none.
	config.HTTPMayMove = s.set.Changed("config") && !s.set.Changed("http-listen")
	// No key of a file names this port, so one that follows from the broker's address is a default too.
	grpc := s.set.Lookup("grpc-listen")
	config.GRPCOptional = !grpc.Changed || strings.HasSuffix(annotation(grpc, originAnnotation), " in "+s.file)
	if strings.EqualFold(strings.TrimSpace(config.GRPCListen), "off") {
		config.GRPCListen = ""
	}
	config.Reloading = s.reloading()
	return &config
}

// prepare checks the settings and readies the store's directory. A dry run lists the settings instead.
func (s *serveFlags) prepare(config *node.Config, out io.Writer) error {
	if err := checkServeFlags(config); err != nil {
		return err
	}
	s.layout.Dir, s.layout.IsDefault = config.Dir, !s.set.Changed("dir")
	if err := s.layout.Prepare(s.dryRun, config.Logger); err != nil || !s.dryRun {
		return err
	}
	if err := config.Check(); err != nil {
		return err
	}
	return writeSettings(out, s.set)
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
	flags.StringVar(&config.GRPCListen, "grpc-listen", node.DefaultGRPCListen, "the `address` for gRPC clients, or off; if the default is in use, the broker serves without it")
	flags.StringVar(&config.GRPCAdvertise, "grpc-advertise", "", "the `address`, host or host:port, at which they reach it (default the broker's host)")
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
	flags.DurationVar(&checks.Interval, "transaction-check-interval", checks.Interval, "ask again about an undecided transaction this often")
	flags.IntVar(&checks.MaxChecks, "transaction-check-max", checks.MaxChecks, "give up on a transaction after this many checks")
	flags.DurationVar(&config.DedupWindow, "dedup-window", 0, "store a message that is sent again within this time only once")
	flags.BoolVar(&config.Trace, "trace", false, "have clients with message trace turned on send their traces")
}
