package benchmarks

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/child"
)

const topicName = "bench"

var self = proc.Process(os.Getpid())

// A subject is a running engine or broker that has the topics.
type subject struct {
	load.Target
	topics load.Topics
	// address is empty for an engine, and httpAddress for all but a child process.
	address, httpAddress string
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

// A launcher starts the subject of one trial, as often as the trial restarts it.
type launcher struct {
	config *Config
	layer  Layer
	dir    string
	// topic is the name of the one topic, or the stem of the names of several.
	topic          string
	topics, queues int
	options        store.Options
}

func (t *trial) launcher() launcher {
	return launcher{config: &t.Config, layer: t.Layer, dir: t.dir, topic: topicName, topics: t.Topics, queues: t.Queues, options: t.options()}
}

func (l launcher) start(ctx context.Context) (*subject, error) {
	switch l.layer {
	case Engine:
		return l.openEngine(ctx)
	case Broker:
		s, _, err := l.startBroker(ctx)
		return s, err
	default:
		return l.findTarget(ctx)
	}
}

func (l launcher) openEngine(ctx context.Context) (*subject, error) {
	debug.FreeOSMemory() // so that earlier trials do not count in this one's memory
	o := l.options
	s, err := engine.Open(l.dir, engine.Options{
		Flush: engine.FlushMode(o.Flush), FlushInterval: o.FlushInterval, CommitWait: o.CommitWait,
		IO: engine.Backend(o.IO), Compression: engine.Compression(o.Compression), SegmentSize: o.SegmentSize, RetentionSize: o.RetentionSize,
		AllowVolatile: true, // the report says so
		Logger:        slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	topics := load.NameTopics(l.topic, l.topics)
	target, err := load.Engine(ctx, s, topics, l.queues)
	return &subject{Target: target, topics: topics, process: self, stop: s.Close, counters: func(context.Context) (usage, error) {
		stats := s.Stats()
		return usage{backend: string(stats.Backend), syncs: stats.Syncs, logBytes: stats.BytesWritten, peakUnsynced: stats.PeakUnsyncedBytes}, nil
	}}, err
}

// startBroker runs `uringmq serve` as a process of its own.
func (l launcher) startBroker(ctx context.Context) (*subject, *child.Process, error) {
	o := l.options
	flags := []string{
		"--flush", string(o.Flush), "--flush-interval", o.FlushInterval.String(), "--commit-wait", o.CommitWait.String(), "--io", string(o.IO),
		"--compress", string(o.Compression), "--segment-size", strconv.FormatInt(o.SegmentSize, 10), "--retention-size", strconv.FormatInt(o.RetentionSize, 10),
	}
	command := child.Command(l.config.Executable, l.dir, append(flags, l.config.serveFlags...)...)
	// An older build refuses a flag that it does not know, but ignores the variable.
	command.Args = slices.DeleteFunc(command.Args, func(arg string) bool { return arg == "--allow-volatile" })
	command.Env = append(command.Env, "URINGMQ_ALLOW_VOLATILE=true")
	process, err := child.Start(ctx, command)
	if err != nil {
		return nil, nil, err
	}
	s, err := l.brokerAt(ctx, process.Broker, process.Stop)
	s.process, s.httpAddress = proc.Process(process.Pid()), process.HTTP
	return s, process, err
}

// brokerAt makes the topics. Even with an error it returns a subject, which can be stopped.
func (l launcher) brokerAt(ctx context.Context, address string, stop func() error) (*subject, error) {
	broker, topics := server{l.config.Identity, address}, load.NameTopics(l.topic, l.topics)
	s := &subject{Target: load.Broker(broker.id, address, topics), topics: topics, address: address, stop: stop, counters: broker.counters}
	return s, broker.createTopics(ctx, topics, l.queues)
}

// startOn runs a broker in this process, on a simulated device.
func (l launcher) startOn(ctx context.Context, device *simdisk.Device) (*subject, error) {
	config, ready, ended := node.OnFreePorts("/", l.options), make(chan node.Addresses, 1), make(chan error, 1)
	config.Ready = func(at node.Addresses) { ready <- at }
	config.Store.Disk, config.Store.SegmentSize = device.Boot().Disk(), simulatedSegmentSize
	serving, stop := context.WithCancel(ctx)
	go func() { ended <- node.Run(serving, config) }()
	select {
	case at := <-ready:
		return l.brokerAt(ctx, at.Broker.String(), func() error {
			stop()
			return <-ended
		})
	case err := <-ended:
		stop()
		return nil, cmp.Or(err, ctx.Err())
	}
}
