package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

const (
	// runWarmup lets connections and buffers settle before each run's clock starts.
	runWarmup = 300 * time.Millisecond
	// warmupSlice is how long a JVM's warm-up stays with one load.
	warmupSlice = 5 * time.Second
)

type comparison struct {
	options
	installer
	program  string
	active   []*activePeer
	disk     fio
	report   *report
	failures []error
}

// compare returns what it has measured, even with an error.
func compare(ctx context.Context, o options, progress *log.Logger) (_ *report, err error) {
	c := &comparison{options: o, installer: installer{progress: progress}, report: newReport(o)}
	if err := errors.Join(checkPrograms(o), checkDisk(o)); err != nil {
		return c.report, err
	}
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return c.report, err
	}
	if c.scratch, err = os.MkdirTemp(dir, "uringmq-peers-"); err != nil {
		return c.report, fmt.Errorf("cannot make a folder in %q: %w", o.dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(errors.Join(c.failures...), err, c.stop(allPhases), os.RemoveAll(c.scratch)) }()
	if err := c.prepare(ctx); err != nil {
		return c.report, err
	}
	for i, l := range c.loads {
		if i > 0 && l.Flush != c.loads[i-1].Flush {
			if err := c.stop(onePhase); err != nil {
				return c.report, err
			}
		}
		if err := c.measure(ctx, l); err != nil {
			return c.report, err
		}
	}
	return c.report, nil
}

func (c *comparison) prepare(ctx context.Context) (err error) {
	if c.program, err = c.installer.uringmq(ctx, c.options.uringmq); err != nil {
		return err
	}
	for _, p := range c.peers {
		active := &activePeer{peer: p}
		if p.install != nil {
			if active.installed, err = p.install(ctx, &c.installer); err != nil {
				return fmt.Errorf("install %s: %w", p.title, err)
			}
		}
		c.active = append(c.active, active)
	}
	// Its status is not 0 on a host with faults, but the facts are there all the same.
	facts, err := output(command(ctx, c.scratch, c.program, "doctor", "--dir", c.scratch, "--json"))
	if parseErr := c.report.setHost(facts); parseErr != nil {
		return errors.Join(err, parseErr)
	}
	if !c.fio {
		return nil
	}
	c.disk = fio{dir: c.scratch, freshSize: c.runSize}
	return c.disk.prepare(ctx)
}

// stop stops the servers whose lifetime is over.
func (c *comparison) stop(over lifetime) (err error) {
	for _, p := range c.active {
		if p.lifetime <= over {
			err = errors.Join(err, p.stop())
		}
	}
	return err
}

// measure runs a load's rounds. A peer that fails is left out from then on, and the others go on.
func (c *comparison) measure(ctx context.Context, l load) error {
	// A pattern is measured in the rounds of the first load that it limits.
	withFio := c.fio && limitOf(l) != nil && c.report.fioRuns(limitOf(l), written) == nil
	for round := range c.rounds + 1 {
		for _, p := range slices.Clone(c.active) {
			if !p.takes(l) {
				continue
			}
			err := c.runRound(ctx, p, l, round)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				c.exclude(p, l, err)
			}
		}
		if withFio && round > 0 {
			if err := c.measureDisk(ctx, l, round); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) exclude(p *activePeer, l load, err error) {
	err = fmt.Errorf("%s failed under %s, and was left out from then on: %w", p.name, l.Name, errors.Join(err, p.stop()))
	c.progress.Print(err)
	c.failures = append(c.failures, err)
	c.report.Failed[p.name] = l.Name
	c.active = slices.DeleteFunc(c.active, func(other *activePeer) bool { return other == p })
}

// runRound runs one peer for one round. Round 0 is for getting ready, and is not measured.
func (c *comparison) runRound(ctx context.Context, p *activePeer, l load, round int) error {
	if round == 0 {
		if err := c.warmUp(ctx, p, l.Flush); err != nil {
			return err
		}
		return c.makeQueues(ctx, p, l)
	}
	result, err := c.runTrial(ctx, p, trial{load: l, duration: c.duration, isTimed: true})
	if err == nil {
		c.report.add(p.name, l.Name, result)
		c.progress.Printf("%-12s %d/%d  %-14s %9s msg/s, p99 %s ms", l.Name, round, c.rounds, p.name, figure(result.Rate), figure(result.P99))
	}
	return err
}

// warmUp runs each coming load on a new JVM, so that its code is compiled before it is timed.
func (c *comparison) warmUp(ctx context.Context, p *activePeer, flush string) error {
	coming := slices.DeleteFunc(slices.Clone(c.loads), func(l load) bool {
		return !p.takes(l) || p.lifetime == onePhase && l.Flush != flush
	})
	for i := 0; p.jvm && p.underLoad < c.jvmWarmup; i++ {
		l := coming[i%len(coming)]
		if !hasFewQueues(l) {
			l.Name, l.Topics, l.Queues = l.Name+" on few queues", 1, loads.UsualQueues
		}
		result, err := c.runTrial(ctx, p, trial{load: l, duration: min(warmupSlice, c.jvmWarmup)})
		if err != nil {
			return fmt.Errorf("warming up with %s: %w", l.Name, err)
		}
		c.progress.Printf("warming up %s, %v of %v: %s, %s msg/s", p.name, p.underLoad.Round(time.Second), c.jvmWarmup, l.Name, figure(result.Rate))
	}
	return nil
}

// makeQueues sends to all of a load's many queues, since RocketMQ makes the files of each at its first message.
func (c *comparison) makeQueues(ctx context.Context, p *activePeer, l load) error {
	if p.lifetime == oneRun || hasFewQueues(l) {
		return nil
	}
	c.progress.Printf("making %d queues in %s, which can take a minute", l.Topics*l.Queues, p.name)
	for duration := time.Second; duration < timeout; duration *= 4 {
		if result, err := c.runTrial(ctx, p, trial{load: l, duration: duration}); err != nil || result.Messages >= 2*int64(l.Topics*l.Queues) {
			return err
		}
	}
	return errors.New("it is too slow to reach every queue")
}

// runTrial runs one trial with the host to itself.
func (c *comparison) runTrial(ctx context.Context, p *activePeer, t trial) (sample, error) {
	t.warmup, t.maxBytes = min(runWarmup, t.duration), c.runSize
	if err := p.resume(ctx, c.scratch, c.program, t.Flush); err != nil {
		return sample{}, err
	}
	if err := syncFileSystem(c.scratch); err != nil {
		return sample{}, err
	}
	began := time.Now()
	result, err := p.server.run(ctx, t)
	if err != nil {
		return sample{}, errors.Join(err, p.deployment.broker().alive())
	}
	p.underLoad += time.Since(began)
	return result, p.pause(ctx)
}

func (c *comparison) measureDisk(ctx context.Context, l load, round int) error {
	for _, state := range limitOf(l).states {
		if err := syncFileSystem(c.scratch); err != nil {
			return err
		}
		result, err := c.disk.measure(ctx, limitOf(l), state, c.duration)
		if err != nil {
			return err
		}
		c.report.addFio(limitOf(l), state, result)
		c.progress.Printf("%-12s %d/%d  %-14s %9s MB/s", l.Name, round, c.rounds, "fio, "+state, figure(result.BytesPerSec/1e6))
	}
	return nil
}
