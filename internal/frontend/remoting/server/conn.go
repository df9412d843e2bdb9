package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

var errBusy = wire.Errorf(wire.Busy, "other connections are using the memory that this request needs (--memory): try again later")

// A Conn is a client's connection, as its session sees it.
type Conn struct {
	Local, Remote netip.AddrPort

	// Memory is the connection's account in the budget. Only a connection that is being rejected has none.
	Memory *budget.Account
	// Outbox sends the server's own requests to the client.
	Outbox Outbox
	writer

	loan         loan
	recentErrors recentErrors
	// silentUntil is the uptime until which silence does not count as idle.
	silentUntil atomic.Int64
}

func newConn(tcp *net.TCPConn, options *Options) *Conn {
	c := &Conn{Local: plainAddress(tcp.LocalAddr()), Remote: plainAddress(tcp.RemoteAddr())}
	c.options, c.socket, c.Outbox.conn = options, newSocket(tcp, options), c
	c.Memory = options.Budget.Open(c.socket.ctx, &c.writer, errBusy)
	c.account = c.Memory
	return c
}

func plainAddress(a net.Addr) netip.AddrPort {
	address := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
}

// Hangup ends the connection, for when any response would mislead the client.
func (c *Conn) Hangup() { c.socket.stop() }

// ExpectSilence keeps the next d from counting as idle time.
func (c *Conn) ExpectSilence(d time.Duration) {
	for until := int64(Uptime() + d); ; {
		if old := c.silentUntil.Load(); old >= until || c.silentUntil.CompareAndSwap(old, until) {
			return
		}
	}
}

// run calls talk between the handshake and the close.
func (c *Conn) run(ctx context.Context, tcp *net.TCPConn, talk func() error) {
	defer c.socket.close()
	forget := context.AfterFunc(ctx, c.socket.stop)
	err := io.EOF
	if c.socket.handshake(tcp) {
		err = talk()
	}
	forget() // a stop must not cut the lingering short
	if !errors.Is(err, io.EOF) {
		c.socket.linger()
	}
}

func (c *Conn) serve(session Session) error {
	err := newReader(c, session).run()
	if errors.Is(err, wire.ErrMalformed) {
		c.options.Refused("malformed")
	}
	if errors.Is(err, wire.ErrMalformed) || errors.Is(err, errSlowFrame) {
		c.options.Logger.Warn("closing a connection", "client", c.Remote, "error", err)
	}
	c.Outbox.inFlight.Close(errClosed)
	session.Close()
	if errors.Is(err, wire.ErrHTTP2) {
		c.Write(goAway(err.Error()))
	}
	return err
}

func (c *Conn) rejectFirstRequest(why error) error {
	var request wire.Command
	reader := wire.NewReader(c.socket.stream())
	reader.Limit = MinFrameSize
	if err := reader.Read(&request); err != nil && !errors.Is(err, wire.ErrOversize) {
		return err
	}
	if !request.LosesMessagesByError() {
		c.Write(AppendError(nil, request.Header, why))
	}
	return why
}

// goAway is the least of HTTP/2 that makes a gRPC client show a reason: empty
// SETTINGS, then GOAWAY with no stream accepted and a protocol error.
func goAway(reason string) []byte {
	const typeSettings, typeGoAway, protocolError = 4, 7, 1
	frame := func(dst []byte, kind uint32, payload []byte) []byte {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload))<<8|kind)
		return append(append(dst, 0, 0, 0, 0, 0), payload...) // no flags, and stream 0
	}
	return frame(frame(nil, typeSettings, nil), typeGoAway, append(binary.BigEndian.AppendUint64(nil, protocolError), reason...))
}
