package benchmarks

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Workload is what producers and consumers do. `uringmq bench --help` describes each.
type Workload string

// The workloads.
const (
	Send    Workload = "send"
	Tail    Workload = "tail"
	FanOut  Workload = "fanout"
	Backlog Workload = "backlog"
	Pull    Workload = "pull"
	Queues  Workload = "queues"
	Keys    Workload = "keys"
	Reuse   Workload = "reuse"
)

// Workloads lists them.
var Workloads = []Workload{Send, Tail, FanOut, Backlog, Pull, Queues, Keys, Reuse}

// traits are a workload's defaults, and whether it sends nothing while it is timed.
type traits struct {
	queues, keys, consumers int
	backlog                 int64
	readsOnly               bool
}

func (w Workload) traits() traits {
	return map[Workload]traits{
		Tail:    {consumers: 1},
		FanOut:  {consumers: 4},
		Backlog: {consumers: 8, backlog: 1 << 30},
		Pull:    {consumers: 8, backlog: 512 << 20, readsOnly: true},
		Keys:    {consumers: 8, backlog: 512 << 20, readsOnly: true, keys: 1},
		Queues:  {queues: 10_000},
	}[w]
}

// fill stores the backlog, as fast as the subject takes it.
func (t *trial) fill(ctx context.Context) (err error) {
	t.progress.show("storing a backlog", 0)
	if _, err := t.generator.Send(ctx, t.subject, load.Limits{Duration: maxDuration, Messages: t.Backlog / t.storedSize}); err != nil {
		return err
	}
	t.backlog, err = t.generator.Backlog(ctx, t.subject)
	return err
}

// writeThrough has a layer fill the log, until the segments ahead of the writer are expired ones.
func (t *trial) writeThrough(ctx context.Context, layer Layer) (err error) {
	const size = 256 << 10
	t.progress.show("writing the log through", 0)
	filler := &trial{run: t.run, dir: t.dir, bodies: load.RandomBodies(size, t.Seed), Case: Case{
		Layer: layer, Policy: Policy{Flush: flush.Sync, Interval: store.DefaultFlushInterval}, IO: t.IO, Compression: t.Compression,
		Backlog: t.Backlog, segmentSize: t.segmentSize, reused: true, Topics: 1, Queues: 1, Batch: 1, Producers: 1, InFlight: 64,
	}}
	defer func() { err = errors.Join(err, filler.end()) }()
	launcher := filler.launcher()
	launcher.topic = "filler"
	if err = filler.begin(ctx, launcher.start); err == nil {
		_, err = filler.generator.Send(ctx, filler.subject, load.Limits{Duration: maxDuration, Messages: (t.options().RetentionSize + t.segmentSize) / size})
	}
	return err
}

// work runs the workload for some time. Main is what was sent or, if nothing was, what was read.
func (t *trial) work(ctx context.Context, duration time.Duration, messages int64) (main, read load.Summary, err error) {
	g, limits := t.generator, load.Limits{Duration: duration, Messages: messages, Rate: t.Rate}
	switch t.Workload {
	case Tail:
		return g.Tail(ctx, t.subject, limits, 1, t.Consumers)
	case FanOut:
		return g.Tail(ctx, t.subject, limits, t.Consumers, 1)
	case Backlog:
		return t.drain(ctx, limits)
	case Pull:
		main, err = t.backlog.Pull(ctx, t.subject, t.Consumers, duration, true)
	case Keys:
		main, err = g.Query(ctx, t.subject, t.Consumers, duration)
	default:
		main, err = g.Send(ctx, t.subject, limits)
	}
	return main, read, err
}

// drain sends only for as long as the backlog lasts, so that every send competes with it.
func (t *trial) drain(ctx context.Context, limits load.Limits) (sent, read load.Summary, err error) {
	var readErr error
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		read, readErr = t.backlog.Pull(ctx, t.subject, t.Consumers, limits.Duration, false)
	}()
	limits.Stop = drained
	sent, err = t.generator.Send(ctx, t.subject, limits)
	<-drained
	return sent, read, errors.Join(err, readErr)
}
