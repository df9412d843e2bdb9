package benchmarks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// A Sweep is the axes of a comparison of flush policies. Every policy runs at
// each number in flight, on the first backend and with the first size.
type Sweep struct {
	Layer                  Layer
	CommitWaits, Intervals []time.Duration
	// Backends are by default all that the host allows.
	Backends        []disk.Backend
	InFlight, Sizes []int
	// Compressions are compared under the durable policy, at the highest load, with bodies that can be compressed.
	Compressions []segment.Compression
	// Reused adds reused segments as an axis.
	Reused bool
	// Full runs every combination. Otherwise the other backends, sizes and
	// segments are tried one at a time, under one durable and one unsafe policy.
	Full bool
	// rate is the goal's. At a fixed rate every policy runs on every backend, since any pair may be the one to recommend.
	rate float64
}

// policies lists them safest first. Durable and unsafe are the two that most people choose between.
func (s *Sweep) policies() (all []Policy, durable, unsafe Policy) {
	const usual = store.DefaultFlushInterval
	durable, unsafe = Policy{Flush: flush.Sync, Interval: usual}, Policy{Flush: flush.Async, Interval: s.Intervals[0]}
	if slices.Contains(s.Intervals, usual) {
		unsafe.Interval = usual
	}
	all = []Policy{{Flush: flush.Each, Interval: usual}, durable}
	for _, wait := range s.CommitWaits {
		all = append(all, Policy{flush.Sync, usual, wait})
	}
	for _, interval := range s.Intervals {
		all = append(all, Policy{Flush: flush.Async, Interval: interval})
	}
	return append(all, Policy{Flush: flush.Memory, Interval: usual}), durable, unsafe
}

// FitInterval adds an interval of half the time that the goal lets a power cut lose. The other half is left for the sync.
func (s *Sweep) FitInterval(goal report.Goal) {
	millis := goal.MaxLossMillis
	if goal.MaxLossMessages > 0 && goal.Rate > 0 {
		millis = 1000 * float64(goal.MaxLossMessages) / goal.Rate
	}
	if half := millis / 2; half >= 1 && half < report.Millis(slices.Max(s.Intervals)) {
		s.Intervals = append(s.Intervals, time.Duration(half)*time.Millisecond)
		slices.Sort(s.Intervals)
		s.Intervals = slices.Compact(s.Intervals)
	}
}

func (s *Sweep) base() Case {
	return Case{Layer: s.Layer, Workload: Send, IO: s.Backends[0], Compression: s.Compressions[0], Size: s.Sizes[0], InFlight: slices.Max(s.InFlight), Batch: 1, Rate: s.rate}
}

func (s *Sweep) plans(repeats int, isRandom bool) (plans []plan) {
	policies, durable, unsafe := s.policies()
	base, segments := s.base(), []bool{false}
	if s.Reused {
		segments = append(segments, true)
	}
	c := base
	for _, c.reused = range segments {
		for _, c.Size = range s.Sizes {
			for _, c.IO = range s.Backends {
				departures := countTrue(c.reused, c.Size != base.Size, c.IO != base.IO && s.rate == 0)
				for _, c.Policy = range policies {
					for _, c.InFlight = range s.InFlight {
						if s.Full || departures == 0 || departures == 1 && (c.Policy == durable || c.Policy == unsafe) && (c.Size == base.Size || c.InFlight == base.InFlight) {
							plans = append(plans, plan{Case: c, repeats: repeats})
						}
					}
				}
			}
		}
	}
	c = base
	c.Policy, c.compressible = durable, true
	for _, c.Compression = range s.Compressions {
		if len(s.Compressions) > 1 && (c.Compression != base.Compression || isRandom) {
			plans = append(plans, plan{Case: c, repeats: repeats})
		}
	}
	if s.rate > 0 {
		return plans
	}
	base.Workload = Tail
	for _, base.Policy = range policies {
		p := plan{Case: base, repeats: 1}
		if base.Policy == durable || base.Policy == unsafe { // a conclusion rests on these
			p.repeats = repeats
		}
		plans = append(plans, p)
	}
	return plans
}

func countTrue(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

// checkBackends opens each backend, so that none fails minutes into the run.
func (s *Sweep) checkBackends(dir string) error {
	named := len(s.Backends) > 0
	if !named {
		s.Backends = disk.Backends
	}
	var usable []disk.Backend
	for _, backend := range s.Backends {
		d, _, err := disk.Open(dir, backend)
		if err == nil {
			usable, err = append(usable, d.Backend()), d.Close()
		}
		if err != nil && (named || backend == disk.PageCache) {
			return err
		}
	}
	s.Backends = usable
	return nil
}

// CompareFlush times the policies, and then crashes a broker twice under each.
// If one lost what it promises to keep, it returns the report and an error.
func CompareFlush(ctx context.Context, config Config, s Sweep) (*report.Report, error) {
	r := &run{Config: config, sweeping: true, progress: progress{report: config.Progress, stage: "timing the policies"}}
	s.rate = config.Goal.Rate
	if len(config.Payload.Lines) > 0 {
		s.Sizes = s.Sizes[:1]
	}
	err := r.within(ctx, func() error {
		if err := s.checkBackends(r.work); err != nil {
			return err
		}
		policies, durable, unsafe := s.policies()
		r.progress.total = 2 * len(policies)
		if err := r.measure(ctx, s.plans(r.Repeats, r.Payload.Name == RandomPayload)); err != nil {
			return err
		}
		r.progress.stage = "crashing each policy"
		c := s.base()
		c.Layer = Broker
		var broken error
		for _, c.Policy = range policies {
			p, err := r.crash(ctx, c)
			if err != nil {
				return err
			}
			r.report.Policies = append(r.report.Policies, p)
			if p.Kill.Lost > 0 && c.Flush != flush.Memory || p.PowerCut.Lost > 0 && c.Flush.Durable() {
				broken = fmt.Errorf("the policy %s lost messages that it promises to keep", p.Name)
			}
		}
		r.report.Conclude(durable.name(), unsafe.name())
		if broken == nil {
			r.report.Verdict = r.report.Judge()
		}
		return broken
	})
	return &r.report, err
}

func (r *run) crash(ctx context.Context, c Case) (p report.Policy, err error) {
	p = c.describe()
	for _, x := range r.report.Results {
		if x.Policy == p.Name && x.Size == r.report.Results[0].Size && x.Backend == string(c.IO) {
			p.PeakUnsyncedBytes = max(p.PeakUnsyncedBytes, x.PeakUnsyncedBytes)
		}
	}
	err = r.try(c, func(t *trial) (err error) {
		p.Kill, err = killUnderLoad(ctx, t)
		return err
	})
	if err == nil {
		err = r.try(c, func(t *trial) (err error) {
			p.PowerCut, err = cutPowerUnderLoad(ctx, t)
			return err
		})
	}
	return p, err
}
