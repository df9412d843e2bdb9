package server

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A polledSocket is one that Go's network poller watches, so that goroutines can wait for it.
type polledSocket interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// A descriptor is a TCP socket that can leave Go's network poller, and return to it. While a Loop reads
// the socket, the poller would wake a thread for each packet in vain. A goroutine that has to wait
// for the socket attaches it again. Any goroutine may call the methods, except where they say otherwise.
type descriptor struct {
	// attached is whether polled is set.
	attached atomic.Bool

	mu     sync.Mutex
	polled polledSocket
	raw    syscall.RawConn
	// fd is valid once the socket has been detached.
	fd            int
	writeDeadline time.Time
	// pinned keeps fd open, and closeWanted says that Close has been put off for that.
	pinned, closeWanted bool
}

func (d *descriptor) init(tcp *net.TCPConn) { d.setPolled(tcp) }

func (d *descriptor) setPolled(s polledSocket) {
	d.polled = s
	d.raw, _ = s.SyscallConn() // it fails only for a nil socket
	d.attached.Store(true)
}

// attach returns the socket, in the poller.
func (d *descriptor) attach() (polledSocket, syscall.RawConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.attachLocked()
	return d.polled, d.raw
}

func (d *descriptor) attachLocked() {
	if d.polled == nil {
		d.setPolled(os.NewFile(uintptr(d.fd), "socket")) // the poller takes it, since it is non-blocking
		_ = d.polled.SetWriteDeadline(d.writeDeadline)
	}
}

// pin takes the socket out of the poller, and returns a number for it that stays valid until unpin.
// No goroutine may be reading or writing. It fails if the socket is closed, or descriptors have run out.
func (d *descriptor) pin() (fd int, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.polled != nil {
		// Only closing a descriptor takes it out of the poller, so the socket moves to another.
		var dupErr error
		if err := d.raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil || dupErr != nil {
			return 0, false
		}
		_ = d.polled.Close()
		d.polled, d.raw, d.fd = nil, nil, fd
		d.attached.Store(false)
	}
	d.pinned = true
	return d.fd, true
}

func (d *descriptor) unpin() {
	d.mu.Lock()
	d.pinned = false
	closeWanted := d.closeWanted
	d.mu.Unlock()
	if closeWanted {
		_ = d.Close()
	}
}

// Close implements budget.Conn.
func (d *descriptor) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pinned {
		d.closeWanted = true
		return nil
	}
	d.attachLocked()
	return d.polled.Close()
}

// Control implements budget.Conn. Use must not wait.
func (d *descriptor) Control(use func(fd uintptr)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.polled != nil {
		return d.raw.Control(use)
	}
	use(uintptr(d.fd))
	return nil
}

// writeDetached returns how much a detached socket takes at once, or 0 if it is attached.
func (d *descriptor) writeDetached(b []byte) (sent int) {
	if d.attached.Load() {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.polled == nil {
		sent, _ = unix.Write(d.fd, b) // the write that follows reports an error
	}
	return max(sent, 0)
}

func (d *descriptor) setWriteDeadline(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writeDeadline = at
	if d.polled != nil {
		_ = d.polled.SetWriteDeadline(at)
	}
}

// interruptRead fails the read that a goroutine is waiting in, if there is one.
func (d *descriptor) interruptRead() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.polled != nil {
		_ = d.polled.SetReadDeadline(longAgo)
	}
}

func (d *descriptor) shutdown(how int) (ok bool) {
	_ = d.Control(func(fd uintptr) { ok = unix.Shutdown(int(fd), how) == nil })
	return ok
}
