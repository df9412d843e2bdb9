package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/benchmarks"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func benchCommand() *cobra.Command {
	var job benchJob
	var layers []benchmarks.Layer
	config, inFlight, rates := &job.config, []int{1024}, []float64{0}
	base := benchmarks.Case{Workload: benchmarks.Send, Size: 1024}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this host's disk, the engine and the broker",
		Long: `Measure the raw device, the engine in process and the broker over TCP, one after the other.
Everything written is read back, and any loss makes the exit status 1.
It ends with a verdict: what limits this host, the evidence, and what would raise it.
With --max-p99 it goes on to search for the highest rate that keeps that latency.
It works in a new folder under --dir, uses at most --max-disk or half the free space, and removes that folder.

Workloads:
  send     producers alone
  tail     with one group of consumers at the queues' ends, timed from the send to the read
  fanout   the same, with a group for each of --consumers
  backlog  producers, while consumers drain a backlog that is not in memory
  pull     consumers alone, on a warm backlog
  queues   send, over 10,000 queues
  keys     look-ups by key
  reuse    send, into reused segments, for any --duration on under 1.5 GiB of disk`,
		Example: `  uringmq bench
  uringmq bench --dir /mnt/nvme --duration 10s --repeats 3 --html report.html
  uringmq bench --max-p99 5ms --html report.html
  uringmq bench --layer broker --workload tail --rate 10000,50000,100000 --payload json
  uringmq bench --target 127.0.0.1:9876 --batch 32 --inflight 2048 --json result.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if base.Interval <= 0 {
				return errors.New("--flush-interval must be positive")
			}
			layers = slices.DeleteFunc(slices.Clone(benchmarks.Layers), func(l benchmarks.Layer) bool { return !slices.Contains(layers, l) })
			slices.Sort(inFlight)
			if !cmd.Flags().Changed("inflight") && base.Batch > 0 {
				inFlight[0] = max(inFlight[0]/base.Batch, 1) * base.Batch
			}
			if cmd.Flags().Changed("duration") && !cmd.Flags().Changed("repeats") && config.Goal.MaxP99 == 0 {
				config.Repeats = 1
			}
			return job.run(cmd, func() (*report.Report, error) {
				return benchmarks.Run(cmd.Context(), *config, base, layers, inFlight, rates)
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(listFlag(&layers, choiceFlag("layer", benchmarks.Layers)), "layer", "measure only these: "+choice.List(benchmarks.Layers...))
	flags.Var(choiceFlag("workload", benchmarks.Workloads)(&base.Workload), "workload", choice.List(benchmarks.Workloads...))
	addFlushFlag(flags, &base.Flush)
	flags.DurationVar(&base.Interval, "flush-interval", store.DefaultFlushInterval, "how often async and memory sync")
	addCommitWaitFlag(flags, &base.CommitWait)
	addIOFlag(flags, &base.IO)
	addCompressFlag(flags, &base.Compression)
	flags.Var(sizeFlag(&base.Size), "size", "the size of each message's body")
	flags.IntVar(&base.Keys, "keys", 0, "how many keys each message has beside its unique one")
	flags.IntVar(&base.Batch, "batch", 1, "how many messages go in one request")
	flags.IntVar(&base.Topics, "topics", 1, "how many topics each producer goes through")
	flags.IntVar(&base.Queues, "queues", 0, "how many queues each topic has (default 8)")
	flags.IntVar(&base.Producers, "producers", 0, "how many connections or goroutines send (default 8 for a broker, 1 for the engine)")
	flags.Var(listFlag(&inFlight, countFlag), "inflight", "how many messages may await their acknowledgement; a list runs each")
	flags.Var(listFlag(&rates, rateFlag), "rate", "send this many messages a second, timed from when each was due; a list runs each, and 0 is a closed loop")
	flags.Var(millisFlag(&config.Goal.MaxP99), "max-p99", "search for the highest rate at which the p99 of a send stays within this")
	flags.IntVar(&base.Consumers, "consumers", 0, "how many connections or goroutines read (default by workload)")
	flags.Var(sizeFlag(&base.Backlog), "backlog", "how much to store first (default 1GiB for backlog, 512MiB for pull and keys)")
	flags.BoolVar(&config.ReadBack, "read-back", true, "check every acknowledged message afterwards")
	flags.StringVar(&config.Target, "target", "", "load the first master broker of this name server instead, whoever made it")
	flags.IntVar(&config.TargetPid, "target-pid", 0, "that broker's process, if it is on this host, for its CPU and memory")
	flags.StringVar(&config.Topic, "topic", "", "send to this topic of the target, and keep it; several --topics add -0, -1 and so on (default a new one, which is deleted)")
	job.addFlags(flags, 1500*time.Millisecond, 3)
	flags.Lookup("repeats").Usage += "; --duration alone makes it 1, except in a search"
	markExclusive(cmd, "rate", "max-p99")
	addClientFlags(flags, &job.source)
	for _, ofTheStore := range []string{"layer", "flush", "flush-interval", "commit-wait", "io", "compress"} {
		markExclusive(cmd, "target", ofTheStore)
	}
	cmd.AddCommand(benchFlushCommand(), benchCompareCommand(), benchDiffCommand())
	return cmd
}

func benchDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff A.json B.json",
		Short: "Compare two hosts or two builds",
		Long:  "Compare the results that two files of --json have the same settings for. No ratio is given for a difference within the noise.",
		Example: `  uringmq bench --repeats 5 --json before.json
  uringmq bench diff before.json after.json`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			a, errA := report.Read(paths[0])
			b, errB := report.Read(paths[1])
			if err := errors.Join(errA, errB); err != nil {
				return err
			}
			return report.WriteDiff(cmd.OutOrStdout(), a, b)
		},
	}
}
