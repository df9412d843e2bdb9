// Package server accepts Remoting connections and feeds their frames to a handler.
package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/remoting"
)

const (
	// maxConnections is how many connections the process serves. More are closed at once.
	maxConnections = 10_000
	// keptDescriptors are those that connections leave to the store.
	keptDescriptors = 128
	// idleTimeout is RocketMQ's. Clients send a heartbeat every 30 s.
	idleTimeout = 120 * time.Second
	// lingerTime is how long a closing connection gives its client to read the last answers.
	lingerTime       = 500 * time.Millisecond
	handshakeTimeout = 10 * time.Second
	acceptPause      = 50 * time.Millisecond
)

// A Session serves one connection. Its methods are called from that connection's goroutine.
type Session interface {
	// Handle takes a request, whose bytes are valid only during the call.
	Handle(request *remoting.Command)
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
	slots := connectionSlots()
	for refusing := false; ctx.Err() == nil; {
		conn, err := accept(listener, slots)
		switch {
		case err == nil:
			sessions.Go(func() {
				defer func() { <-slots }()
				conn.serve(ctx, &options, open)
			})
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			if !refusing {
				options.Logger.Warn("refusing connections", "address", listener.Addr(), "error", err)
			}
			time.Sleep(acceptPause)
		}
		refusing = err != nil
	}
}

var connectionSlots = sync.OnceValue(func() chan struct{} {
	limit := unix.Rlimit{Cur: maxConnections + keptDescriptors}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail with these arguments
	return make(chan struct{}, min(max(limit.Cur, 2*keptDescriptors)-keptDescriptors, maxConnections))
})

func accept(listener *net.TCPListener, slots chan struct{}) (*Conn, error) {
	socket, err := listener.AcceptTCP()
	if err != nil {
		return nil, err
	}
	conn, err := newConn(socket)
	if err == nil {
		select {
		case slots <- struct{}{}:
			return conn, nil
		default:
			err = fmt.Errorf("the limit of %d connections is reached", cap(slots))
		}
	}
	return nil, errors.Join(err, socket.Close())
}

func (c *Conn) serve(ctx context.Context, options *Options, open func(*Conn) Session) {
	stop := context.AfterFunc(ctx, c.hurry)
	if !c.secure(options) {
		stop()
		_ = c.socket.Close()
		return
	}
	session := open(c)
	err := c.read(options, session)
	if errors.Is(err, remoting.ErrMalformed) {
		options.Logger.Warn("closing a connection", "client", c.Remote, "error", err)
	}
	c.calls.end()
	if session.Close(); c.Closed != nil {
		c.Closed()
	}
	if errors.Is(err, remoting.ErrHTTP2) {
		c.Write(goAway(err.Error()))
	}
	stop()
	// Closing with unread input resets the connection, and can destroy answers on their way.
	if !errors.Is(err, io.EOF) && c.socket.CloseWrite() == nil && c.socket.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
	_ = c.socket.Close()
}

// secure reports whether the client has passed the handshake, if there is one.
func (c *Conn) secure(options *Options) bool {
	if options.Secure == nil {
		return true
	}
	if _ = c.socket.SetDeadline(time.Now().Add(handshakeTimeout)); c.stopping.Load() {
		return false
	}
	stream, err := options.Secure(c.socket)
	if err != nil {
		if !errors.Is(err, io.EOF) { // a probe of the port
			options.refused("tls")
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

// read handles all that was received before it acts on an error: Apache's Go
// client writes its last offsets and closes without waiting.
func (c *Conn) read(options *Options, session Session) error {
	handle := session.Handle
	if options.Gate != nil {
		check := options.Gate(c)
		handle = func(request *remoting.Command) {
			if err := check(request); err != nil {
				options.refused("acl")
				c.Write(AppendError(nil, request.Header, err))
				return
			}
			session.Handle(request)
		}
	}
	reader := remoting.NewReader(c.stream)
	var request remoting.Command
	for {
		_ = c.socket.SetReadDeadline(time.Now().Add(idleTimeout))
		if c.stopping.Load() {
			return net.ErrClosed
		}
		err := reader.Fill()
		for ok := err == nil; ok && err == nil; {
			switch ok, err = reader.Next(&request); {
			case !ok || err != nil:
			case request.IsResponse():
				c.calls.deliver(&request)
			default:
				handle(&request)
			}
		}
		if session.Drained(); err != nil {
			return err
		}
	}
}
