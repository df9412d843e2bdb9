package benchmarks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

const (
	// DefaultSegmentSize is below a store's default, so that a short run rolls over
	// and most of it reads back from sealed segments, which is quicker.
	DefaultSegmentSize = 128 << 20
	// reusedSegments is the retention of a run that reuses them.
	reusedSegments = 5
	// spareSegments are the one that is prepared, and the unfilled rest of the last.
	spareSegments = 2
	// These bound what a message takes beside its body, with its entries in the
	// queue and the index, and what a queue's folder and first block take.
	messageOverhead, keyOverhead, queueOverhead = 256, 64, 8 << 10
)

// A trial is one measurement of one case.
type trial struct {
	*run
	Case
	dir    string
	bodies load.Bodies
	// storedSize bounds the disk that a message takes, and maxMessages follows from it.
	storedSize, maxMessages int64

	subject   *subject
	generator *load.Generator
	backlog   load.Backlog
}

// newTrial checks a case, and that it fits on the disk.
func (r *run) newTrial(c Case) (*trial, error) {
	largest := c.Size
	if lines := load.Bodies(r.Payload.Lines); len(lines) > 0 {
		c.Size, largest = lines.Sizes()
	}
	if err := c.complete(); err != nil {
		return nil, err
	}
	t := &trial{run: r, Case: c, dir: filepath.Join(r.work, string(c.Layer)), storedSize: int64(c.Size + messageOverhead + c.Keys*keyOverhead)}
	if batch := c.Batch * (largest + messageOverhead + c.Keys*keyOverhead); c.Batch > 1 && batch > record.DefaultMaxBodySize {
		return nil, fmt.Errorf("a batch of %d messages can take %s, and the limit is 4 MiB", c.Batch, humanize.IBytes(uint64(batch)))
	}
	if c.Flush == flush.Each {
		t.storedSize += segment.BatchHeaderSize
	}
	fixed := spareSegments*c.segmentSize + int64(c.allQueues()*queueOverhead)
	need := fixed + c.Backlog + max(c.segmentSize, 2*int64(c.InFlight)*t.storedSize)
	t.maxMessages = (r.budget - fixed) / t.storedSize
	if c.reused {
		// A small message's queue and index entries can take half as much as its record.
		need, t.maxMessages = fixed+c.options().RetentionSize*3/2, math.MaxInt64
	}
	switch {
	case need > r.MaxDisk:
		return nil, fmt.Errorf("this load needs --max-disk %s or more", humanize.IBytes(uint64(need)))
	case need > r.budget:
		return nil, fmt.Errorf("%s has %s free, and this load needs %s, since it uses at most half",
			r.Dir, humanize.IBytes(uint64(r.report.Host.FreeBytes)), humanize.IBytes(2*uint64(need)))
	}
	return t, nil
}

func (t *trial) payload() string {
	if t.compressible && t.Payload.Name == RandomPayload {
		return JSONPayload
	}
	return t.Payload.Name
}

func (t *trial) makeBodies() {
	switch {
	case len(t.Payload.Lines) > 0:
		t.bodies = t.Payload.Lines
	case t.payload() == JSONPayload:
		t.bodies = load.JSONBodies(t.Size, t.Seed)
	default:
		t.bodies = load.RandomBodies(t.Size, t.Seed)
	}
}

func (t *trial) settings(backend string) report.Settings {
	s := report.Settings{
		Layer: string(t.Layer), Workload: string(t.Workload), Reused: t.reused, Payload: t.payload(), Size: t.Size, Keys: t.Keys, Batch: t.Batch,
		Queues: t.Queues, Producers: t.Producers, InFlight: t.InFlight, Rate: t.Rate, Consumers: t.Consumers,
	}
	if t.Topics > 1 {
		s.Topics = t.Topics
	}
	if len(t.Payload.Lines) > 0 {
		s.Payload = "lines of " + filepath.Base(s.Payload)
	}
	if t.Layer != remote && t.Layer != Device && t.Compression != segment.Off {
		s.Compression = string(t.Compression)
	}
	if t.Layer != remote {
		s.Backend, s.Flush, s.Policy = backend, string(t.Flush), t.name()
	}
	return s
}

// begin starts the subject and makes its generator. Whatever it returns, end must follow.
func (t *trial) begin(ctx context.Context, start func(context.Context) (*subject, error)) (err error) {
	if t.subject, err = start(ctx); err == nil {
		t.generator, err = load.New(ctx, load.Spec{
			Topics: t.subject.topics, Queues: t.allQueues(), Bodies: t.bodies, Keys: t.Keys,
			Producers: t.Producers, InFlight: t.InFlight, Batch: t.Batch, Seed: t.Seed,
		}, t.subject)
	}
	return err
}

func (t *trial) end() (err error) {
	if t.subject != nil {
		err, t.subject = t.subject.stop(), nil
	}
	return err
}

// restart leaves the subject with nothing of the store in memory or in the page cache.
func (t *trial) restart(ctx context.Context) (err error) {
	if err = t.end(); err == nil {
		err = proc.Evict(t.dir)
	}
	if err == nil {
		t.subject, err = t.launcher().start(ctx)
	}
	return err
}

// prepare starts the subject, stores its backlog and warms it up.
func (t *trial) prepare(ctx context.Context) error {
	if err := t.begin(ctx, t.launcher().start); err != nil {
		return err
	}
	if t.Layer == remote {
		t.report.Target = "The broker at " + t.subject.address
	}
	if t.Backlog > 0 {
		if err := t.fill(ctx); err != nil {
			return err
		}
	}
	if t.Workload == Backlog || t.Warmup == 0 {
		return nil
	}
	t.progress.show("warming up", 0)
	if t.Workload == Pull {
		// Direct writes leave nothing in the page cache, so the backlog is warm only once all of it has been read.
		_, err := t.backlog.Pull(ctx, t.subject, t.Consumers, maxDuration, false)
		return err
	}
	_, _, err := t.work(ctx, t.Warmup, t.maxMessages/4)
	return err
}

func (t *trial) measure(ctx context.Context) (result report.Result, err error) {
	defer func() { err = errors.Join(err, t.end()) }()
	if t.reused {
		err = t.writeThrough(ctx, Engine)
	}
	if err == nil {
		err = t.prepare(ctx)
	}
	if err == nil && t.Workload == Backlog {
		err = t.restart(ctx)
	}
	if err != nil {
		return result, err
	}
	if result, err = t.timed(ctx); err != nil || !t.ReadBack {
		return result, err
	}
	if t.Layer == Engine {
		if err := t.restart(ctx); err != nil {
			return result, err
		}
	}
	result.Checked = t.generator.Acknowledged()
	result.Lost, err = t.generator.ReadBack(ctx, t.subject, t.reused, t.progress.showReading)
	return result, err
}

// timed runs the workload on the clock.
func (t *trial) timed(ctx context.Context) (result report.Result, err error) {
	// Hundreds of connections, and their handshakes, would show in the CPU for a message.
	if !t.Workload.traits().readsOnly {
		if err := t.generator.Connect(ctx, t.subject); err != nil {
			return result, err
		}
		defer t.generator.Disconnect()
	}
	before, err := t.subject.usage(ctx)
	if err != nil {
		return result, err
	}
	quota := t.maxMessages - t.generator.Acknowledged()
	// A shorter run would end, and sync, before the policy has had to.
	duration := max(t.Duration, t.minDuration())
	stopShowing, peakMemory := t.progress.showTimed("measuring", duration), t.subject.process.WatchMemory()
	stopWatching := proc.WatchHost(t.subject.process, t.diskDir)
	main, read, err := t.work(ctx, duration, quota)
	conditions := stopWatching()
	stopShowing()
	memory := peakMemory()
	after, usageErr := t.subject.usage(ctx)
	if err = cmp.Or(err, usageErr); err != nil {
		return result, err
	} else if main.Messages == 0 {
		return result, errors.New("nothing was done in that time: raise --duration")
	}

	result = newResult(t.settings(after.backend), main, after.minus(before))
	result.PeakMemoryBytes, result.ConditionsByRun = memory, []report.Conditions{conditions}
	// Batch headers and padding count as messages here, which errs on the safe side.
	logged := int64(load.LoggedSize(load.Spec{Topics: t.subject.topics, Keys: t.Keys}, t.Size))
	result.PeakUnsyncedMessages = (result.PeakUnsyncedBytes + logged - 1) / logged
	if read.Messages > 0 {
		result.Consumed, result.ConsumedPerSec, result.ReadLatency = read.Messages, read.PerSecond(), read.Latency
	}
	if t.Workload.traits().readsOnly {
		result.Consumed, result.ConsumedPerSec = result.Messages, result.MessagesPerSec
		result.DiskBytesPerSec, result.WrittenPerPayloadByte, result.SyncsPerSec, result.MessagesPerSync = 0, 0, 0, 0
	} else if main.Messages+main.Errors+int64(t.Producers*t.Batch) > quota {
		result.Notes = append(result.Notes, endedEarly)
	}
	return result, nil
}

const endedEarly = "it used up its share of the disk and ended early; raise --max-disk, or use --workload reuse"

func (t *trial) minDuration() time.Duration {
	if t.sweeping && !t.Flush.Durable() {
		return t.Interval * 3 / 2
	}
	return 0
}
