package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	probeWrites = 200
	probeTime   = time.Second
)

// A Probe is what real I/O in the directory showed.
type Probe struct {
	// Backend is what `--io auto` takes, and BackendNote why that is not io_uring.
	Backend     string `json:"auto_backend"`
	BackendNote string `json:"auto_backend_note,omitempty"`
	// DirectAlignment is what the file system asks of O_DIRECT, if it says.
	DirectAlignment int `json:"direct_io_alignment,omitempty"`
	// ReadBack says that the writes read as they were written.
	ReadBack bool `json:"read_back"`
	// The times of a durable 4 KiB write in place.
	SyncP50Millis float64 `json:"sync_p50_ms"`
	SyncMaxMillis float64 `json:"sync_max_ms"`
	// CPUBusy is the share of the host's CPU time that was in use meanwhile.
	CPUBusy float64 `json:"sync_cpu_busy,omitempty"`
}

func probe(ctx context.Context, dir string) (p Probe, err error) {
	temp, err := os.CreateTemp(dir, "uringmq-probe-*")
	if err != nil {
		return p, fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, temp.Close(), os.Remove(temp.Name())) }()
	var stat unix.Statx_t
	if unix.Statx(int(temp.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) == nil {
		p.DirectAlignment = int(stat.Dio_offset_align)
	}
	d, note, err := disk.Open(dir, disk.Auto)
	if err != nil {
		return p, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	p.Backend, p.BackendNote = string(d.Backend()), note

	written, read := disk.Aligned(probeWrites*disk.BlockSize), disk.Aligned(probeWrites*disk.BlockSize)
	var millis []float64
	before := cpuTimes()
	err = disk.With(d, temp.Name(), disk.Writable|disk.Direct, func(f disk.File) error {
		// The blocks exist before the timed writes, as those of a reused segment do.
		err := d.Writes.Do([]disk.Op{{Kind: disk.WriteDurable, File: f, Buf: written}})
		for at, began := 0, time.Now(); err == nil && at < len(written) && time.Since(began) < probeTime; at += disk.BlockSize {
			block := written[at:][:disk.BlockSize]
			_, _ = rand.Read(block) // it never fails
			started := time.Now()
			err = errors.Join(d.Writes.Do([]disk.Op{{Kind: disk.WriteDurable, File: f, Buf: block, Offset: int64(at)}}), ctx.Err())
			millis = append(millis, time.Since(started).Seconds()*1000)
		}
		return errors.Join(err, f.DropCache())
	})
	if err != nil {
		return p, err
	}
	p.CPUBusy = busyShare(before, cpuTimes())
	slices.Sort(millis)
	p.SyncP50Millis, p.SyncMaxMillis = millis[len(millis)/2], millis[len(millis)-1]
	err = d.ReadBatch(temp.Name(), []disk.Op{{Buf: read}})
	p.ReadBack = bytes.Equal(read, written)
	return p, err
}

// cpuTimes are all 0 where /proc does not have them.
func cpuTimes() procfs.CPUStat {
	kernel, err := procfs.NewDefaultFS()
	if err != nil {
		return procfs.CPUStat{}
	}
	stat, _ := kernel.Stat()
	return stat.CPUTotal
}

func busyShare(before, after procfs.CPUStat) float64 {
	busy := func(t procfs.CPUStat) float64 { return t.User + t.Nice + t.System + t.IRQ + t.SoftIRQ + t.Steal }
	used, idle := busy(after)-busy(before), after.Idle+after.Iowait-before.Idle-before.Iowait
	if used <= 0 {
		return 0
	}
	return used / (used + max(idle, 0))
}
