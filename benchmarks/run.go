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
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/disk"
	"github.com/uringmq/uringmq/internal/host"
	"github.com/uringmq/uringmq/internal/record"
)

// A Layer is one thing to measure.
type Layer string

// The layers.
const (
	Device Layer = "device"
	Engine Layer = "engine"
	Broker Layer = "broker"
)

// Layers lists them from the bottom up.
var Layers = []Layer{Device, Engine, Broker}

// ParseLayer reads a layer's name, in any letter case.
func ParseLayer(name string) (Layer, error) {
	layer := Layer(strings.ToLower(strings.TrimSpace(name)))
	if !slices.Contains(Layers, layer) {
		return "", fmt.Errorf("unknown layer %q: use device, engine or broker", name)
	}
	return layer, nil
}

const (
	maxInFlight = 1 << 16
	// segmentSize is below a store's default, so that a short run rolls over
	// and most of it reads back from sealed segments, which is quicker.
	segmentSize = 128 << 20
	// maxDiskUse bounds one layer's files. On a fast disk it ends a run early.
	maxDiskUse = 4 << 30
	minDiskUse = 3 * segmentSize
)

// Config describes a run.
type Config struct {
	// Dir is where the run makes, and later removes, a folder of its own.
	Dir    string
	Layers []Layer
	Flush  flush.Mode
	IO     disk.Backend
	// Size is that of each body, and InFlight the most unacknowledged messages.
	Size, InFlight int
	// Duration is how long each layer writes.
	Duration time.Duration
	// Executable is the uringmq program, whose serve command is the broker.
	Executable string
	// Progress hears what is being done, and how much of the whole run is over.
	Progress func(doing string, fraction float64)
}

func (c *Config) check() error {
	switch {
	case c.Size < 1 || c.Size > record.MaxBodySize:
		return fmt.Errorf("the message size is %d bytes: it must be from 1 byte to 4 MiB", c.Size)
	case c.InFlight < 1 || c.InFlight > maxInFlight:
		return fmt.Errorf("%d messages in flight: it must be from 1 to %d", c.InFlight, maxInFlight)
	case c.Duration <= 0:
		return fmt.Errorf("the duration is %v: it must be positive", c.Duration)
	}
	return nil
}

// A trial is the measurement of one layer.
type trial struct {
	*Config
	dir      string
	workload *workload
	// maxMessages keeps the trial within its share of the disk.
	maxMessages int64
	layer       Layer
	position    int
}

// Run measures the layers in turn. If acknowledged messages were lost it
// returns the report so far, and an error.
func Run(ctx context.Context, config Config) (report Report, err error) {
	if err := config.check(); err != nil {
		return report, err
	}
	work, err := os.MkdirTemp(config.Dir, "uringmq-bench-")
	if err != nil {
		return report, fmt.Errorf("cannot make a folder in %s: %w", config.Dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if report.Host, err = host.Examine(ctx, work); err != nil {
		return report, err
	}
	report.Host.Dir = filepath.Dir(report.Host.Dir)
	t := trial{Config: &config, workload: newWorkload(config.Size)}
	budget := min(report.Host.FreeBytes/2, maxDiskUse)
	if budget < minDiskUse {
		return report, fmt.Errorf("%s has %s free, and the benchmark needs %s",
			config.Dir, humanize.IBytes(uint64(report.Host.FreeBytes)), humanize.IBytes(2*minDiskUse))
	}
	t.maxMessages = (budget - 2*segmentSize) / int64(t.workload.storedSize())

	measure := map[Layer]func(context.Context) (Result, error){Device: t.device, Engine: t.engine, Broker: t.broker}
	for t.position, t.layer = range config.Layers {
		t.dir = filepath.Join(work, string(t.layer))
		result, err := measure[t.layer](ctx)
		if err = errors.Join(err, os.RemoveAll(t.dir)); err != nil {
			return report, fmt.Errorf("the %s layer: %w", t.layer, err)
		}
		if report.add(result); result.Lost > 0 {
			return report, fmt.Errorf("the %s layer lost %d of %d acknowledged messages", t.layer, result.Lost, result.Messages)
		}
	}
	return report, nil
}

// writeShare is the part of a layer's progress bar that is writing; the rest is reading back.
const writeShare = 0.7

// showWriting reports progress by the clock until the returned function is called.
func (t *trial) showWriting() (stop func()) {
	began, done, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			t.show("writing", writeShare*min(1, time.Since(began).Seconds()/t.Duration.Seconds()))
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(done)
		<-stopped
	}
}

func (t *trial) showReading(done, total int64) {
	t.show("reading back", writeShare+(1-writeShare)*float64(done)/float64(max(total, 1)))
}

func (t *trial) show(doing string, fraction float64) {
	t.Progress(string(t.layer)+": "+doing, (float64(t.position)+min(fraction, 1))/float64(len(t.Layers)))
}
