package load

import (
	"cmp"
	"context"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/uringmq/uringmq/benchmarks/internal/pace"
)

// Above burstRate requests a second, a pacer sleeps for at least burstSleep and then sends all that are due.
// A wake-up and a write for each request would take a core, and on a small host hold up the broker for far longer.
const (
	burstRate  = 20_000
	burstSleep = 150 * time.Microsecond
)

// A pacer sends on a fixed schedule, for all the producers. A request that has
// to wait, for a slot or for the pacer, still counts from its time in the
// schedule, so a stall shows in every request that it held up.
type pacer struct {
	*Generator
	limits   Limits
	lanes    []lane
	minSleep time.Duration
	// lateness is how long after its time each request was taken up.
	lateness *hdrhistogram.Histogram
}

// A lane passes a producer's slots between the pacer and the goroutine that takes the responses.
type lane struct {
	*producer
	free chan int
	sent chan struct{}
}

func (g *Generator) newPacer(limits Limits) *pacer {
	pc := &pacer{Generator: g, limits: limits, lateness: newHistogram()}
	if limits.Rate > burstRate*float64(g.Batch) {
		pc.minSleep = burstSleep
	}
	for _, p := range g.producers {
		l := lane{p, make(chan int, len(p.window)), make(chan struct{}, len(p.window))}
		for slot := range p.window {
			l.free <- slot
		}
		pc.lanes = append(pc.lanes, l)
	}
	return pc
}

// run sends at least one request, however late it begins.
func (pc *pacer) run(ctx context.Context, quota int64, meter *Meter) error {
	defer func() {
		for _, l := range pc.lanes {
			close(l.sent)
		}
	}()
	defer pace.Precisely()()
	began, interval := pc.now(), float64(time.Second)*float64(pc.Batch)/pc.limits.Rate
	scheduled := max(int64(float64(pc.limits.Duration)/interval), 1)
	for n := range min(scheduled, quota) {
		due, l := began+time.Duration(float64(n)*interval), &pc.lanes[n%int64(len(pc.lanes))]
		if now := pc.now(); n > 0 && now > began+pc.limits.Duration+pace.MaxSleep {
			meter.miss(scheduled-n, int64(pc.Batch), now-due, now-began-pc.limits.Duration)
			return pc.flush()
		}
		slot, err := pc.await(ctx, l, due)
		if err != nil {
			return err
		} else if n > 0 && isClosed(pc.limits.Stop) {
			return pc.flush()
		}
		_ = pc.lateness.RecordValue(int64(min(pc.now()-due, maxLatency))) // it fails only outside these bounds
		if err := l.send(slot, due); err != nil {
			return err
		}
		l.sent <- struct{}{}
	}
	// The last request has its share of the time too.
	_, err := pc.await(ctx, &pc.lanes[0], began+min(time.Duration(float64(min(scheduled, quota))*interval), pc.limits.Duration))
	return cmp.Or(err, pc.flush())
}

// await returns a free slot of the lane, no sooner than due.
func (pc *pacer) await(ctx context.Context, l *lane, due time.Duration) (int, error) {
	if len(l.free) == 0 || pc.now() < due {
		if err := pc.flush(); err != nil {
			return 0, err
		}
	}
	if now := pc.now(); now < due {
		pace.SleepUntil(ctx, pc.began.Add(max(due, now+pc.minSleep)))
	}
	select {
	case slot := <-l.free:
		return slot, ctx.Err()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (pc *pacer) flush() error {
	for _, l := range pc.lanes {
		if err := l.link.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) collect() error {
	for range l.sent {
		slot, _, err := l.receive(l.link.wait)
		if err != nil {
			return err
		}
		l.free <- slot
		if len(l.sent) == 0 {
			l.recorder.flush()
		}
	}
	return nil
}
