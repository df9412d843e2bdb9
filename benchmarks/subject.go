package benchmarks

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/tools/child"
)

const topicName = "bench"

var self = proc.Process(os.Getpid())

// A subject is a running engine or broker that has the topic.
type subject struct {
	load.Target
	topic string
	// process is 0 if it is unknown.
	process proc.Process
	// counters returns the part of the usage that the store itself counts.
	counters func(context.Context) (usage, error)
	stop     func() error
}

func (s *subject) usage(ctx context.Context) (u usage, err error) {
	if u, err = s.counters(ctx); err == nil && s.process != 0 {
		u.written = s.process.Written()
		u.cpu, err = s.process.CPU()
	}
	if err == nil && s.process != self {
		u.generatorCPU, err = self.CPU()
	}
	return u, err
}

func (t *trial) start(ctx context.Context) (*subject, error) {
	switch t.Layer {
	case Engine:
		return t.openEngine(ctx, topicName)
	case Broker:
		s, _, err := t.startBroker(ctx)
		return s, err
	default:
		return t.findTarget(ctx)
	}
}

func (t *trial) openEngine(ctx context.Context, topic string) (*subject, error) {
	debug.FreeOSMemory() // so that earlier trials do not count in this one's memory
	o := t.options()
	s, err := engine.Open(t.dir, engine.Options{
		Flush: engine.FlushMode(o.Flush), FlushInterval: o.FlushInterval, CommitWait: o.CommitWait,
		IO: engine.Backend(o.IO), Compression: engine.Compression(o.Compression), SegmentSize: o.SegmentSize, RetentionSize: o.RetentionSize,
		AllowVolatile: true, // the report says so
		Logger:        slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	target, err := load.Engine(ctx, s, topic, t.Queues)
	return &subject{Target: target, topic: topic, process: self, stop: s.Close, counters: func(context.Context) (usage, error) {
		stats := s.Stats()
		return usage{backend: string(stats.Backend), syncs: stats.Syncs, logBytes: stats.BytesWritten, peakUnsynced: stats.PeakUnsyncedBytes}, nil
	}}, err
}

// startBroker runs `uringmq serve` as a process of its own.
func (t *trial) startBroker(ctx context.Context) (*subject, *child.Process, error) {
	o := t.options()
	process, err := child.Start(ctx, child.Command(t.Executable, t.dir,
		"--flush", string(o.Flush), "--flush-interval", o.FlushInterval.String(), "--commit-wait", o.CommitWait.String(), "--io", string(o.IO),
		"--compress", string(o.Compression), "--segment-size", strconv.FormatInt(o.SegmentSize, 10), "--retention-size", strconv.FormatInt(o.RetentionSize, 10)))
	if err != nil {
		return nil, nil, err
	}
	s, err := t.brokerAt(ctx, process.Broker, topicName, process.Stop)
	s.process = proc.Process(process.Pid())
	return s, process, err
}

// brokerAt makes the topic. Even with an error it returns a subject, which can be stopped.
func (t *trial) brokerAt(ctx context.Context, address, topic string, stop func() error) (*subject, error) {
	s := &subject{Target: load.Broker(t.Identity, address, topic), topic: topic, stop: stop, counters: func(ctx context.Context) (usage, error) {
		return t.brokerCounters(ctx, address)
	}}
	return s, t.withConn(ctx, address, func(conn *client.Conn) error { return conn.CreateTopic(ctx, topic, t.Queues) })
}

func (t *trial) withConn(ctx context.Context, address string, use func(*client.Conn) error) error {
	conn, err := client.DialAs(ctx, t.Identity, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func (t *trial) brokerCounters(ctx context.Context, address string) (u usage, err error) {
	err = t.withConn(ctx, address, func(conn *client.Conn) error {
		info, err := conn.RuntimeInfo(ctx)
		number := func(name string) int64 {
			n, _ := strconv.ParseInt(info[name], 10, 64) // only uringmq has these
			return n
		}
		u = usage{
			backend: info["uringmqBackend"], syncs: number("uringmqSyncs"),
			logBytes: number("uringmqBytesWritten"), peakUnsynced: number("uringmqPeakUnsyncedBytes"),
		}
		return err
	})
	return u, err
}

// writeThrough fills the log until the segments ahead of the writer are expired ones.
func (t *trial) writeThrough(ctx context.Context) (err error) {
	const size = 1 << 20
	t.show("writing the log through", 0)
	filler := &trial{run: t.run, dir: t.dir, bodies: load.RandomBodies(size, t.Seed), Case: Case{
		IO: t.IO, Compression: t.Compression, reused: true, Queues: 1, Batch: 1, Producers: 1, InFlight: 16,
	}}
	defer func() { err = errors.Join(err, filler.end()) }()
	if err = filler.begin(ctx, func(ctx context.Context) (*subject, error) { return filler.openEngine(ctx, "filler") }); err == nil {
		_, err = filler.generator.Send(ctx, filler.subject, load.Limits{Duration: maxDuration, Messages: (reusedSegments + 1) * segmentSize / size})
	}
	return err
}
