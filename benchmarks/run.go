// Package benchmarks measures a host at three layers: the raw device, the
// engine in process, and the broker over TCP. It serves `uringmq bench`, and
// is not an API of its own.
package benchmarks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/tools/doctor"
)

// A run is one command: its folder, its trials, and the report that they fill.
type run struct {
	Config
	report report.Report
	work   string
	// diskDir is the directory in /sys of the disk under work. It is empty if unknown, and with a target.
	diskDir string
	// budget is the disk that one trial may use.
	budget   int64
	progress progress
	// sweeping is set in a comparison of flush policies.
	sweeping bool
}

// A plan is a case, and how often to measure it.
type plan struct {
	Case
	repeats int
	runs    []report.Result
}

// Run measures base at each of the layers, numbers in flight and rates. With no
// layers it takes all that can run the workload. If the goal bounds p99, it then
// searches for the highest rate at which the last layer keeps that. If acknowledged
// messages were lost it returns the report so far, and an error.
func Run(ctx context.Context, config Config, base Case, layers []Layer, inFlight []int, rates []float64) (*report.Report, error) {
	if config.Target != "" {
		layers = []Layer{remote}
	} else if len(layers) == 0 {
		base.Rate = slices.Max(rates)
		layers = slices.DeleteFunc(slices.Clone(Layers), func(l Layer) bool { return l == Device && !base.fitsDevice() })
	}
	var plans []plan
	for _, base.InFlight = range inFlight {
		for _, base.Rate = range rates {
			for _, base.Layer = range layers {
				plans = append(plans, plan{Case: base, repeats: config.Repeats})
			}
		}
	}
	r := &run{Config: config, progress: progress{report: config.Progress}}
	searching := r.Goal.MaxP99 > 0
	if searching {
		if base.Layer == Device || base.Workload.traits().readsOnly {
			return &r.report, errors.New("--max-p99 searches over rates of sends, so it needs the engine or a broker, and a workload that sends")
		}
		r.progress.total = (len(ladder) + maxSteps) * r.Repeats
	}
	err := r.within(ctx, func() error {
		if err := r.measure(ctx, plans); err != nil || !searching {
			return err
		}
		closedLoop := len(plans)
		err := r.search(ctx, base, r.report.Results[closedLoop-1].MessagesPerSec)
		slices.SortFunc(r.report.Results[closedLoop:], func(a, b report.Result) int { return cmp.Compare(a.Rate, b.Rate) })
		return err
	})
	results := r.report.Results
	for i := range results {
		device := slices.IndexFunc(results, func(x report.Result) bool { return x.Layer == string(Device) && x.InFlight == results[i].InFlight })
		if device >= 0 {
			results[i].DeviceShare = results[i].DiskBytesPerSec / results[device].DiskBytesPerSec
		}
	}
	if err == nil {
		r.report.Verdict = r.report.Judge()
	}
	return &r.report, err
}

// within examines the host, and runs job with a folder that it removes afterwards.
func (r *run) within(ctx context.Context, job func() error) (err error) {
	if err := r.check(); err != nil {
		return err
	}
	if r.work, err = os.MkdirTemp(r.Dir, "uringmq-bench-"); err != nil {
		return fmt.Errorf("cannot make a folder in %s: %w", r.Dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.work)) }()
	if info, ok := debug.ReadBuildInfo(); ok {
		r.report.Build = info.Main.Version
	}
	r.report.Time, r.report.Goal = time.Now().UTC().Truncate(time.Second), r.Goal
	if r.report.Host, err = doctor.Examine(ctx, r.work); err != nil {
		return err
	}
	mount, err := host.Describe(r.report.Host.Dir)
	if err != nil {
		return err
	}
	r.report.Host.Dir = filepath.Dir(r.report.Host.Dir)
	r.budget = r.MaxDisk
	if r.Target == "" {
		r.budget, r.diskDir = min(r.MaxDisk, r.report.Host.FreeBytes/2), mount.SysDir
	}
	return job()
}

// measure checks all the plans first. It then runs them in rounds, so that a
// host's drift shows as spread and favours no case.
func (r *run) measure(ctx context.Context, plans []plan) (err error) {
	for i := range plans {
		if _, err := r.newTrial(plans[i].Case); err != nil {
			return err
		}
		r.progress.total += plans[i].repeats
	}
	defer func() {
		for _, p := range plans {
			if len(p.runs) > 0 {
				r.report.Results = append(r.report.Results, report.Median(p.runs))
			}
		}
	}()
	for round := range r.Repeats {
		for i := range plans {
			if round < plans[i].repeats {
				if err := r.measureOnce(ctx, &plans[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *run) measureOnce(ctx context.Context, p *plan) error {
	var result report.Result
	err := r.try(p.Case, func(t *trial) (err error) {
		if t.Layer == Device {
			result, err = measureDevice(ctx, t)
		} else {
			result, err = t.measure(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	p.runs = append(p.runs, result)
	if result.Lost > 0 {
		return fmt.Errorf("the %s layer lost %d of %d acknowledged messages", p.Layer, result.Lost, result.Checked)
	}
	return nil
}

// try runs one trial, and removes its files.
func (r *run) try(c Case, job func(*trial) error) error {
	t, err := r.newTrial(c)
	if err == nil {
		r.progress.layer = c.Layer
		t.makeBodies()
		err = errors.Join(job(t), os.RemoveAll(t.dir))
	}
	r.progress.done++
	if err != nil {
		return fmt.Errorf("the %s layer: %w", c.Layer, err)
	}
	return nil
}
