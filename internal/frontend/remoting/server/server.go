// Package server accepts Remoting connections and feeds their frames to a handler.
package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// lingerTime is how long a closing connection gives its client to read the last answers.
	lingerTime       = 500 * time.Millisecond
	handshakeTimeout = 10 * time.Second
	acceptPause      = 50 * time.Millisecond
)

// A Session serves one connection. Its methods are called from that connection's goroutine.
type Session interface {
	// Handle takes a request, whose bytes are valid only during the call.
	Handle(request *wire.Command)
	// Drained says that every request that has arrived so far has been handled.
	Drained()
	// Close returns once everything that was accepted has been answered.
	Close()
}

// Serve runs a session for each connection until ctx ends. It then stops
// reading, and returns when all sessions have closed. The listener stays open.
func Serve(ctx context.Context, listener *net.TCPListener, options Options, open func(*Conn) Session) {
	// Deadlines fail only on a closed socket, which the next call on it reports.
	_ = listener.SetDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = listener.SetDeadline(time.Unix(1, 0)) })()
	var sessions sync.WaitGroup
	defer sessions.Wait()
	if options.Budget == nil {
		options.Budget = defaultBudget()
	}
	for ctx.Err() == nil {
		switch conn, err := accept(listener, &options); {
		case err == nil && options.Budget.enter(conn):
			sessions.Go(func() {
				defer options.Budget.leave(conn)
				conn.run(ctx, func() error { return conn.serve(open(conn)) })
			})
		case err == nil:
			conn.turnAway(ctx, &sessions)
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			options.Logger.Warn("cannot accept connections", "address", listener.Addr(), "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func accept(listener *net.TCPListener, options *Options) (*Conn, error) {
	socket, err := listener.AcceptTCP()
	if err != nil {
		return nil, err
	}
	conn, err := newConn(socket, options)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return conn, nil
}

// run calls talk between the handshake and the close.
func (c *Conn) run(ctx context.Context, talk func() error) {
	defer c.close()
	stop := context.AfterFunc(ctx, c.hurry)
	err := io.EOF
	if c.secure() {
		err = talk()
	}
	stop()
	// Closing with unread input resets the connection, and can destroy answers on their way.
	if !errors.Is(err, io.EOF) && c.socket.CloseWrite() == nil && c.socket.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *Conn) serve(session Session) error {
	err := c.read(session)
	if errors.Is(err, wire.ErrMalformed) {
		c.options.refused("malformed")
	}
	if errors.Is(err, wire.ErrMalformed) || errors.Is(err, errSlowFrame) {
		c.options.Logger.Warn("closing a connection", "client", c.Remote, "error", err)
	}
	c.calls.end()
	session.Close()
	if c.Closed != nil {
		c.Closed()
	}
	if errors.Is(err, wire.ErrHTTP2) {
		c.Write(goAway(err.Error()))
	}
	return err
}

// turnAway answers the first request of a connection that is over the limit, unless too many are.
func (c *Conn) turnAway(ctx context.Context, running *sync.WaitGroup) {
	budget := c.options.Budget
	why := wire.Errorf(wire.Busy, "%d connections are open, which is the limit (--max-connections, or the limit on open files)", budget.MaxConnections)
	c.options.refused("connections")
	c.options.Logger.Warn("refusing a connection", "client", c.Remote, "error", why)
	if budget.turnedAway.Add(1) > maxTurnedAway {
		budget.turnedAway.Add(-1)
		c.close()
		return
	}
	running.Go(func() {
		defer budget.turnedAway.Add(-1)
		ctx, cancel := context.WithTimeout(ctx, slowTime)
		defer cancel()
		c.run(ctx, func() error {
			var request wire.Command
			reader := wire.NewReader(c.stream)
			reader.Limit = MinFrameSize
			if err := reader.Read(&request); err != nil && !errors.Is(err, wire.ErrOversize) {
				return err
			}
			if !request.LosesMessagesByError() {
				c.Write(AppendError(nil, request.Header, why))
			}
			return why
		})
	})
}

// secure reports whether the client has passed the handshake, if there is one.
func (c *Conn) secure() bool {
	if c.options.Secure == nil {
		return true
	}
	if _ = c.socket.SetDeadline(time.Now().Add(handshakeTimeout)); c.stopping.Load() {
		return false
	}
	stream, err := c.options.Secure(c.socket)
	if err != nil {
		if !errors.Is(err, io.EOF) { // a probe of the port
			c.options.refused("tls")
		}
		return false
	}
	c.stream = stream
	return true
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
