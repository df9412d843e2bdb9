package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/benchmarks"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/tools/display"
)

var errInterrupted = errors.New("interrupted")

// A benchJob is what `bench` and its measuring subcommands share: most of the configuration, and the outputs.
type benchJob struct {
	config  benchmarks.Config
	outputs report.Outputs
	// source is the identity at a target.
	source identity.Source
}

func (j *benchJob) addFlags(flags *pflag.FlagSet, duration time.Duration, repeats int) {
	c := &j.config
	c.MaxDisk = 4 << 30
	flags.StringVar(&c.Payload.Name, "payload", benchmarks.RandomPayload, "random, json, or a file whose lines are the bodies")
	flags.Uint64Var(&c.Seed, "seed", 1, "decides the bodies, and every other choice by chance")
	flags.DurationVar(&c.Duration, "duration", duration, "how long each case is timed")
	flags.DurationVar(&c.Warmup, "warmup", 0, "how long each case runs before that (default a fifth of the duration)")
	flags.IntVar(&c.Repeats, "repeats", repeats, "how often each case runs; the median is shown")
	flags.StringVar(&c.Dir, "dir", ".", "a directory on the file system to measure")
	flags.Var(sizeFlag(&c.MaxDisk), "max-disk", "a case ends early rather than store more than this")
	j.outputs = report.NewOutputs()
	j.addOutputFlags(flags)
}

func (j *benchJob) addOutputFlags(flags *pflag.FlagSet) {
	for _, o := range j.outputs {
		flags.StringVar(&o.Path, o.Format, "", fmt.Sprintf("also write the results to this file as %s; - writes only that, to standard output", strings.ToUpper(o.Format)))
	}
}

func (j *benchJob) run(cmd *cobra.Command, measure func() (*report.Report, error)) (err error) {
	if !cmd.Flags().Changed("warmup") {
		j.config.Warmup = j.config.Duration / 5
	}
	if err := errors.Join(j.outputs.Check(), j.config.Payload.Load(cmd.Flags().Changed("size"))); err != nil {
		return err
	}
	if j.config.Target != "" {
		if j.config.Identity, err = identity.Load(j.source); err != nil {
			return err
		}
	}
	if j.config.Executable, err = os.Executable(); err != nil {
		return err
	}
	// Neither a terminal nor a pipe that closes may leave gigabytes behind.
	ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGHUP)
	defer stop()
	cmd.SetContext(ctx)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	bar := display.NewProgress(cmd.ErrOrStderr())
	j.config.Progress = bar.Show
	result, err := measure()
	bar.Finish()
	if cmd.Context().Err() != nil {
		return errInterrupted
	}
	if result.IsEmpty() {
		return err
	}
	return errors.Join(err, j.outputs.Write(cmd.OutOrStdout(), result))
}
