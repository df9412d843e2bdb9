package server

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// smallSendBuffer is how much a socket may have unsent. Left alone, Linux takes largeSendBuffer for a client that
	// does not read. Bytes in flight are not limited, so a small buffer costs a healthy client only more wake-ups.
	smallSendBuffer = 32 << 10
	largeSendBuffer = 4 << 20
)

// A sendBuffer is the kernel's memory for a socket's unsent bytes. The budget has a number of
// large ones, which connections keep for as long as they write large frames.
type sendBuffer struct {
	mu sync.Mutex
	// review is set while the buffer is large, and used says that it has been needed since the last review.
	review *time.Timer
	used   bool
	closed bool
}

// setOption fails only on a closed socket, which the next call on it reports.
func (c *Conn) setOption(name, value int) {
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, name, value) })
}

// unsent is 0 for a closed socket.
func (c *Conn) unsent() (bytes int) {
	_ = c.raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) })
	return bytes
}

// growSendBuffer comes before a write of size bytes.
func (c *Conn) growSendBuffer(size int) {
	if size <= smallSendBuffer {
		return
	}
	b, free := &c.buffer, &c.options.Budget.largeBuffers
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = true
	if b.review != nil || b.closed {
		return
	}
	if free.Add(-1) < 0 {
		free.Add(1)
		return
	}
	c.setOption(unix.TCP_NOTSENT_LOWAT, largeSendBuffer)
	b.review = time.AfterFunc(restTime, c.reviewSendBuffer)
}

// reviewSendBuffer gives back a large buffer that is empty and out of use.
func (c *Conn) reviewSendBuffer() {
	b := &c.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.review == nil:
	case b.used || c.unsent() > smallSendBuffer:
		b.used = false
		b.review.Reset(restTime)
	default:
		c.setOption(unix.TCP_NOTSENT_LOWAT, smallSendBuffer)
		b.review = nil
		c.options.Budget.largeBuffers.Add(1)
	}
}

// close keeps the kernel from holding unsent bytes, where no limit counts them, for a client that does not read.
func (c *Conn) close() {
	if c.unsent() > 0 {
		if c.IsBroken() {
			_ = c.socket.SetLinger(0)
		}
		c.setOption(unix.TCP_USER_TIMEOUT, int(lastWriteTimeout.Milliseconds()))
	}
	_ = c.socket.Close()
	b := &c.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.review != nil {
		b.review.Stop()
		b.review = nil
		c.options.Budget.largeBuffers.Add(1)
	}
}

// hasRoom reports whether a small write would not wait. It is true of a socket that has failed.
func hasRoom(fd uintptr) bool {
	polled := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	for {
		if ready, err := unix.Poll(polled[:], 0); err != unix.EINTR {
			return ready != 0
		}
	}
}

// awaitRoom waits until the socket has room, or its write deadline passes.
func (c *Conn) awaitRoom() error { return c.raw.Write(hasRoom) }
