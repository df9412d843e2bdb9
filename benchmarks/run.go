// Package benchmarks measures a host at three layers: the raw device, the
// engine in process, and the broker over TCP. It serves `uringmq bench`, and
// is not an API of its own.
package benchmarks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/internal/tools/doctor"
)

// A run is one command: its folder, its trials, and the report that they fill.
type run struct {
	Config
	report report.Report
	work   string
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
// layers it takes all that can run the workload. If acknowledged messages were
// lost it returns the report so far, and an error.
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
	err := r.within(ctx, func() error { return r.measure(ctx, plans) })
	results := r.report.Results
	for i := range results {
		device := slices.IndexFunc(results, func(x report.Result) bool { return x.Layer == string(Device) && x.InFlight == results[i].InFlight })
		if device >= 0 {
			results[i].DeviceShare = results[i].DiskBytesPerSec / results[device].DiskBytesPerSec
		}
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
	r.report.Time = time.Now().UTC().Truncate(time.Second)
	if r.report.Host, err = doctor.Examine(ctx, r.work); err != nil {
		return err
	}
	r.report.Host.Dir = filepath.Dir(r.report.Host.Dir)
	r.budget = r.MaxDisk
	if r.Target == "" {
		r.budget = min(r.MaxDisk, r.report.Host.FreeBytes/2)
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
