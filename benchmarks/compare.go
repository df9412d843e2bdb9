package benchmarks

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/loads"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

const (
	// minSegmentSize has room for the device's largest write.
	minSegmentSize = 8 << 20
	// deviceTurn is the device's time in a round, as one part in this many of a build's.
	deviceTurn = 8
)

// A Comparison sets two builds against each other, under loads from this program's generator.
type Comparison struct {
	Builds [2]report.Build
	Loads  []loads.Load
	// Backlog is stored for the loads that read one.
	SegmentSize, Backlog int64
	TLS                  bool
	// ProfileDir, if set, gets a CPU profile of the server for each turn.
	ProfileDir string
	// Log is told of each server that starts, and of each turn.
	Log func(line string)
}

// A comparer runs a Comparison. A host's speed drifts, so the builds take turns within each round.
type comparer struct {
	*run
	Comparison
	sides [2]*side
}

// CompareBuilds measures both builds under each load, for Config.Repeats rounds.
// After an error, the report has the loads that were finished.
func CompareBuilds(ctx context.Context, config Config, comparison Comparison) (*report.Report, error) {
	c := &comparer{run: &run{Config: config, progress: progress{report: func(string, float64) {}}}, Comparison: comparison}
	c.report.Comparison = &report.Comparison{A: c.Builds[0], B: c.Builds[1], TLS: c.TLS, Seconds: c.Duration.Seconds()}
	switch {
	case c.Repeats < 1 || c.Repeats > maxRepeats:
		return &c.report, inRange("rounds", c.Repeats, 1, maxRepeats)
	case c.SegmentSize < minSegmentSize:
		return &c.report, errors.New("--segment-size must be at least 8MiB")
	case c.Backlog <= 0:
		return &c.report, errors.New("--backlog must be positive")
	}
	err := c.within(ctx, func() error {
		if err := c.setUp(); err != nil {
			return err
		}
		for i, l := range c.Loads {
			newStores := i == 0 || l.Flush != c.Loads[i-1].Flush || l.HasBacklog()
			if err := c.measureLoad(ctx, l, newStores); err != nil {
				return fmt.Errorf("%s: %w", l.Name, err)
			}
		}
		return nil
	})
	return &c.report, err
}

// setUp makes the sides, and checks that every load fits on the disk.
func (c *comparer) setUp() (err error) {
	var tlsFlags []string
	if c.TLS {
		if c.Identity, tlsFlags, err = selfSign(c.work); err != nil {
			return err
		}
	}
	if c.ProfileDir != "" {
		if err := os.MkdirAll(c.ProfileDir, 0o777); err != nil {
			return err
		}
	}
	for i, name := range []string{"A", "B"} {
		own := *c.run
		own.work, own.budget = filepath.Join(c.work, name), c.budget/2
		own.Executable, own.serveFlags = c.Builds[i].Program, slices.Concat(tlsFlags, strings.Fields(c.Builds[i].Flags))
		if c.ProfileDir != "" {
			own.serveFlags = append(own.serveFlags, "--pprof")
		}
		c.sides[i] = &side{name: name, run: &own}
	}
	for _, l := range c.Loads {
		if _, err := c.sides[0].run.newTrial(c.caseOf(l)); err != nil {
			return fmt.Errorf("%s, for each of the two builds: %w", l.Name, err)
		}
	}
	return nil
}

func (c *comparer) caseOf(l loads.Load) Case {
	x := Case{
		Layer: Broker, Workload: Workload(l.Kind), Policy: Policy{Flush: flush.Mode(l.Flush), Interval: store.DefaultFlushInterval},
		IO: disk.Auto, Compression: segment.Off, Size: l.Size, Batch: l.Batch, Topics: l.Topics, Queues: l.Queues,
		Producers: l.Connections, InFlight: l.InFlight, Consumers: l.Pullers, Rate: l.Rate, segmentSize: c.SegmentSize, reused: true,
	}
	if l.HasBacklog() {
		x.Backlog = c.Backlog
	}
	return x
}

// measureLoad gives each load new processes, so that their memory is that load's alone.
func (c *comparer) measureLoad(ctx context.Context, l loads.Load, newStores bool) (err error) {
	for _, s := range c.sides {
		if s.trial, err = s.run.newTrial(c.caseOf(l)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.blame(s.stop())) }()
	}
	if newStores {
		var group errgroup.Group
		for _, s := range c.sides {
			group.Go(func() error { return s.blame(s.renewStore(ctx)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	for _, s := range c.sides {
		if err := s.start(ctx); err != nil {
			return s.blame(err)
		}
	}
	result := report.LoadComparison{Load: l}
	for round := range c.Repeats {
		if err := c.runRound(ctx, &result, round); err != nil {
			return err
		}
	}
	for _, s := range c.sides {
		if err := s.readBack(ctx); err != nil {
			return s.blame(err)
		}
	}
	c.report.Comparison.Add(result)
	return nil
}

func (c *comparer) runRound(ctx context.Context, result *report.LoadComparison, round int) error {
	l := result.Load
	var turns [2]report.Turn
	// The builds also take turns at going first.
	for _, i := range []int{round % 2, 1 - round%2} {
		s, profile := c.sides[i], ""
		if c.ProfileDir != "" {
			profile = filepath.Join(c.ProfileDir, fmt.Sprintf("%s-%s-%d.pprof", l.Name, s.name, round+1))
		}
		if err := s.resume(ctx); err != nil {
			return s.blame(err)
		}
		c.Log(fmt.Sprintf("%s, round %d of %d: %s, pid %d", l.Name, round+1, c.Repeats, s.name, s.trial.subject.process))
		measured, err := s.takeTurn(ctx, profile)
		if err != nil {
			return s.blame(err)
		}
		turns[i] = report.NewTurn(l.Kind, measured)
	}
	result.A, result.B = append(result.A, turns[0]), append(result.B, turns[1])
	// The device sets no limit to a fixed rate, or to reads from memory.
	if l.Kind == loads.Tail || l.Kind == loads.Pull {
		return nil
	}
	rate, err := c.deviceRate(ctx, l)
	result.Device = append(result.Device, rate)
	return err
}

// deviceRate is how many of a load's messages a second the device writes over an old file or, for a backlog, reads.
func (c *comparer) deviceRate(ctx context.Context, l loads.Load) (rate float64, err error) {
	t := &trial{run: c.run, Case: c.caseOf(l), dir: filepath.Join(c.work, string(Device)), bodies: c.sides[0].trial.bodies}
	if l.HasBacklog() {
		t.InFlight = maxInFlight // for the largest blocks
	}
	_, statErr := os.Stat(t.dir)
	err = withDeviceWriter(t, func(w *deviceWriter) (err error) {
		w.files = 1
		if statErr != nil {
			if err := w.fillFiles(ctx); err != nil {
				return err
			}
		}
		var summary load.Summary
		if l.HasBacklog() {
			summary, err = w.readFor(ctx, c.Duration/deviceTurn)
		} else {
			summary, err = w.writeFor(ctx, c.Duration/deviceTurn, math.MaxInt64)
		}
		rate = summary.PerSecond()
		return err
	})
	return rate, err
}
