package disk

import (
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/uring"
)

// ringDriver runs operations concurrently through io_uring.
type ringDriver struct {
	ring        *uring.Ring
	completions []uring.Completion
	// buffered has the writes to the page cache. Before Linux 5.12 a ring's could outlive a killed process,
	// and with it the lock, which is on the file's other descriptor.
	buffered syscallDriver
}

func (d *ringDriver) Add(op Op, tag int) error {
	if op.Kind == Write && !op.File.(*osFile).direct {
		return d.buffered.Add(op, tag)
	}
	return op.QueueOn(d.ring, uint64(tag))
}

// QueueOn queues one attempt at an operation of the Uring backend. A buffered write needs a ring from uring.NewForThread.
func (op *Op) QueueOn(ring *uring.Ring, tag uint64) error {
	fd := op.File.(*osFile).fd
	switch op.Kind {
	case Read:
		return ring.Read(fd, op.Buf, op.Offset, tag)
	case Write:
		return ring.Write(fd, op.Buf, op.Offset, 0, tag)
	case WriteDurable:
		return ring.Write(fd, op.Buf, op.Offset, uring.DataSync, tag)
	default:
		return ring.Fsync(fd, true, tag)
	}
}

func (d *ringDriver) Start() error { return d.ring.Submit() }

func (d *ringDriver) Finish(results []Result) ([]Result, error) {
	n, err := d.ring.Wait(d.completions, d.ring.Pending())
	for _, c := range d.completions[:n] {
		results = append(results, Result{Tag: int(c.Tag), N: c.N, Err: c.Err})
	}
	if err != nil {
		return results, err
	}
	return d.buffered.Finish(results)
}

func (d *ringDriver) Close() error { return d.ring.Close() }

// syscallDriver runs operations one after another, when it is asked to finish.
type syscallDriver struct {
	ops  []Op
	tags []int
}

func (d *syscallDriver) Add(op Op, tag int) error {
	d.ops, d.tags = append(d.ops, op), append(d.tags, tag)
	return nil
}

func (*syscallDriver) Start() error { return nil }

func (d *syscallDriver) Finish(results []Result) ([]Result, error) {
	for i, op := range d.ops {
		n, err := attempt(op)
		results = append(results, Result{Tag: d.tags[i], N: max(n, 0), Err: err})
	}
	clear(d.ops)
	d.ops, d.tags = d.ops[:0], d.tags[:0]
	return results, nil
}

func (*syscallDriver) Close() error { return nil }

func attempt(op Op) (int, error) {
	fd := op.File.(*osFile).fd
	switch op.Kind {
	case Read:
		return unix.Pread(fd, op.Buf, op.Offset)
	case Write:
		return unix.Pwrite(fd, op.Buf, op.Offset)
	case WriteDurable:
		return unix.Pwritev2(fd, [][]byte{op.Buf}, op.Offset, unix.RWF_DSYNC)
	default:
		return 0, unix.Fdatasync(fd)
	}
}
