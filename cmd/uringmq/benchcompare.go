package main

import (
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/uringmq/uringmq/benchmarks"
	"github.com/uringmq/uringmq/benchmarks/loads"
	"github.com/uringmq/uringmq/benchmarks/report"
)

func benchCompareCommand() *cobra.Command {
	job := benchJob{
		config:  benchmarks.Config{MaxDisk: 16 << 30, Seed: 1, Payload: benchmarks.Payload{Name: benchmarks.RandomPayload}},
		outputs: report.Outputs{report.NewJSONOutput()},
	}
	comparison, names := benchmarks.Comparison{SegmentSize: benchmarks.DefaultSegmentSize, Backlog: 512 << 20}, loads.Names(loads.All)
	cmd := &cobra.Command{
		Use:   "compare A B",
		Short: "Compare two builds in alternating rounds",
		Long: `Run two uringmq programs as brokers on reused segments, and load them in turns with this program's generator.
For each load it shows both builds' rate, messages for a second of CPU, latency and memory,
how many times better B was in the same round, and what the device gives.

Loads: ` + strings.Join(names, " "),
		Example: `  uringmq bench compare ./released ./new
  uringmq bench compare ./released ./new --loads sync-1,sync-conns --rounds 5 --json result.json
  uringmq bench compare ./new ./new --b-flags "$MORE_SERVE_FLAGS" --tls`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, programs []string) (err error) {
			for i, program := range programs {
				if comparison.Builds[i].Program, err = exec.LookPath(program); err != nil {
					return err
				}
			}
			comparison.Loads, comparison.Log = loads.Named(names), func(line string) { cmd.PrintErrln(line) }
			return job.run(cmd, func() (*report.Report, error) { return benchmarks.CompareBuilds(cmd.Context(), job.config, comparison) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(listFlag(&names, choiceFlag("load", loads.Names(loads.All))), "loads", "run only these (default all)")
	flags.Lookup("loads").DefValue = ""
	flags.IntVar(&job.config.Repeats, "rounds", 3, "how many turns each build has under each load")
	flags.DurationVar(&job.config.Duration, "duration", 2*time.Second, "the length of a turn")
	flags.DurationVar(&job.config.Warmup, "warmup", 0, "how long each build runs a load before its first turn (default a fifth of the duration)")
	flags.StringVar(&comparison.Builds[0].Flags, "a-flags", "", "more flags for A's serve command, with spaces between them")
	flags.StringVar(&comparison.Builds[1].Flags, "b-flags", "", "the same for B")
	flags.BoolVar(&comparison.TLS, "tls", false, "have both serve TLS, with a certificate made for the run")
	flags.Var(sizeFlag(&comparison.SegmentSize), "segment-size", "the size of a segment; each store keeps five, besides a backlog")
	flags.Var(sizeFlag(&comparison.Backlog), "backlog", "how much pull-backlog and catch-up store first")
	flags.BoolVar(&job.config.ReadBack, "read-back", false, "after each load, check every acknowledged message that has not expired")
	flags.StringVar(&comparison.ProfileDir, "profile", "", "keep a CPU profile of the server for each turn, in this directory")
	flags.StringVar(&job.config.Dir, "dir", ".", "a directory on the file system to measure")
	flags.Var(sizeFlag(&job.config.MaxDisk), "max-disk", "refuse loads for which the two stores need more than this")
	job.addOutputFlags(flags)
	markExclusive(cmd, "tls", "profile")
	return cmd
}
