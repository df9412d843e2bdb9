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
	"github.com/uringmq/uringmq/segment"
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
  uringmq bench --dir /mnt/nvme --repeats 3 --html report.html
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
	flags.IntVar(&base.Consumers, "consumers", 0, "how many connections or goroutines read (default by workload)")
	flags.Var(sizeFlag(&base.Backlog), "backlog", "how much to store first (default 1GiB for backlog, 512MiB for pull and keys)")
	flags.BoolVar(&config.ReadBack, "read-back", true, "check every acknowledged message afterwards")
	flags.StringVar(&config.Target, "target", "", "load the first master broker of this name server instead, whoever made it")
	flags.IntVar(&config.TargetPid, "target-pid", 0, "that broker's process, if it is on this host, for its CPU and memory")
	flags.StringVar(&config.Topic, "topic", "", "send to this topic of the target, and keep it; several --topics add -0, -1 and so on (default a new one, which is deleted)")
	job.addFlags(flags, 5*time.Second, 1)
	addClientFlags(flags, &job.source)
	for _, ofTheStore := range []string{"layer", "flush", "flush-interval", "commit-wait", "io", "compress"} {
		markExclusive(cmd, "target", ofTheStore)
	}
	cmd.AddCommand(benchFlushCommand(), benchCompareCommand(), benchDiffCommand())
	return cmd
}

func benchFlushCommand() *cobra.Command {
	var job benchJob
	sweep := benchmarks.Sweep{
		Layer: benchmarks.Broker, InFlight: []int{1, 64, 1024}, Sizes: []int{1024, 128, 16 << 10}, Compressions: segment.Compressions,
		CommitWaits: []time.Duration{time.Millisecond}, Intervals: []time.Duration{10 * time.Millisecond, store.DefaultFlushInterval, time.Second},
	}
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Compare flush policies: what each gains on this host, and what it loses in a crash",
		Long: `Time each flush policy at several loads, interleaved and repeated, and once with a consumer at the tail.
The other backends and sizes are tried one at a time, under sync and async, and compression under sync with JSON bodies.
Then crash a broker under each policy, by kill -9 and by a simulated power cut, and count what is lost.
By default it takes about three minutes.`,
		Example: `  uringmq bench flush --dir /mnt/nvme --html flush.html
  uringmq bench flush --layer engine --inflight 1,256 --size 4KiB --reused`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			slices.Sort(sweep.InFlight)
			return job.run(cmd, func() (*report.Report, error) { return benchmarks.CompareFlush(cmd.Context(), job.config, sweep) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(choiceFlag("layer", benchmarks.Layers[1:])(&sweep.Layer), "layer", "time the engine or the broker")
	flags.Var(listFlag(&sweep.CommitWaits, intervalFlag), "commit-wait", "the waits to try with sync")
	flags.Var(listFlag(&sweep.Intervals, intervalFlag), "flush-interval", "the intervals to try with async")
	flags.Var(listFlag(&sweep.Backends, backendFlag), "io", "the backends to try, the main one first (default all that this host allows)")
	flags.Var(listFlag(&sweep.InFlight, countFlag), "inflight", "the numbers of messages in flight to try")
	flags.Var(listFlag(&sweep.Sizes, sizeFlag[int]), "size", "the sizes of body to try, the main one first")
	flags.Var(listFlag(&sweep.Compressions, compressFlag), "compress", "the compressions to try, the main one first")
	flags.BoolVar(&sweep.Reused, "reused", false, "also try reused segments, beside fresh ones")
	flags.BoolVar(&sweep.Full, "full", false, "try every combination, which takes about five times as long")
	job.addFlags(flags, 800*time.Millisecond, 3)
	return cmd
}

func benchDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff A.json B.json",
		Short: "Compare two hosts or two builds",
		Long:  "Compare the results that two files of --json have the same settings for. Differences inside the noise are called a tie.",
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
