// Package uring is a small binding to Linux's io_uring for file I/O: read,
// write and fsync, submitted in batches and without allocation. It needs
// Linux 5.6 or later. A ring from NewForThread also serves sockets.
//
// Read, Write and Fsync only queue an operation. Submit or Wait hands all that
// is queued to the kernel in one system call. Operations run concurrently and
// complete in any order, so an Fsync covers only the writes that completed
// before it was queued.
//
// A buffer belongs to the kernel from the call that queues it until Wait has
// returned its completion. The ring keeps it from the garbage collector for
// that long; the caller must not touch or unmap it, nor close the descriptor.
//
// A Ring is for one goroutine at a time. The kernel cancels an operation with
// ECANCELED if the thread that submitted it exits, which in Go happens only
// when a goroutine ends while locked to its thread.
package uring

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaxDepth is the largest number of operations that a ring can hold.
const MaxDepth = 4096

// ErrFull means that the ring already holds as many operations as its depth.
// Wait makes room.
var ErrFull = errors.New("uring: the ring is full")

// WriteFlags changes how one write is made.
type WriteFlags uint32

// DataSync completes a write only once it is durable, as O_DSYNC would.
const DataSync WriteFlags = unix.RWF_DSYNC

// A Completion is the result of one operation.
type Completion struct {
	// Tag is the value that the operation was queued with.
	Tag uint64
	// N counts the bytes transferred. As with pread and pwrite, it may be short.
	N int
	// Err is a syscall.Errno, or nil.
	Err error
}

// A Ring is one io_uring instance.
type Ring struct {
	fd             int
	rings, entries []byte

	submissions    []submission
	sqHead, sqTail *atomic.Uint32
	completions    []completion
	cqHead, cqTail *atomic.Uint32

	slots []slot
	free  []uint32
	// deferred says that the kernel finishes operations only when it is asked for completions.
	deferred bool
}

// A slot remembers an operation until its completion has been returned.
type slot struct {
	tag    uint64
	buffer []byte
}

// New sets up a ring that holds up to depth operations. If the host does not
// allow io_uring, the error wraps ErrUnavailable and names the likely cause.
func New(depth int) (*Ring, error) {
	if depth < 1 || depth > MaxDepth {
		return nil, fmt.Errorf("uring: depth %d is not between 1 and %d", depth, MaxDepth)
	}
	return setUp(depth, depth, setupParams{})
}

// setUp makes a ring that holds depth operations, of which queued can await their submission.
func setUp(depth, queued int, params setupParams) (*Ring, error) {
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(queued), uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return nil, unavailable(errno)
	}
	r := &Ring{fd: int(fd), slots: make([]slot, depth), free: make([]uint32, depth), deferred: params.flags&setupDeferTaskRun != 0}
	for i := range r.free {
		r.free[i] = uint32(i)
	}
	if err := r.attach(&params); err != nil {
		return nil, errors.Join(err, r.release())
	}
	return r, nil
}

func (r *Ring) attach(p *setupParams) (err error) {
	const needed = featureSingleMmap | featureCurrentPosition
	if p.features&needed != needed {
		return fmt.Errorf("%w: the kernel is older than Linux 5.6", ErrUnavailable)
	}
	ringsSize := max(p.sq.array+p.sqEntries*4, p.cq.entries+p.cqEntries*uint32(unsafe.Sizeof(completion{})))
	if r.rings, err = r.mmap(mapRings, ringsSize); err != nil {
		return err
	}
	if r.entries, err = r.mmap(mapEntries, p.sqEntries*uint32(unsafe.Sizeof(submission{}))); err != nil {
		return err
	}
	at := func(offset uint32) unsafe.Pointer { return unsafe.Pointer(&r.rings[offset]) }
	r.sqHead, r.sqTail = (*atomic.Uint32)(at(p.sq.head)), (*atomic.Uint32)(at(p.sq.tail))
	r.cqHead, r.cqTail = (*atomic.Uint32)(at(p.cq.head)), (*atomic.Uint32)(at(p.cq.tail))
	r.submissions = unsafe.Slice((*submission)(unsafe.Pointer(&r.entries[0])), p.sqEntries)
	r.completions = unsafe.Slice((*completion)(at(p.cq.entries)), p.cqEntries)
	order := unsafe.Slice((*uint32)(at(p.sq.array)), p.sqEntries)
	for i := range order {
		order[i] = uint32(i)
	}
	// A seccomp filter can allow the setup call and still deny this one.
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, 0, 0, 0, 0); errno != 0 {
		return unavailable(errno)
	}
	return nil
}

func (r *Ring) mmap(offset int64, size uint32) ([]byte, error) {
	b, err := unix.Mmap(r.fd, offset, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if errno, failed := errors.AsType[syscall.Errno](err); failed {
		return nil, unavailable(errno)
	}
	return b, err
}

// Read queues a read of len(buf) bytes at offset.
func (r *Ring) Read(fd int, buf []byte, offset int64, tag uint64) error {
	_, err := r.queue(submission{opcode: opRead, fd: int32(fd), offset: uint64(offset)}, buf, tag)
	return err
}

// Write queues a write of buf at offset.
func (r *Ring) Write(fd int, buf []byte, offset int64, flags WriteFlags, tag uint64) error {
	_, err := r.queue(submission{opcode: opWrite, fd: int32(fd), offset: uint64(offset), flags: uint32(flags)}, buf, tag)
	return err
}

// Fsync queues an fsync, or with dataOnly an fdatasync.
func (r *Ring) Fsync(fd int, dataOnly bool, tag uint64) error {
	s := submission{opcode: opFsync, fd: int32(fd)}
	if dataOnly {
		s.flags = fsyncDataOnly
	}
	_, err := r.queue(s, nil, tag)
	return err
}

// queue returns the operation's slot, by which the kernel knows it.
func (r *Ring) queue(s submission, buf []byte, tag uint64) (id uint32, err error) {
	switch {
	case r.fd < 0:
		return 0, os.ErrClosed
	case int64(s.offset) < 0:
		return 0, fmt.Errorf("uring: negative offset %d", int64(s.offset))
	case len(r.free) == 0:
		return 0, ErrFull
	}
	tail := r.sqTail.Load()
	if tail-r.sqHead.Load() == uint32(len(r.submissions)) {
		if err := r.Submit(); err != nil {
			return 0, err
		}
	}
	id = r.free[len(r.free)-1]
	r.free = r.free[:len(r.free)-1]
	// Storing buf also moves it off the stack, which the runtime may relocate.
	r.slots[id] = slot{tag: tag, buffer: buf}
	if buf != nil {
		s.address, s.length = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))), uint32(min(len(buf), math.MaxInt32))
	}
	s.userData = uint64(id)
	r.submissions[tail&uint32(len(r.submissions)-1)] = s
	r.sqTail.Store(tail + 1)
	return id, nil
}

// Pending counts the operations whose completions Wait has yet to return.
func (r *Ring) Pending() int { return len(r.slots) - len(r.free) }

// Submit hands the queued operations to the kernel without waiting for them.
func (r *Ring) Submit() error {
	if r.fd < 0 {
		return os.ErrClosed
	}
	return r.enter(0, false)
}

// Wait submits the queued operations, blocks until atLeast have completed, and
// returns how many completions it put in out. It never waits for more than are
// pending, or than fit in out.
func (r *Ring) Wait(out []Completion, atLeast int) (int, error) {
	if r.fd < 0 {
		return 0, os.ErrClosed
	}
	if err := r.enter(uint32(max(0, min(atLeast, len(out), r.Pending()))), r.deferred); err != nil {
		return 0, err
	}
	head := r.cqHead.Load()
	n := min(int(r.cqTail.Load()-head), len(out))
	for i := range n {
		done := r.completions[(head+uint32(i))&uint32(len(r.completions)-1)]
		out[i] = Completion{Tag: r.slots[done.userData].tag, N: int(max(done.result, 0))}
		if done.result < 0 {
			out[i].Err = syscall.Errno(-done.result)
		}
		r.slots[done.userData] = slot{}
		r.free = append(r.free, uint32(done.userData))
	}
	r.cqHead.Store(head + uint32(n))
	return n, nil
}

// enter returns once nothing is queued and want completions are ready. With collect it asks the kernel for completions at least once.
func (r *Ring) enter(want uint32, collect bool) error {
	for ; ; collect = false {
		queued := r.sqTail.Load() - r.sqHead.Load()
		if queued == 0 && !collect && r.cqTail.Load()-r.cqHead.Load() >= want {
			return nil
		}
		var flags uintptr
		if want > 0 || collect {
			flags = enterGetEvents
		}
		_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(queued), uintptr(want), flags, 0, 0)
		switch errno {
		case 0, unix.EINTR:
		case unix.EAGAIN: // The kernel is short of memory for requests.
			time.Sleep(time.Millisecond)
		default:
			return os.NewSyscallError("io_uring_enter", errno)
		}
	}
}

// Close waits for the pending operations, so that the kernel holds no buffer
// afterwards, and frees the ring.
func (r *Ring) Close() error {
	if r.fd < 0 {
		return os.ErrClosed
	}
	return errors.Join(r.enter(uint32(r.Pending()), false), r.release())
}

func (r *Ring) release() error {
	var err error
	for _, mapping := range [][]byte{r.rings, r.entries} {
		if mapping != nil {
			err = errors.Join(err, unix.Munmap(mapping))
		}
	}
	err = errors.Join(err, unix.Close(r.fd))
	*r = Ring{fd: -1}
	return err
}
