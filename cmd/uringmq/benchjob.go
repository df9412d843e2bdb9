package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/benchmarks"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/frontend/identity"
)

// maxPayloadFile bounds the lines that are held in memory.
const maxPayloadFile = 256 << 20

var errInterrupted = errors.New("interrupted")

// A benchJob is what `bench` and `bench flush` share: most of the configuration, and the outputs.
type benchJob struct {
	config  benchmarks.Config
	outputs []*output
	// source is the identity at a target.
	source identity.Source
}

type output struct {
	flag, path string
	write      func(*report.Report, io.Writer) error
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
	j.outputs = []*output{
		{flag: "json", write: (*report.Report).WriteJSON}, {flag: "csv", write: (*report.Report).WriteCSV}, {flag: "html", write: (*report.Report).WriteHTML},
	}
	for _, o := range j.outputs {
		flags.StringVar(&o.path, o.flag, "", fmt.Sprintf("also write the results to this file as %s; - writes only that, to standard output", strings.ToUpper(o.flag)))
	}
}

func (j *benchJob) run(cmd *cobra.Command, measure func() (*report.Report, error)) (err error) {
	if !cmd.Flags().Changed("warmup") {
		j.config.Warmup = j.config.Duration / 5
	}
	if err := errors.Join(j.checkOutputs(), j.loadPayload(cmd.Flags().Changed("size"))); err != nil {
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
	bar := newProgress(cmd.ErrOrStderr())
	j.config.Progress = bar.show
	result, err := measure()
	if bar.finish(); cmd.Context().Err() != nil {
		return errInterrupted
	}
	if len(result.Results) == 0 {
		return err
	}
	return errors.Join(err, j.write(cmd.OutOrStdout(), result))
}

// checkOutputs finds a wrong path before the run, not after it.
func (j *benchJob) checkOutputs() error {
	taken := map[string]string{}
	for _, o := range j.outputs {
		if o.path == "" {
			continue
		}
		if other, ok := taken[filepath.Clean(o.path)]; ok {
			return fmt.Errorf("--%s and --%s both name %s", other, o.flag, o.path)
		}
		if taken[filepath.Clean(o.path)] = o.flag; o.path == "-" {
			continue
		}
		info, err := os.Stat(o.path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = unix.Access(filepath.Dir(o.path), unix.W_OK)
		case err == nil && info.IsDir():
			err = unix.EISDIR
		case err == nil:
			err = unix.Access(o.path, unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", o.path, err)
		}
	}
	return nil
}

func (j *benchJob) loadPayload(sizeGiven bool) error {
	p := &j.config.Payload
	if name := strings.ToLower(strings.TrimSpace(p.Name)); name == benchmarks.RandomPayload || name == benchmarks.JSONPayload {
		p.Name = name
		return nil
	}
	file, err := os.Open(p.Name)
	if err != nil {
		return fmt.Errorf("--payload is neither random, json nor a file: %w", err)
	}
	defer func() { _ = file.Close() }() // it was only read
	if sizeGiven {
		return errors.New("a file's lines have their own sizes: leave out --size")
	}
	total := 0
	err = eachLine(file, func(line []byte) error {
		const sliceSize = 24
		if total += len(line) + sliceSize; total > maxPayloadFile {
			return errors.New("the lines take more than 256 MiB")
		}
		p.Lines = append(p.Lines, bytes.Clone(line))
		return nil
	})
	if err == nil && len(p.Lines) == 0 {
		err = errors.New("it has no lines")
	}
	if err != nil {
		return fmt.Errorf("--payload %s: %w", p.Name, err)
	}
	return nil
}

func (j *benchJob) write(stdout io.Writer, result *report.Report) (err error) {
	toStdout := (*report.Report).WriteText
	for _, o := range j.outputs {
		var content bytes.Buffer
		switch o.path {
		case "":
		case "-":
			toStdout = o.write
		default:
			writeErr := o.write(result, &content)
			if writeErr == nil {
				writeErr = os.WriteFile(o.path, content.Bytes(), 0o644)
			}
			err = errors.Join(err, writeErr)
		}
	}
	return errors.Join(err, toStdout(result, stdout))
}
