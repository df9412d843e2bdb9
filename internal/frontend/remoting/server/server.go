// Package server accepts Remoting connections and feeds their requests to a Session.
//
// Each connection has one goroutine, which reads all that has arrived and hands over the requests in order. Any
// goroutine may write whole frames. Only the type socket does I/O; reader decides how much to read, and wire.Framer
// finds the frames. Whatever a connection buffers beyond a few KiB is reserved from a budget.Budget first, so a
// client that outruns the server meets backpressure: it is not read until it has given memory back.
//
// A connection whose requests need no wait is lent to a Loop, which reads and writes many sockets through one
// io_uring. The loop runs the same reader on the same session, and gives the connection back to its goroutine for
// anything else: a request that may wait, a lack of memory, an error, silence or a stop.
package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// acceptPause follows a failed accept, which usually means that descriptors have run out.
const acceptPause = 50 * time.Millisecond

// A Session serves one connection. Its methods are called from that connection's goroutine.
type Session interface {
	// Handle takes a request, whose bytes are valid only during the call.
	Handle(request *wire.Command)
	// Drained says that every request that has arrived so far has been handled.
	Drained()
	// Close returns once every request that was accepted has its response.
	Close()
}

// A BufferedSession is a Session whose buffers grow with its load. They count toward the connection's budget.
type BufferedSession interface {
	// BufferSize returns their size in bytes.
	BufferSize() int
	// ReleaseBuffers waits until they are empty, and drops them. It is called only after Drained.
	ReleaseBuffers()
}

// Serve runs a session for each connection until ctx ends. It then stops
// reading, and returns when all sessions have closed. The listener stays open.
func Serve(ctx context.Context, listener *net.TCPListener, options Options, open func(*Conn) Session) {
	// Deadlines fail only on a closed socket, which the next call on it reports.
	_ = listener.SetDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = listener.SetDeadline(longAgo) })()
	var conns sync.WaitGroup
	defer conns.Wait()
	o := options.withDefaults()
	for ctx.Err() == nil {
		switch tcp, err := listener.AcceptTCP(); {
		case err == nil:
			start(ctx, tcp, o, open, &conns)
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			o.Logger.Warn("cannot accept connections", "address", listener.Addr(), "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// start serves a new connection. One that is beyond the limit gets an error for its first request, unless too many are getting one.
func start(ctx context.Context, tcp *net.TCPConn, options *Options, open func(*Conn) Session, conns *sync.WaitGroup) {
	c, shared := newConn(tcp, options), options.Budget
	if c.Memory != nil {
		conns.Go(func() {
			defer c.Memory.Close()
			c.run(ctx, tcp, func() error { return c.serve(open(c)) })
		})
		return
	}
	why := wire.Errorf(wire.Busy, "%d connections are open, which is the limit (--max-connections, or the limit on open files)", shared.MaxConnections)
	c.options.Refused("connections")
	c.options.Logger.Warn("refusing a connection", "client", c.Remote, "error", why)
	if !shared.BeginRejection() {
		c.socket.close()
		return
	}
	conns.Go(func() {
		defer shared.EndRejection()
		ctx, cancel := context.WithTimeout(ctx, shared.SlowTimeout)
		defer cancel()
		c.run(ctx, tcp, func() error { return c.rejectFirstRequest(why) })
	})
}
