// Package server accepts gRPC connections, hands their calls to a Session, and keeps grpc-go within a budget.Budget.
//
// A Port outlives the brokers that it serves. On a node that follows another, it relays each connection to the
// leader byte for byte, so that TLS and signatures are checked there. While there is no leader it keeps new connections
// waiting: a client that is refused everywhere backs off for longer than an election takes.
//
// Left alone, grpc-go buffers any request up to its size limit before a handler sees it, on every stream at once. So a
// connection reads the length of each request off the frames as they pass (frames.go), and its call reserves that much
// before it lets grpc-go open the stream's window. A response keeps its reservation until grpc-go has written it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// maxHold is how long a new connection waits for a broker to serve it. An election takes about half of that.
	maxHold = 5 * time.Second
	// retryInterval is how often it looks for one, and the pause after a failed accept.
	retryInterval = 50 * time.Millisecond
	// sweepInterval is how often stuck connections are looked for.
	sweepInterval = 250 * time.Millisecond
	// maxDials bounds the relays that are being set up, since the leader's port has few slots for callers that are not known yet.
	maxDials = 8
)

// Options configure a Port.
type Options struct {
	Logger *slog.Logger
	Budget *budget.Budget
	// MaxConnections bounds this port's part of the budget's connections.
	MaxConnections int
	// IdleTimeout closes a connection without calls, and StuckTimeout one that makes no progress in a request or a response.
	IdleTimeout, StuckTimeout time.Duration
	HandshakeTimeout          time.Duration
	// StopTimeout is how long calls may take once the broker is stopping.
	StopTimeout time.Duration
	// Ballast is the size of a block that is allocated for the first client, and never touched. Every call leaves garbage, and
	// the collector runs whenever the heap has doubled. The broker's own is so small that this would take a quarter of the CPU.
	Ballast int64
	// Secure runs the handshake of a new connection, and returns the stream that carries HTTP/2.
	Secure func(net.Conn) (net.Conn, error)
	// Refused is called for each connection that is rejected or cut off.
	Refused func(cause string)
	// Replicas is nil unless the node is in a set that elects its leader.
	Replicas Replicas
}

// Replicas is a replica set as one of its nodes sees it.
type Replicas interface {
	// DialLeader returns a connection that the leader serves as the client's own, and a context that ends with its term.
	DialLeader(ctx context.Context, client netip.AddrPort) (leader net.Conn, term context.Context, err error)
	// IsCutOff reports whether this node has lost the others, who may go on without it.
	IsCutOff() bool
}

// A Port is a listener with its connections.
type Port struct {
	options  Options
	listener *net.TCPListener
	ctx      context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
	dials    chan struct{}
	// service is nil while no broker serves.
	service atomic.Pointer[service]

	mu      sync.Mutex
	conns   map[*Conn]struct{}
	ballast []byte
}

// Open accepts connections until Close.
func Open(listener *net.TCPListener, options Options) *Port {
	p := &Port{options: options, listener: listener, dials: make(chan struct{}, maxDials), conns: map[*Conn]struct{}{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	p.running.Go(p.sweep)
	return p
}

// Close ends the listener and all connections. Serve must have returned.
func (p *Port) Close() {
	p.stop()
	_ = p.listener.Close() // it fails only if it is closed already
	p.running.Wait()
}

func (p *Port) accept() {
	for {
		switch tcp, err := p.listener.AcceptTCP(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // descriptors have run out, usually
			p.options.Logger.Warn("cannot accept connections", "address", p.listener.Addr(), "error", err)
			time.Sleep(retryInterval)
		default:
			if c := p.add(tcp, tcp, plainAddress(tcp.RemoteAddr())); c != nil {
				p.running.Go(func() {
					defer p.remove(c)
					p.direct(c)
				})
			}
		}
	}
}

// IsServing reports whether a broker on this node takes connections.
func (p *Port) IsServing() bool { return p.service.Load() != nil }

// ServeRelayed serves a client whose bytes a follower relays on a stream over tcp. It returns when the connection has ended.
func (p *Port) ServeRelayed(tcp *net.TCPConn, stream net.Conn, client netip.AddrPort) {
	c := p.add(tcp, stream, client)
	if c == nil {
		return
	}
	defer p.remove(c)
	if s := p.service.Load(); s != nil {
		s.serve(c)
	}
}

// direct gives a connection to this node's broker or to the leader, whichever is there first.
func (p *Port) direct(c *Conn) {
	ctx, cancel := context.WithTimeout(c.ctx, maxHold)
	defer cancel()
	for !p.isCutOff() {
		if s := p.service.Load(); s != nil {
			s.serve(c)
			return
		}
		if leader, term, ok := p.dialLeader(ctx, c.Remote); ok {
			c.relay(term, leader)
			return
		}
		if wait.Sleep(ctx, retryInterval) != nil {
			return
		}
	}
}

func (p *Port) dialLeader(ctx context.Context, client netip.AddrPort) (leader net.Conn, term context.Context, ok bool) {
	if p.options.Replicas == nil {
		return nil, nil, false
	}
	select {
	case p.dials <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, false
	}
	defer func() { <-p.dials }()
	leader, term, err := p.options.Replicas.DialLeader(ctx, client)
	return leader, term, err == nil // the replicas log why they have no leader
}

func (p *Port) isCutOff() bool { return p.options.Replicas != nil && p.options.Replicas.IsCutOff() }

// add returns nil for a connection beyond the limit. That is only closed: any answer would keep a client from trying its next address.
func (p *Port) add(tcp *net.TCPConn, stream net.Conn, client netip.AddrPort) *Conn {
	c, limit := newConn(p.ctx, &p.options, tcp, stream, client), p.options.Budget.MaxConnections
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) >= p.options.MaxConnections {
		limit = p.options.MaxConnections
	} else if c.Memory = p.options.Budget.Open(c.ctx, c, ErrBusy); c.Memory != nil {
		p.conns[c] = struct{}{}
		if p.ballast == nil {
			p.ballast = make([]byte, p.options.Ballast)
		}
		return c
	}
	p.options.Refused("connections")
	p.options.Logger.Warn("refusing a connection", "client", client,
		"error", fmt.Sprintf("%d connections are open, which is the limit (--max-connections, or the limit on open files)", limit))
	c.close()
	return nil
}

func (p *Port) remove(c *Conn) {
	c.close()
	c.Memory.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, c)
}

func (p *Port) connections() []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns))
}

// sweep closes the connections that are stuck. A node that is cut off closes all, so that their clients move on to another.
func (p *Port) sweep() {
	for wait.Sleep(p.ctx, sweepInterval) == nil {
		isCutOff := p.isCutOff()
		for _, c := range p.connections() {
			if isCutOff {
				c.cancel()
			} else {
				c.closeIfOverdue(p.options.StuckTimeout)
			}
		}
	}
}

func plainAddress(a net.Addr) netip.AddrPort {
	address := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
}
