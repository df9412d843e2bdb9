package simdisk

import (
	"errors"
	"syscall"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A driver completes its operations in a random order, and not always in full.
type driver struct {
	process *Process
	queued  []queued
}

type queued struct {
	disk.Op
	tag int
}

func (d *driver) Add(op disk.Op, tag int) error {
	d.queued = append(d.queued, queued{op, tag})
	return nil
}

func (*driver) Start() error { return nil }
func (*driver) Close() error { return nil }

func (d *driver) Finish(results []disk.Result) ([]disk.Result, error) {
	d.process.device.random(Call{Op: "order"}, 0).Shuffle(len(d.queued), func(i, j int) { d.queued[i], d.queued[j] = d.queued[j], d.queued[i] })
	for _, op := range d.queued {
		n, err := d.attempt(op.Op)
		if cause := errors.Unwrap(err); cause != nil { // the kernel gives a bare errno
			n, err = 0, cause
		}
		results = append(results, disk.Result{Tag: op.tag, N: n, Err: err})
	}
	d.queued = d.queued[:0]
	return results, nil
}

func (d *driver) count(change func(*Counts)) Faults {
	device := d.process.device
	device.mu.Lock()
	defer device.mu.Unlock()
	change(&device.counts)
	return device.faults
}

func (d *driver) attempt(op disk.Op) (int, error) {
	f, faults := op.File.(*file), d.count(func(*Counts) {})
	random := d.process.device.random(Call{"attempt", f.path}, uint64(op.Offset))
	if op.Kind != disk.Read && random.Float64() < faults.Stall {
		d.count(func(c *Counts) { c.Stalls, c.StalledNow = c.Stalls+1, c.StalledNow+1 })
		time.Sleep(time.Duration(random.Int64N(int64(faults.StallTime))))
		d.count(func(c *Counts) { c.StalledNow-- })
	}
	if random.Float64() < faults.Transient {
		d.count(func(c *Counts) { c.Transients++ })
		sectors := len(op.Buf) / sectorSize
		if sectors < 2 || random.IntN(2) == 0 {
			time.Sleep(time.Nanosecond) // outcomes depend on the time, so the next attempt gets another
			return 0, []error{syscall.EINTR, syscall.EAGAIN}[random.IntN(2)]
		}
		op.Buf = op.Buf[:(1+random.IntN(sectors-1))*sectorSize]
	}
	switch op.Kind {
	case disk.Read:
		return f.read(op.Buf, op.Offset)
	case disk.Sync:
		return 0, f.Sync()
	default:
		return len(op.Buf), f.write(op.Buf, op.Offset, op.Kind == disk.WriteDurable)
	}
}
