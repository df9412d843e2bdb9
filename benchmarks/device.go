package benchmarks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/uringmq/uringmq/benchmarks/internal/load"
	"github.com/uringmq/uringmq/benchmarks/internal/proc"
	"github.com/uringmq/uringmq/benchmarks/report"
	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A deviceWriter writes what the other layers would if they cost nothing: all
// the messages in flight as one write, up to the engine's largest, one write at
// a time, into files like the store's segments.
type deviceWriter struct {
	*trial
	disk     *disk.Disk
	block    []byte
	perWrite int64
	// files is how many there are before the first is written again.
	files         int64
	writes, syncs int64
}

func withDeviceWriter(t *trial, use func(*deviceWriter) error) (err error) {
	if err := os.MkdirAll(t.dir, 0o750); err != nil {
		return err
	}
	d, _, err := disk.Open(t.dir, t.IO)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	logged := load.LoggedSize(load.Spec{Topics: load.Topics{topicName}, Keys: t.Keys}, t.Size)
	w := deviceWriter{trial: t, disk: d, perWrite: int64(min(t.InFlight, max(flush.FullBatch/logged, 1))), files: math.MaxInt64}
	if t.Flush == flush.Each {
		w.perWrite = int64(t.Batch)
	}
	buffer, err := disk.NewBuffer(int(disk.AlignUp(w.perWrite * int64(logged))))
	if err != nil {
		return err
	}
	defer buffer.Free()
	w.block = buffer.Bytes
	for at, i := 0, 0; at < len(w.block); i++ {
		at += copy(w.block[at:], t.bodies[i%len(t.bodies)])
	}
	return use(&w)
}

func measureDevice(ctx context.Context, t *trial) (result report.Result, err error) {
	err = withDeviceWriter(t, func(w *deviceWriter) (err error) {
		result, err = w.measure(ctx)
		return err
	})
	return result, err
}

func (w *deviceWriter) measure(ctx context.Context) (result report.Result, err error) {
	maxWrites := (w.budget/w.segmentSize - 1) * w.perFile()
	if w.reused {
		w.files, maxWrites = reusedSegments, math.MaxInt64
		err = w.fillFiles(ctx)
	}
	if err == nil && w.Warmup > 0 {
		w.progress.show("warming up", 0)
		_, err = w.writeFor(ctx, w.Warmup, maxWrites/4)
	}
	if err == nil {
		result, err = w.timed(ctx, maxWrites)
	}
	if err == nil && w.ReadBack {
		result.Checked, result.Lost, err = w.readBack(ctx)
	}
	return result, err
}

func (w *deviceWriter) perFile() int64 { return w.segmentSize / int64(len(w.block)) }

// locate returns the file and the position of the nth write.
func (w *deviceWriter) locate(n int64) (string, int64) {
	return filepath.Join(w.dir, disk.NumberedName(n/w.perFile()%w.files)), n % w.perFile() * int64(len(w.block))
}

// number marks both ends of the block as those of the nth write.
func (w *deviceWriter) number(n int64) {
	binary.BigEndian.PutUint64(w.block, uint64(n))
	binary.BigEndian.PutUint64(w.block[len(w.block)-8:], uint64(n))
}

// fillFiles writes each file once, in large writes.
func (w *deviceWriter) fillFiles(ctx context.Context) error {
	w.progress.show("writing the files through", 0)
	filler := &deviceWriter{trial: w.trial, disk: w.disk, block: disk.Aligned(flush.FullBatch), files: math.MaxInt64}
	copy(filler.block, load.RandomBodies(flush.FullBatch, w.Seed)[0])
	_, err := filler.writeFor(ctx, maxDuration, w.files*filler.perFile())
	return err
}

func (w *deviceWriter) timed(ctx context.Context, maxWrites int64) (report.Result, error) {
	defer w.progress.showTimed("measuring", w.Duration)()
	writes, syncs := w.writes, w.syncs
	before, beforeErr := self.CPU()
	stopWatching := proc.WatchHost(self, w.diskDir)
	summary, err := w.writeFor(ctx, w.Duration, maxWrites)
	conditions := stopWatching()
	after, afterErr := self.CPU()
	used := usage{syncs: w.syncs - syncs, logBytes: (w.writes - writes) * int64(len(w.block)), cpu: after - before}
	result := newResult(w.settings(string(w.disk.Backend())), summary, used)
	result.ConditionsByRun = []report.Conditions{conditions}
	if w.writes >= maxWrites {
		result.Notes = append(result.Notes, endedEarly)
	}
	return result, cmp.Or(err, beforeErr, afterErr)
}

// writeFor makes at least one write, and goes on until the time is up or there have been maxWrites in all.
func (w *deviceWriter) writeFor(ctx context.Context, duration time.Duration, maxWrites int64) (_ load.Summary, err error) {
	began, meter := time.Now(), load.NewMeter(duration)
	more := func() bool { return w.writes < maxWrites && time.Since(began) < duration && ctx.Err() == nil }
	for first := true; err == nil && (first || more()); first = false {
		path, position := w.locate(w.writes)
		mode := disk.Writable
		if position == 0 && w.files == math.MaxInt64 {
			mode = disk.Create
		}
		err = disk.With(w.disk, path, mode|disk.Direct, func(f disk.File) error {
			if err := f.Allocate(w.segmentSize); err != nil {
				return err
			}
			return w.writeFile(f, meter, more)
		})
	}
	return meter.Stop(), cmp.Or(err, ctx.Err())
}

func (w *deviceWriter) writeFile(f disk.File, meter *load.Meter, more func() bool) error {
	for synced, last := time.Now(), false; !last; {
		_, position := w.locate(w.writes)
		write := disk.Op{Kind: disk.Write, File: f, Buf: w.block, Offset: position}
		if w.Flush.Durable() {
			write.Kind = disk.WriteDurable
			w.syncs++
		}
		w.number(w.writes)
		started := time.Now()
		if err := w.disk.Writes.Do([]disk.Op{write}); err != nil {
			return err
		}
		meter.Add(w.perWrite, w.perWrite*int64(w.Size), time.Since(started))
		w.writes++
		last = w.writes%w.perFile() == 0 || !more()
		if !w.Flush.Durable() && (last || time.Since(synced) >= w.Interval) {
			if err := f.Sync(); err != nil {
				return err
			}
			synced, w.syncs = time.Now(), w.syncs+1
		}
	}
	return nil
}

// readFor reads the blocks of files that are full, in order and one at a time, until the time is up.
func (w *deviceWriter) readFor(ctx context.Context, duration time.Duration) (load.Summary, error) {
	began, meter := time.Now(), load.NewMeter(duration)
	for n := int64(0); n == 0 || time.Since(began) < duration && ctx.Err() == nil; n++ {
		path, position := w.locate(n)
		if err := w.disk.ReadBatch(path, []disk.Op{{Buf: w.block, Offset: position}}); err != nil {
			return load.Summary{}, err
		}
		meter.Add(w.perWrite, w.perWrite*int64(w.Size))
	}
	return meter.Stop(), ctx.Err()
}

// readBack counts the messages of the writes that were not overwritten, and of those that do not read as they were written.
func (w *deviceWriter) readBack(ctx context.Context) (checked, lost int64, err error) {
	read, first := disk.Aligned(len(w.block)), int64(0)
	if w.reused {
		first = max(w.writes-w.files*w.perFile(), 0)
	}
	for n := first; n < w.writes && ctx.Err() == nil; n++ {
		path, position := w.locate(n)
		if err := w.disk.ReadBatch(path, []disk.Op{{Buf: read, Offset: position}}); err != nil {
			return 0, 0, err
		}
		w.number(n)
		if !bytes.Equal(read, w.block) {
			lost += w.perWrite
		}
		w.progress.showReading(float64(n-first) / float64(w.writes-first))
	}
	return (w.writes - first) * w.perWrite, lost, ctx.Err()
}
