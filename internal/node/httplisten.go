package node

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

const (
	// minHTTPAge is the time that a new connection has for its request before it can lose its place.
	minHTTPAge = 50 * time.Millisecond
	// The kernel doubles these sizes of a socket's buffers. Requests are small, and pages are not.
	httpReceiveBuffer, httpSendBuffer = 8 << 10, 64 << 10
)

// An evictingListener has a limit on connections, and makes room for a new one by closing an old one.
// To wait for room instead would let idle or stuck clients keep the probes out.
type evictingListener struct {
	*net.TCPListener
	limit   int
	evicted func()

	mu sync.Mutex
	// conns has the oldest first.
	conns []*httpConn
}

type httpConn struct {
	*net.TCPConn
	listener *evictingListener
	host     netip.Addr
	accepted time.Time
	// active says that a request is being served. The listener's lock guards it.
	active bool
}

func newEvictingListener(listener *net.TCPListener, limit int, evicted func()) *evictingListener {
	// Connections inherit the options, so those that wait to be accepted are bounded too.
	// The calls fail only on a closed listener, which Accept reports.
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, httpReceiveBuffer)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, httpSendBuffer)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, budget.SmallSendBuffer)
		})
	}
	return &evictingListener{TCPListener: listener, limit: limit, evicted: evicted}
}

func (l *evictingListener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &httpConn{TCPConn: socket, listener: l, host: socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()}
	for {
		admitted, victim := l.admit(c)
		switch {
		case admitted:
			return c, nil
		case victim == nil:
			time.Sleep(minHTTPAge / 10)
		default:
			_ = victim.SetLinger(0) // which frees what it has not read
			_ = victim.Close()
			l.evicted()
		}
	}
}

// admit takes c if there is room. Otherwise it picks a victim, once that is old enough: the oldest of the largest
// class, by host and by whether they are being served. So idle clients displace each other, and not a scrape or a probe.
func (l *evictingListener) admit(c *httpConn) (admitted bool, victim *httpConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if len(l.conns) < l.limit {
		c.accepted, l.conns = now, append(l.conns, c)
		return true, nil
	}
	type class struct {
		host   netip.Addr
		active bool
	}
	counts, largest := map[class]int{}, class{}
	for _, other := range l.conns {
		its := class{other.host, other.active}
		counts[its]++
		if counts[its] > counts[largest] {
			largest = its
		}
	}
	oldest := l.conns[slices.IndexFunc(l.conns, func(other *httpConn) bool { return class{other.host, other.active} == largest })]
	if now.Sub(oldest.accepted) < minHTTPAge {
		return false, nil
	}
	return false, oldest
}

// noteState is for http.Server's ConnState. Conn may be TLS over one of the listener's.
func (l *evictingListener) noteState(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.conns {
		if c.RemoteAddr() == conn.RemoteAddr() { // each socket has its own pointer
			c.active = state == http.StateActive
		}
	}
}

func (c *httpConn) Close() error {
	l := c.listener
	l.mu.Lock()
	l.conns = slices.DeleteFunc(l.conns, func(other *httpConn) bool { return other == c })
	l.mu.Unlock()
	return c.TCPConn.Close()
}
