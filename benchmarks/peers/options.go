package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

const (
	// minRunSize has room for the backlog of the pulls.
	minRunSize = 1 << 30
	maxRunSize = 1 << 50
)

type options struct {
	peers     []*peer
	fio       bool
	loads     []load
	rounds    int
	duration  time.Duration
	jvmWarmup time.Duration
	runSize   int64

	dir, uringmq, jsonFile string
}

func parseOptions(args []string, help io.Writer) (o options, err error) {
	var usualPeers, replicatedPeers, grpcPeers []string
	for _, p := range peers {
		switch {
		case p.replicated:
			replicatedPeers = append(replicatedPeers, p.name)
		case p.grpc:
			grpcPeers = append(grpcPeers, p.name)
		default:
			usualPeers = append(usualPeers, p.name)
		}
	}
	usualPeers = append(usualPeers, "fio")
	allPeers := slices.Concat(usualPeers, replicatedPeers, grpcPeers)
	flags := pflag.NewFlagSet("peers", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() {
		_, _ = fmt.Fprintf(help, "Install uringmq's peers, measure them beside it, and print Markdown tables.\n"+
			"Needs go, java, mvn and fio.\n\nUsage:\n  go run . [flags]\n\nFlags:\n%s", flags.FlagUsages())
	}
	peerNames := flags.StringSlice("peers", usualPeers, "what to measure; with a synchronous slave: "+strings.Join(replicatedPeers, ", ")+
		"; for the grpc loads, as root: "+strings.Join(grpcPeers, ", "))
	loadNames := flags.StringSlice("loads", loads.Names(allLoads), "the loads")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each peer under each load; the median counts")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "the length of a run")
	flags.DurationVar(&o.jvmWarmup, "jvm-warmup", 100*time.Second, "how long each JVM is under load before it is measured")
	runSize := flags.String("run-size", "4GiB", "a run ends early once it has sent this much")
	flags.StringVar(&o.dir, "dir", ".", "where to make, and later remove, a folder for the stores")
	flags.StringVar(&o.uringmq, "uringmq", "", "the uringmq program (default: built from the enclosing checkout)")
	flags.StringVar(&o.jsonFile, "json", "", "also write every run's figures to this file")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if err := errors.Join(checkNames("peer", *peerNames, allPeers), checkNames("load", *loadNames, loads.Names(allLoads))); err != nil {
		return o, err
	}
	o.fio = slices.Contains(*peerNames, "fio")
	o.loads = slices.DeleteFunc(slices.Clone(allLoads), func(l load) bool { return !slices.Contains(*loadNames, l.Name) })
	o.peers = slices.DeleteFunc(slices.Clone(peers), func(p *peer) bool {
		return !slices.Contains(*peerNames, p.name) || !slices.ContainsFunc(o.loads, p.takes)
	})
	size, err := humanize.ParseBytes(*runSize)
	o.runSize = int64(size)
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case len(o.peers) == 0 && !o.fio:
		return o, errors.New("none of these peers takes any of these loads")
	case o.rounds < 1:
		return o, fmt.Errorf("--rounds is %d: it must be at least 1", o.rounds)
	case o.duration < 100*time.Millisecond:
		return o, fmt.Errorf("--duration is %v: it must be at least 100ms", o.duration)
	case o.jvmWarmup < 0:
		return o, fmt.Errorf("--jvm-warmup is %v: it must not be negative", o.jvmWarmup)
	case err != nil || size < minRunSize || size > maxRunSize:
		return o, fmt.Errorf("--run-size is %q: it must be a size from 1GiB to 1PiB", *runSize)
	case o.jsonFile != "":
		return o, checkWritable(o.jsonFile)
	}
	return o, nil
}

func checkNames(kind string, chosen, known []string) error {
	if len(chosen) == 0 {
		return fmt.Errorf("no %s was chosen: use %s", kind, strings.Join(known, ", "))
	}
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: use %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}

// checkWritable finds out before the work, and without touching the file, whether the results can be saved.
func checkWritable(file string) error {
	info, err := os.Stat(file)
	switch {
	case file == "-":
		err = errors.New("standard output is for the tables")
	case errors.Is(err, os.ErrNotExist):
		err = unix.Access(filepath.Dir(file), unix.W_OK)
	case err != nil:
	case info.IsDir():
		err = unix.EISDIR
	default:
		err = unix.Access(file, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write --json %q: %w", file, err)
	}
	return nil
}
