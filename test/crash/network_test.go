package crash

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// etcdHost is etcd's name in a route.
	etcdHost = "etcd"
	healPoll = 20 * time.Millisecond
)

// A route is one direction between two hosts.
type route struct{ from, to string }

// A network is TCP on the simulated clock: what a cut route holds up arrives, in order, once it is healed.
type network struct {
	mu        sync.Mutex
	cut       map[route]bool
	delay     map[route]time.Duration
	listeners map[string]*listener
	sockets   map[*socket]bool
}

func newNetwork() *network {
	return &network{cut: map[route]bool{}, delay: map[route]time.Duration{}, listeners: map[string]*listener{}, sockets: map[*socket]bool{}}
}

func (n *network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

func (n *network) state(r route) (cut bool, delay time.Duration) {
	n.change(func() { cut, delay = n.cut[r], n.delay[r]+latency })
	return cut, delay
}

// travel reports whether the route could be passed before done.
func (n *network) travel(r route, done <-chan struct{}) bool {
	for {
		cut, delay := n.state(r)
		if cut {
			delay = healPoll
		}
		select {
		case <-done:
			return false
		case <-time.After(delay):
		}
		if !cut {
			return true
		}
	}
}

// reset breaks a host's connections. After a power cut its peers hear nothing of that.
func (n *network) reset(host string, silently bool) {
	var sockets []*socket
	n.change(func() {
		for s := range n.sockets {
			if s.out.from == host {
				sockets = append(sockets, s)
			}
		}
	})
	for _, s := range sockets {
		s.end(silently)
	}
}

type listener struct {
	net.Listener
	arrivals chan net.Conn
	closed   context.Context
	close    context.CancelFunc
}

func (n *network) listen(host string) *listener {
	l := &listener{arrivals: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	n.change(func() { n.listeners[host] = l })
	return l
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.arrivals:
		return c, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (n *network) dial(ctx context.Context, from, to string) (net.Conn, error) {
	if !n.travel(route{from, to}, ctx.Done()) || !n.travel(route{to, from}, ctx.Done()) {
		return nil, ctx.Err()
	}
	var l *listener
	near, far := n.newSocket(route{from, to}), n.newSocket(route{to, from})
	near.peer, far.peer = far, near
	n.change(func() { l, n.sockets[near], n.sockets[far] = n.listeners[to], true, true })
	if l != nil && l.closed.Err() == nil {
		select {
		case l.arrivals <- far:
			return near, nil
		case <-l.closed.Done():
		}
	}
	return nil, errors.Join(errors.New("connection refused"), near.Close(), far.Close())
}

// A packet without bytes is the end of the stream.
type packet struct {
	bytes []byte
	at    time.Time
}

type socket struct {
	net.Conn
	network *network
	out     route
	peer    *socket
	inbox   chan packet
	closed  context.Context
	close   context.CancelFunc
	once    sync.Once

	// These are the reader's.
	deadline time.Time
	unread   []byte
}

func (n *network) newSocket(out route) *socket {
	s := &socket{network: n, out: out, inbox: make(chan packet, 4096)}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

func (s *socket) RemoteAddr() net.Addr { return &net.UnixAddr{Name: s.out.to} }

func (s *socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) SetReadDeadline(t time.Time) error {
	s.deadline = t
	return nil
}

func (s *socket) Close() error {
	s.end(false)
	return nil
}

func (s *socket) end(silently bool) {
	s.once.Do(func() {
		if !silently {
			_, _ = s.Write(nil)
		}
		s.close()
		s.network.change(func() { delete(s.network.sockets, s) })
	})
}

func (s *socket) Write(b []byte) (int, error) {
	if _, delay := s.network.state(s.out); s.closed.Err() == nil {
		select {
		case s.peer.inbox <- packet{bytes.Clone(b), time.Now().Add(delay)}:
			return len(b), nil
		default:
		}
	}
	return 0, net.ErrClosed
}

func (s *socket) Read(b []byte) (int, error) {
	if len(s.unread) == 0 {
		ctx, cancel := context.WithDeadline(s.closed, s.deadline)
		defer cancel()
		var p packet
		select {
		case p = <-s.inbox:
			time.Sleep(time.Until(p.at))
		case <-ctx.Done():
		}
		if cut, _ := s.network.state(s.peer.out); cut {
			s.network.travel(s.peer.out, ctx.Done())
		}
		s.unread = p.bytes
		switch {
		case ctx.Err() != nil:
			return 0, os.ErrDeadlineExceeded
		case p.bytes == nil:
			return 0, io.EOF
		}
	}
	n := copy(b, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
