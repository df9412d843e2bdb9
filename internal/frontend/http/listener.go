package http

import (
	"net"
	"net/http"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/slots"
)

// The kernel doubles these sizes of a socket's buffers. Requests are small, and pages are not.
const receiveBuffer, sendBuffer = 8 << 10, 64 << 10

// A listener gives each connection a slot, so that idle or stuck clients cannot keep the probes out.
type listener struct {
	*net.TCPListener
	slots slots.Table
}

type conn struct {
	*net.TCPConn
	slot *slots.Slot
}

func newListener(tcp *net.TCPListener, evicted func()) net.Listener {
	// Connections inherit the options, so those that wait to be accepted are bounded too.
	// The calls fail only on a closed listener, which Accept reports.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, sendBuffer)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, budget.SmallSendBuffer)
		})
	}
	return &listener{tcp, slots.Table{Limit: budget.MaxHTTPConnections, Evicted: evicted}}
}

func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &conn{socket, l.slots.Take(socket)}, nil // there is always a slot, since none is pinned
}

func (c *conn) Close() error {
	c.slot.Release()
	return c.TCPConn.Close()
}

// noteState tells the slots which connections are being served, so that idle ones displace each other and not a scrape.
func noteState(c net.Conn, state http.ConnState) {
	if optional, ok := c.(*identity.OptionalConn); ok {
		c = optional.Conn
	}
	if slot := c.(*conn).slot; state == http.StateActive {
		slot.Set(slots.Active)
	} else {
		slot.Set(slots.Idle)
	}
}
