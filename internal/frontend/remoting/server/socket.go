package server

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

// longAgo, as a deadline, interrupts a call at once.
var longAgo = time.Unix(1, 0)

// A socket does a connection's I/O, and knows nothing of frames. It drops the errors of
// deadlines and shutdowns: they fail only on a closed socket, which the next read or write reports.
type socket struct {
	options *Options
	client  netip.AddrPort
	descriptor
	// secure is the TLS connection over the descriptor, or nil.
	secure  net.Conn
	buffers *budget.Socket

	// stopping says that no more is read, and broken that no more is written. Ctx ends with either.
	stopping, broken atomic.Bool
	ctx              context.Context
	cancel           context.CancelFunc
}

func newSocket(tcp *net.TCPConn, options *Options) *socket {
	s := &socket{options: options, client: plainAddress(tcp.RemoteAddr())}
	s.init(tcp)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.buffers = options.Budget.Sockets.Add(&s.descriptor, func() {
		options.Refused("busy")
		options.Logger.Warn("closing a connection whose requests have waited too long in its socket, since the memory for sockets is full (--memory)", "client", s.client)
		s.abort()
	})
	return s
}

// handshake reports whether the client has passed the handshake, if there is one.
func (s *socket) handshake(tcp *net.TCPConn) bool {
	if s.options.Secure == nil {
		return true
	}
	_ = tcp.SetDeadline(time.Now().Add(s.options.Limits.HandshakeTimeout))
	if s.stopping.Load() { // this comes second, since the new deadline may have replaced that of stop
		return false
	}
	stream, err := s.options.Secure(tcp)
	if err == nil && stream != net.Conn(tcp) {
		s.secure = stream
	} else if err != nil && !errors.Is(err, io.EOF) { // a probe of the port ends with EOF
		s.options.Refused("tls")
	}
	return err == nil
}

func (s *socket) isPlain() bool { return s.secure == nil }

// stream carries the frames. Its calls may wait.
func (s *socket) stream() io.ReadWriter {
	if s.secure != nil {
		return s.secure
	}
	polled, _ := s.attach()
	return polled
}

// read waits for bytes until an uptime.
func (s *socket) read(b []byte, deadline time.Duration) (int, error) {
	polled, _ := s.attach()
	_ = polled.SetReadDeadline(TimeAt(deadline))
	if s.stopping.Load() {
		return 0, net.ErrClosed
	}
	s.buffers.BeforeRead()
	n, err := s.stream().Read(b)
	s.buffers.AfterRead(n)
	return n, err
}

// write may send only a part of b.
func (s *socket) write(b []byte) (int, error) {
	if sent := s.writeDetached(b); sent > 0 {
		return sent, nil
	}
	return s.stream().Write(b)
}

func (s *socket) setWriteDeadline(deadline time.Duration) {
	s.descriptor.setWriteDeadline(TimeAt(deadline))
}

// hasRoom reports whether a small write would not wait. It is true of a socket that has failed.
func (s *socket) hasRoom() (found bool) {
	return s.Control(func(fd uintptr) { found = isWritable(fd) }) != nil || found
}

// awaitRoom waits until the socket has room, or its write deadline passes.
func (s *socket) awaitRoom() error {
	_, raw := s.attach()
	return raw.Write(isWritable)
}

func isWritable(fd uintptr) bool {
	polled := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	for {
		if ready, err := unix.Poll(polled[:], 0); err != unix.EINTR {
			return ready != 0
		}
	}
}

// stop ends reading, and gives the write in progress StopTimeout.
func (s *socket) stop() {
	s.stopping.Store(true)
	s.cancel()
	s.interruptRead()
	s.setWriteDeadline(Uptime() + s.options.Limits.StopTimeout)
}

// abort ends writing. The reader handles what has been received, and then sees the end.
func (s *socket) abort() {
	s.broken.Store(true)
	s.cancel()
	s.shutdown(unix.SHUT_RDWR)
}

// linger discards input until the client closes. To close with unread input would reset the connection, and could destroy responses on their way.
func (s *socket) linger() {
	polled, _ := s.attach()
	if s.shutdown(unix.SHUT_WR) && polled.SetReadDeadline(time.Now().Add(s.options.Limits.LingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, polled)
	}
}

func (s *socket) close() {
	if s.broken.Load() {
		s.buffers.Reset()
	} else {
		s.buffers.Close(s.options.Limits.StopTimeout)
	}
}
