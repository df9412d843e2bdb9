package server

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// minStreams is the least that HTTP/2 recommends.
	minStreams     = 100
	maxHeaderBytes = 8 << 10
	// streamWindow is what a client may send on a stream before its call has reserved the memory. It is the least that grpc-go takes.
	streamWindow = 64 << 10
	// connectionWindow bounds only the bytes in flight, since grpc-go gives it back as they arrive.
	connectionWindow = 16 << 20
	writeBufferSize  = 64 << 10
	// A client that is silent for pingInterval is pinged, and has pingTimeout to answer. That frees the messages of a frozen one.
	pingInterval, pingTimeout = 30 * time.Second, 20 * time.Second
	// minClientPingInterval is well below that of any stock client.
	minClientPingInterval = time.Second
	// flushDelay lets the trailers of the last calls leave before their connections are closed.
	flushDelay = 50 * time.Millisecond
)

// A Session serves one connection.
type Session interface {
	// Handle runs in a goroutine for each call. An error becomes the call's gRPC status.
	Handle(*Call) error
	// Close follows the last Handle.
	Close()
}

// Methods names those whose calls may last. All others take one request, and respond soon.
type Methods struct {
	// Streaming takes any number of requests, and Polling waits long before it responds.
	Streaming, Polling string
}

// A service is one broker's time on a port.
type service struct {
	methods Methods
	open    func(*Conn) Session
	// listener passes connections to grpc-go after their handshakes.
	listener handover

	mu       sync.Mutex
	stopped  bool
	sessions sync.WaitGroup
}

// Serve runs a session for each connection until ctx ends. It then lets the calls finish, and closes their connections.
func (p *Port) Serve(ctx context.Context, methods Methods, open func(*Conn) Session) {
	s := &service{methods: methods, open: open}
	s.listener = handover{address: p.listener.Addr(), conns: make(chan net.Conn)}
	s.listener.ctx, s.listener.cancel = context.WithCancel(context.Background())
	// A client queues the calls beyond this, so a burst meets backpressure before it meets the budget. Calls that last cannot fill it.
	maxStreams := uint32(max(p.options.Budget.CallShare()/callCost, minStreams))
	server := grpc.NewServer(
		grpc.InTapHandle(s.beginCall), grpc.UnknownServiceHandler(handleCall),
		grpc.ForceServerCodecV2(codec{}), grpc.MaxRecvMsgSize(math.MaxInt32), // Call.Receive has the limit.
		grpc.NumStreamWorkers(maxStreams), // A new goroutine for each call spends a tenth of its time growing its stack.
		grpc.MaxConcurrentStreams(maxStreams), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(0), grpc.WriteBufferSize(writeBufferSize), withBufferPool(),
		grpc.ConnectionTimeout(p.options.HandshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: p.options.IdleTimeout, Time: pingInterval, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPingInterval, PermitWithoutStream: true}),
	)
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(&s.listener) }) // its listener fails only by being closed
	p.service.Store(s)
	<-ctx.Done()
	p.service.Store(nil)
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()

	// GracefulStop tells the clients to go. It would also wait for each to answer, which an idle one may not do for seconds.
	running.Go(server.GracefulStop)
	p.awaitCalls(s)
	for _, c := range p.connections() {
		if c.service.Load() == s {
			c.cancel()
		}
	}
	s.sessions.Wait()
	running.Wait()
}

// awaitCalls returns once the service's responses have been written, or after StopTimeout.
func (p *Port) awaitCalls(s *service) {
	ctx, cancel := context.WithTimeout(context.Background(), p.options.StopTimeout)
	defer cancel()
	isOpen := func(c *Conn) bool { return c.service.Load() == s }
	for slices.ContainsFunc(p.connections(), isOpen) {
		isBusy := slices.ContainsFunc(p.connections(), func(c *Conn) bool { return isOpen(c) && c.hasCalls() })
		if wait.Sleep(ctx, flushDelay) != nil || !isBusy {
			return
		}
	}
}

// serve returns when the connection has ended.
func (s *service) serve(c *Conn) {
	if !s.admit(c) {
		return
	}
	defer s.sessions.Done()
	defer context.AfterFunc(c.ctx, c.close)()
	stream, err := c.handshake()
	if err != nil {
		if !errors.Is(err, io.EOF) && c.ctx.Err() == nil { // a probe of the port ends with EOF
			c.options.Refused("tls")
			c.options.Logger.Warn("refusing a connection", "client", c.Remote, "error", err)
		}
		return
	}
	c.frames, c.session = newFrameReader(stream), s.open(c)
	defer c.session.Close()
	defer c.endCalls()
	select {
	case s.listener.conns <- transport{stream, c}:
		<-c.ctx.Done()
	case <-s.listener.ctx.Done():
	}
}

func (s *service) admit(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		c.service.Store(s)
		s.sessions.Add(1)
	}
	return !s.stopped
}

// beginCall runs in the goroutine that reads the connection, after a stream's headers and before its next frame.
func (s *service) beginCall(ctx context.Context, info *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx) // grpc-go always sets it
	c := from.LocalAddr.(connAddress).conn
	call := &Call{Context: ctx, Conn: c, Method: info.FullMethodName, header: info.Header}
	call.isBrief = call.Method != s.methods.Streaming && call.Method != s.methods.Polling
	call.inbox = c.frames.open(ctx.Done(), call.Method == s.methods.Streaming)
	return call, nil
}

func handleCall(_ any, stream grpc.ServerStream) error {
	call := stream.Context().Value(callKey{}).(*Call)
	call.stream = stream
	if !call.Conn.beginCall(call) {
		return status.Error(codes.Unavailable, "the connection is closing")
	}
	defer call.Conn.endCall(call)
	return call.Conn.session.Handle(call)
}

// A handover is a net.Listener of connections that are open already.
type handover struct {
	address net.Addr
	conns   chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
}

func (h *handover) Addr() net.Addr { return h.address }

func (h *handover) Close() error {
	h.cancel()
	return nil
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.ctx.Done():
		return nil, net.ErrClosed
	}
}

// A transport is a connection as grpc-go gets it.
type transport struct {
	net.Conn
	conn *Conn
}

func (t transport) Read(b []byte) (int, error) {
	n, err := t.conn.frames.Read(b)
	if err != nil && errors.Is(err, errMalformed) {
		t.conn.cutOff("malformed", err)
	}
	return n, err
}

func (t transport) Close() error {
	t.conn.cancel()
	return nil
}

func (t transport) LocalAddr() net.Addr { return connAddress{t.Conn.LocalAddr(), t.conn} }

// A connAddress is how a call finds its connection, of which grpc-go shows only the addresses.
type connAddress struct {
	net.Addr
	conn *Conn
}
