package benchmarks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// A Layer is one thing to measure.
type Layer string

// The layers.
const (
	Device Layer = "device"
	Engine Layer = "engine"
	Broker Layer = "broker"
	// remote is the broker of Config.Target.
	remote Layer = "target"
)

// Layers lists them from the bottom up.
var Layers = []Layer{Device, Engine, Broker}

// The limits of a run.
const (
	maxInFlight  = 1 << 16
	maxProducers = 1024
	maxConsumers = 256
	// maxTailingPulls bounds the goroutines that each wait at one queue's end.
	maxTailingPulls = 1 << 15
	maxTopics       = 10_000
	maxRepeats      = 100
	maxDuration     = time.Hour
	// connections is how many producers a broker gets by default.
	connections = 8
)

// A Policy is a way to flush that `serve` and the engine offer.
type Policy struct {
	Flush flush.Mode
	// Interval goes with the modes that are not durable, and CommitWait with flush.Sync.
	Interval, CommitWait time.Duration
}

func (p Policy) name() string {
	switch {
	case p.CommitWait > 0:
		return fmt.Sprint(p.Flush, " wait ", p.CommitWait)
	case p.Flush == flush.Async, p.Flush == flush.Memory && p.Interval != store.DefaultFlushInterval:
		return fmt.Sprint(p.Flush, " ", p.Interval)
	default:
		return string(p.Flush)
	}
}

func (p Policy) describe() report.Policy {
	d := report.Policy{Name: p.name(), Contract: p.contract(), ServeFlags: "--flush " + string(p.Flush)}
	if p.CommitWait > 0 {
		d.ServeFlags += " --commit-wait " + p.CommitWait.String()
	}
	if !p.Flush.Durable() {
		d.ServeFlags, d.IntervalMillis = d.ServeFlags+" --flush-interval "+p.Interval.String(), report.Millis(p.Interval)
	}
	return d
}

func (p Policy) contract() string {
	switch {
	case p.Flush == flush.Each:
		return "once durable, by a sync of its own"
	case p.CommitWait > 0:
		return fmt.Sprint("once durable, after gathering for ", p.CommitWait)
	case p.Flush == flush.Sync:
		return "once durable"
	case p.Flush == flush.Async:
		return fmt.Sprint("once written; syncs every ", p.Interval)
	default:
		return fmt.Sprint("once buffered; syncs every ", p.Interval)
	}
}

// A Case is one set of settings to measure. Where a count is 0, the layer or the workload chooses.
type Case struct {
	Layer    Layer
	Workload Workload
	Policy
	IO          disk.Backend
	Compression segment.Compression
	// Size is that of each body, unless the payload is a file's lines.
	Size, Keys, Batch int
	// Queues counts those of each topic.
	Topics, Queues int
	// InFlight counts messages, over all Producers.
	Producers, InFlight, Consumers int
	// Rate is in messages a second. With 0 the load is a closed loop.
	Rate float64
	// Backlog is how much is stored before a workload that reads it.
	Backlog     int64
	segmentSize int64
	// reused means that the whole log is written once before the run, so that its segments are recycled ones.
	reused bool
	// compressible replaces random bodies with JSON ones.
	compressible bool
}

// Config is what all the cases of a run share.
type Config struct {
	// Dir is where the run makes, and later removes, a folder of its own.
	Dir string
	// MaxDisk bounds that folder, or what is sent to a Target in one case.
	MaxDisk int64
	// Target is the name server of a broker to load instead of the layers. With
	// TargetPid its process is watched, and with Topic that topic is used and kept.
	Target    string
	TargetPid int
	Topic     string
	// Identity is the benchmark's at the Target. It is nil without one.
	Identity *identity.Identity

	Payload          Payload
	Seed             uint64
	Warmup, Duration time.Duration
	Repeats          int
	// Goal is what the verdict is held to.
	Goal report.Goal
	// ReadBack checks every acknowledged message after each case.
	ReadBack bool
	// Executable is the uringmq program, whose serve command is the broker.
	Executable string
	// serveFlags are added to that command.
	serveFlags []string
	// Progress is told what is being done, and how much of the whole run is over.
	Progress func(doing string, fraction float64)
}

func inRange[T int | time.Duration](flag string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("--%s is %v: it must be from %v to %v", flag, value, low, high)
	}
	return nil
}

func (c *Config) check() error {
	if c.Topic != "" {
		if err := record.CheckTopic(c.Topic); err != nil {
			return err
		}
	}
	if c.Target == "" && (c.TargetPid != 0 || c.Topic != "") {
		return errors.New("--target-pid and --topic go with --target")
	}
	return cmp.Or(inRange("duration", c.Duration, time.Millisecond, maxDuration), inRange("warmup", c.Warmup, 0, maxDuration), inRange("repeats", c.Repeats, 1, maxRepeats))
}

// complete fills in what was left open, and checks the result.
func (c *Case) complete() error {
	w := c.Workload.traits()
	c.Queues, c.Keys, c.Consumers = cmp.Or(c.Queues, w.queues, 8), cmp.Or(c.Keys, w.keys), cmp.Or(c.Consumers, w.consumers)
	c.Backlog, c.reused = cmp.Or(c.Backlog, w.backlog), c.reused || c.Workload == Reuse
	c.Topics, c.segmentSize = cmp.Or(c.Topics, 1), cmp.Or(c.segmentSize, DefaultSegmentSize)
	err := cmp.Or(
		inRange("size", c.Size, 1, record.DefaultMaxBodySize), inRange("inflight", c.InFlight, 1, maxInFlight), inRange("batch", c.Batch, 1, store.MaxReadCount),
		inRange("topics", c.Topics, 1, maxTopics), inRange("queues", c.Queues, 1, store.MaxTopicQueues), inRange("keys", c.Keys, 0, load.MaxKeys),
		inRange("producers", c.Producers, 0, maxProducers), inRange("consumers", c.Consumers, 0, maxConsumers),
		c.options().Check())
	if err != nil {
		return err
	}
	requests, overWire := c.InFlight/c.Batch, c.Layer == Broker || c.Layer == remote
	if c.Producers == 0 && overWire {
		c.Producers = max(min(connections, requests), (requests+load.MaxWindow-1)/load.MaxWindow)
	}
	c.Producers = max(c.Producers, 1)
	switch {
	case c.allQueues() > store.MaxTopicQueues:
		return fmt.Errorf("%d topics of %d queues are more than %d queues", c.Topics, c.Queues, store.MaxTopicQueues)
	case c.InFlight%c.Batch != 0:
		return fmt.Errorf("--inflight counts messages, so %d must be a multiple of the batch of %d", c.InFlight, c.Batch)
	case requests < c.Producers:
		return fmt.Errorf("%d producers need --inflight %d or more", c.Producers, c.Producers*c.Batch)
	case overWire && requests > c.Producers*load.MaxWindow:
		return fmt.Errorf("a connection holds at most %d requests in flight: raise --producers", load.MaxWindow)
	case !(c.Rate >= 0 && c.Rate <= 1e9):
		return fmt.Errorf("--rate is %v: it must be from 0, for a closed loop, to a thousand million", c.Rate)
	case c.Consumers > 0 && w.consumers == 0:
		return fmt.Errorf("the workload %s has no consumers: try --workload %s", c.Workload, Tail)
	case c.Backlog > 0 && w.backlog == 0:
		return fmt.Errorf("the workload %s has no backlog: try --workload %s", c.Workload, Backlog)
	case c.Rate > 0 && w.readsOnly:
		return fmt.Errorf("the workload %s sends nothing while it is timed, so it takes no --rate", c.Workload)
	case c.Workload == FanOut && c.Consumers*c.allQueues() > maxTailingPulls:
		return fmt.Errorf("%d groups on %d queues are more than %d pulls at once", c.Consumers, c.allQueues(), maxTailingPulls)
	case c.Layer == Device && !c.fitsDevice():
		return fmt.Errorf("the device layer runs only the workloads %s and %s, in a closed loop", Send, Reuse)
	case c.Layer == remote && slices.Contains([]Workload{Backlog, Reuse}, c.Workload):
		return fmt.Errorf("the workload %s must restart the broker, so it cannot have a --target: try %s or %s", c.Workload, Pull, Send)
	}
	return nil
}

func (c *Case) allQueues() int { return c.Topics * c.Queues }

func (c *Case) fitsDevice() bool { return (c.Workload == Send || c.Workload == Reuse) && c.Rate == 0 }

func (c *Case) options() store.Options {
	o := store.Options{Flush: c.Flush, FlushInterval: c.Interval, CommitWait: c.CommitWait, IO: c.IO, Compression: c.Compression, SegmentSize: c.segmentSize}
	if c.reused {
		o.RetentionSize = (reusedSegments + (c.Backlog+c.segmentSize-1)/c.segmentSize) * c.segmentSize
	}
	return o
}
