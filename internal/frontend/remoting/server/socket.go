package server

import "golang.org/x/sys/unix"

func (c *Conn) close() {
	if c.IsBroken() {
		c.buffers.Reset()
	} else {
		c.buffers.Close(lastWriteTimeout)
	}
}

// evicted ends a connection whose unread requests take too much of the kernel's memory.
func (c *Conn) evicted() {
	c.options.refused("busy")
	c.options.Logger.Warn("closing a connection whose requests have waited too long in its socket, since the memory for sockets is full (--memory)", "client", c.Remote)
	c.breakOff()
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
