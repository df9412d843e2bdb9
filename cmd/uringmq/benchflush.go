package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/benchmarks"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// fixedRateDuration is longer than a sweep's default, since p99 needs more time than a rate, and there are fewer cases.
const fixedRateDuration = 1500 * time.Millisecond

func benchFlushCommand() *cobra.Command {
	var job benchJob
	goal := &job.config.Goal
	sweep := benchmarks.Sweep{
		Layer: benchmarks.Broker, InFlight: []int{1, 64, 1024}, Sizes: []int{1024, 128, 16 << 10}, Compressions: segment.Compressions,
		CommitWaits: []time.Duration{time.Millisecond}, Intervals: []time.Duration{10 * time.Millisecond, store.DefaultFlushInterval, time.Second},
	}
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Compare flush policies on this host, and recommend one",
		Long: `Time each flush policy at several loads, interleaved and repeated, and once with a consumer at the tail.
The other backends and sizes are tried one at a time, under sync and async, and compression under sync with JSON bodies.
Then crash a broker under each policy, by kill -9 and by a simulated power cut, and count what is lost.
By default it takes about three minutes.

It ends by recommending a policy, an interval and a backend, as flags of serve: the fastest within --max-p99 and --max-loss.
With --rate it tries every policy on every backend at that rate alone, and recommends the safest within those bounds.`,
		Example: `  uringmq bench flush --dir /mnt/nvme --html flush.html
  uringmq bench flush --rate 20k --size 512 --max-p99 2ms --max-loss 100ms
  uringmq bench flush --layer engine --inflight 1,256 --size 4KiB --reused`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			slices.Sort(sweep.InFlight)
			if goal.Rate != 0 && goal.Rate < 1 {
				return errors.New("--rate must be 1 or more, or 0 for as much as each policy takes")
			}
			if goal.Rate > 0 {
				narrowToFixedRate(cmd.Flags(), &sweep, &job.config)
			}
			if !cmd.Flags().Changed("flush-interval") {
				sweep.FitInterval(*goal)
			}
			return job.run(cmd, func() (*report.Report, error) { return benchmarks.CompareFlush(cmd.Context(), job.config, sweep) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(rateFlag(&goal.Rate), "rate", "your own messages a second; 0 is as many as each policy takes")
	flags.Var(millisFlag(&goal.MaxP99), "max-p99", "the most that the p99 of a send may be")
	flags.Var(lossFlag{goal}, "max-loss", "the most acknowledged messages that a power cut may lose: a number, or a time's worth such as 100ms (default none)")
	flags.Var(choiceFlag("layer", benchmarks.Layers[1:])(&sweep.Layer), "layer", "time the engine or the broker")
	flags.Var(listFlag(&sweep.CommitWaits, intervalFlag), "commit-wait", "the waits to try with sync")
	flags.Var(listFlag(&sweep.Intervals, intervalFlag), "flush-interval", "the intervals to try with async; the default gains one that fits --max-loss")
	flags.Var(listFlag(&sweep.Backends, backendFlag), "io", "the backends to try, the main one first (default all that this host allows)")
	flags.Var(listFlag(&sweep.InFlight, countFlag), "inflight", "the numbers of messages in flight to try")
	flags.Var(listFlag(&sweep.Sizes, sizeFlag[int]), "size", "the sizes of body to try, the main one first")
	flags.Var(listFlag(&sweep.Compressions, compressFlag), "compress", "the compressions to try, the main one first")
	flags.BoolVar(&sweep.Reused, "reused", false, "also try reused segments, beside fresh ones")
	flags.BoolVar(&sweep.Full, "full", false, "try every combination, which takes about five times as long")
	job.addFlags(flags, 800*time.Millisecond, 3)
	flags.Lookup("duration").Usage += "; " + fixedRateDuration.String() + " with --rate"
	return cmd
}

// narrowToFixedRate drops the defaults that cannot change a recommendation, and keeps what the user named.
func narrowToFixedRate(flags *pflag.FlagSet, sweep *benchmarks.Sweep, config *benchmarks.Config) {
	if !flags.Changed("inflight") {
		sweep.InFlight = sweep.InFlight[len(sweep.InFlight)-1:]
	}
	if !flags.Changed("size") {
		sweep.Sizes = sweep.Sizes[:1]
	}
	if !flags.Changed("compress") {
		sweep.Compressions = sweep.Compressions[:1]
	}
	if !flags.Changed("duration") {
		config.Duration = fixedRateDuration
	}
}

// millisFlag takes a positive time, and keeps it in the unit of reports.
func millisFlag(value *float64) pflag.Value {
	return parsedFlag[float64]{value, "duration", func(text string) (float64, error) {
		var bound time.Duration
		err := intervalFlag(&bound).Set(strings.ToLower(strings.TrimSpace(text)))
		return report.Millis(bound), err
	}, formatMillis}
}

func formatMillis(millis float64) string {
	if millis == 0 {
		return "0"
	}
	return time.Duration(millis * float64(time.Millisecond)).String()
}

// A lossFlag sets a goal's bound on loss, from a number of messages or a time.
type lossFlag struct{ goal *report.Goal }

func (lossFlag) Type() string { return "loss" }

func (f lossFlag) String() string {
	if f.goal.MaxLossMessages > 0 {
		return humanize.Comma(f.goal.MaxLossMessages)
	}
	return formatMillis(f.goal.MaxLossMillis)
}

func (f lossFlag) Set(text string) error {
	const most = 1e15
	text = strings.TrimSpace(text)
	f.goal.MaxLossMessages, f.goal.MaxLossMillis = 0, 0
	// Letter case tells a minute, 1m, from a million, 1M.
	if window, err := time.ParseDuration(text); err == nil && window >= 0 {
		f.goal.MaxLossMillis = report.Millis(window)
		return nil
	}
	messages, unit, err := humanize.ParseSI(text)
	if err != nil || unit != "" || messages < 1 || messages > most {
		return errors.New("give 0, a number of messages like 500 or 20k, or a time like 100ms")
	}
	f.goal.MaxLossMessages = int64(messages)
	return nil
}
