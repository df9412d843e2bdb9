package benchmarks

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/disk"
	"github.com/uringmq/uringmq/internal/store"
)

// device writes what the other layers would if they cost nothing: all the
// messages in flight as one write, up to the engine's largest, one write at a
// time, into freshly allocated files like a new store's segments.
func (t *trial) device(ctx context.Context) (_ Result, err error) {
	if err := os.Mkdir(t.dir, 0o750); err != nil {
		return Result{}, err
	}
	d, _, err := disk.Open(t.dir, t.IO)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	stored := t.workload.storedSize()
	perWrite := min(t.InFlight, max(flush.FullBatch/stored, 1))
	buffer, err := disk.NewBuffer(int(disk.AlignUp(int64(perWrite * stored))))
	if err != nil {
		return Result{}, err
	}
	defer buffer.Free()
	w := deviceWriter{trial: t, disk: d, block: buffer.Bytes}
	for at := 0; at < len(w.block); {
		at += copy(w.block[at:], t.workload.pool)
	}

	m := measurement{latency: newHistogram(), backend: string(d.Backend())}
	if err := w.writeAll(ctx, &m, t.maxMessages*int64(stored)/int64(len(w.block))); err != nil {
		return Result{}, err
	}
	m.messages, m.diskBytes = w.writes*int64(perWrite), w.writes*int64(len(w.block))
	bad, err := w.readBack(ctx)
	m.lost = bad * int64(perWrite)
	return t.result(m), err
}

type deviceWriter struct {
	*trial
	disk   *disk.Disk
	block  []byte
	writes int64
}

// place returns the file and the position of the nth write.
func (w *deviceWriter) place(n int64) (string, int64) {
	perFile := segmentSize / int64(len(w.block))
	return filepath.Join(w.dir, disk.NumberedName(n/perFile)), n % perFile * int64(len(w.block))
}

// number marks both ends of the block as those of the nth write.
func (w *deviceWriter) number(n int64) {
	binary.BigEndian.PutUint64(w.block, uint64(n))
	binary.BigEndian.PutUint64(w.block[len(w.block)-8:], uint64(n))
}

func (w *deviceWriter) writeAll(ctx context.Context, m *measurement, maxWrites int64) error {
	defer w.showWriting()()
	began := time.Now()
	more := func() bool {
		return w.writes == 0 || w.writes < maxWrites && time.Since(began) < w.Duration && ctx.Err() == nil
	}
	for more() {
		path, _ := w.place(w.writes)
		err := disk.With(w.disk, path, disk.Create|disk.Direct, func(f disk.File) error {
			if err := f.Allocate(segmentSize); err != nil {
				return err
			}
			return w.writeFile(f, m, more)
		})
		if err != nil {
			return err
		}
	}
	m.elapsed = time.Since(began)
	return ctx.Err()
}

func (w *deviceWriter) writeFile(f disk.File, m *measurement, more func() bool) error {
	for synced, last := time.Now(), false; !last; {
		_, position := w.place(w.writes)
		write := disk.Op{Kind: disk.Write, File: f, Buf: w.block, Offset: position}
		if w.Flush == flush.Sync {
			write.Kind = disk.WriteDurable
			m.syncs++
		}
		w.number(w.writes)
		started := time.Now()
		if err := w.disk.Writes.Do([]disk.Op{write}); err != nil {
			return err
		}
		m.latency.record(time.Since(started))
		w.writes++
		_, next := w.place(w.writes)
		last = next == 0 || !more()
		if w.Flush != flush.Sync && (last || time.Since(synced) >= store.DefaultFlushInterval) {
			if err := f.Sync(); err != nil {
				return err
			}
			synced, m.syncs = time.Now(), m.syncs+1
		}
	}
	return nil
}

// readBack returns how many writes do not read as they were written.
func (w *deviceWriter) readBack(ctx context.Context) (bad int64, err error) {
	read := disk.Aligned(len(w.block))
	for n := int64(0); n < w.writes && ctx.Err() == nil; n++ {
		path, position := w.place(n)
		if err := w.disk.ReadBatch(path, []disk.Op{{Buf: read, Offset: position}}); err != nil {
			return 0, err
		}
		if w.number(n); !bytes.Equal(read, w.block) {
			bad++
		}
		w.showReading(n, w.writes)
	}
	return bad, ctx.Err()
}
