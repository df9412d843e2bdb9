package server

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

const (
	// callCost is about the memory of a call: its goroutine, its stream and its headers.
	callCost = 24 << 10
	// freeCalls is how many calls any connection may have without a reservation.
	freeCalls = 4
	// progressSize is how much a client must send, or read, to earn another timeout.
	progressSize = 256 << 10
)

// ErrBusy means that the budget has no memory for a call.
var ErrBusy = errors.New("other calls are using the memory that this one needs (--memory): try again later")

var (
	errSlowReader = errors.New("it does not read its responses")
	errSlowSender = errors.New("it does not finish its requests")
	errStalled    = errors.New("its bytes have waited too long in its socket, and the memory for sockets is full (--memory)")
)

// A Conn is a client's connection.
type Conn struct {
	// Remote is the client's own address, also if a follower relays the connection.
	Local, Remote netip.AddrPort
	Memory        *budget.Account

	options *Options
	socket  socket
	// ctx ends when the connection is to close.
	ctx    context.Context
	cancel context.CancelFunc
	// isCutOff says that the client is at fault, so nothing more is sent.
	isCutOff atomic.Bool
	closing  sync.Once

	// These are set only if this node serves the connection.
	service atomic.Pointer[service]
	session Session
	frames  *frameReader

	mu       sync.Mutex
	ended    bool
	handlers sync.WaitGroup
	// calls counts those that have a handler or an unwritten response.
	calls     int
	transfers map[*transfer]struct{}
	// transferring is the sum of their sizes.
	transferring int64
}

// A transfer is a request or a response on its way, which holds memory for as long as the client takes.
type transfer struct {
	call   *Call
	isSent bool
	size   int64
	memory budget.Reservation
	since  time.Time
	// When it began, the socket had moved so many bytes in its direction, and these were on their way.
	moved, competing int64
}

func newConn(ctx context.Context, options *Options, tcp *net.TCPConn, stream net.Conn, client netip.AddrPort) *Conn {
	c := &Conn{Local: plainAddress(tcp.LocalAddr()), Remote: client, options: options, transfers: map[*transfer]struct{}{}}
	c.ctx, c.cancel = context.WithCancel(ctx)
	raw, _ := tcp.SyscallConn() // it fails only for nil
	c.socket.Conn = stream
	c.socket.buffers = options.Budget.Sockets.Add(descriptor{raw, tcp}, func() { c.cutOff("busy", errStalled) })
	return c
}

func (c *Conn) handshake() (net.Conn, error) {
	_ = c.socket.SetDeadline(time.Now().Add(c.options.HandshakeTimeout)) // a read reports a closed socket, and grpc-go sets its own
	return c.options.Secure(&c.socket)
}

// relay copies bytes both ways until either side closes, or the leader's term ends.
func (c *Conn) relay(term context.Context, leader net.Conn) {
	defer context.AfterFunc(term, c.cancel)()
	var copying sync.WaitGroup
	for to, from := range map[net.Conn]net.Conn{leader: &c.socket, &c.socket: leader} {
		copying.Go(func() {
			defer c.cancel()
			// Without the wrappers, io.Copy would pass by the deadline, and could splice.
			_, _ = io.Copy(timedWriter{to, c.options.StuckTimeout}, struct{ io.Reader }{from}) // either side notices the close
		})
	}
	<-c.ctx.Done()
	c.close()
	_ = leader.Close() // it fails only if it is closed already
	copying.Wait()
}

func (c *Conn) close() {
	c.cancel()
	c.closing.Do(func() {
		if c.isCutOff.Load() {
			c.socket.buffers.Reset()
		} else {
			c.socket.buffers.Close(c.options.StopTimeout)
		}
	})
}

// cutOff has the connection closed for a fault of its client. It does not block.
func (c *Conn) cutOff(cause string, why error) {
	if !c.isCutOff.Swap(true) {
		c.options.Refused(cause)
		c.options.Logger.Warn("closing a connection", "client", c.Remote, "error", why)
		c.cancel()
	}
}

// IsBroken implements budget.Client.
func (c *Conn) IsBroken() bool { return c.ctx.Err() != nil }

// AwaitWrite implements budget.Client. Only grpc-go's own goroutine writes, so there is nothing to wait for.
func (*Conn) AwaitWrite() {}

// CloseIfSlow implements budget.Client.
func (c *Conn) CloseIfSlow() { c.closeIfOverdue(c.options.Budget.SlowTimeout) }

// closeIfOverdue gives each transfer the timeout, and another for each progressSize that the socket has moved meanwhile.
// That counts only as far as it can be the transfer's own turn, or a client could stall one stream behind the traffic of others.
func (c *Conn) closeIfOverdue(timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for t := range c.transfers {
		progress := min(c.socket.moved(t.isSent)-t.moved, 2*t.competing)
		switch {
		case time.Since(t.since) <= timeout*time.Duration(1+progress/progressSize):
		case t.isSent:
			c.cutOff("slow_reader", errSlowReader)
		default:
			c.cutOff("slow_frame", errSlowSender)
		}
	}
}

// beginCall reports false if the connection has ended. A call that gets no memory begins, but can only fail.
func (c *Conn) beginCall(call *Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return false
	}
	c.handlers.Add(1)
	c.calls++
	call.holders, call.isAdmitted = 1, c.calls <= freeCalls
	if !call.isAdmitted {
		call.memory, call.isAdmitted = c.Memory.TryReserveCall(callCost, call.isBrief)
	}
	return true
}

func (c *Conn) endCall(call *Call) {
	defer c.handlers.Done()
	call.Forget()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.letGo(call)
}

func (c *Conn) letGo(call *Call) {
	call.holders--
	if call.holders == 1 && call.flushed != nil {
		close(call.flushed)
		call.flushed = nil
	}
	if call.holders == 0 {
		c.calls--
		call.memory.Release()
	}
}

func (c *Conn) hasCalls() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls > 0
}

// hasUnsent reports whether a response of a running call has yet to be written.
func (c *Conn) hasUnsent(call *Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return call.holders > 1
}

// notifyFlushed returns nil if a running call has no unwritten response.
func (c *Conn) notifyFlushed(call *Call) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.holders > 1 {
		call.flushed = make(chan struct{})
	}
	return call.flushed
}

func (c *Conn) beginTransfer(t *transfer) {
	t.since, t.moved = time.Now(), c.socket.moved(t.isSent)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transfers[t] = struct{}{}
	c.transferring += t.size
	t.competing = c.transferring
	t.call.holders++
}

// endTransfer may be called again.
func (c *Conn) endTransfer(t *transfer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropTransfer(t)
}

func (c *Conn) dropTransfer(t *transfer) {
	if _, isOpen := c.transfers[t]; isOpen {
		delete(c.transfers, t)
		c.transferring -= t.size
		t.memory.Release()
		c.letGo(t.call)
	}
}

// endCalls waits for the handlers, and releases the responses that will never be written.
func (c *Conn) endCalls() {
	c.close()
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	c.handlers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for t := range c.transfers {
		c.dropTransfer(t)
	}
}

// A socket reports its reads and writes to the budget, and counts their bytes.
type socket struct {
	net.Conn
	buffers       *budget.Socket
	read, written atomic.Int64
}

func (s *socket) Read(b []byte) (int, error) {
	s.buffers.BeforeRead()
	n, err := s.Conn.Read(b)
	s.buffers.AfterRead(n)
	s.read.Add(int64(n))
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	s.buffers.BeforeWrite(len(b))
	n, err := s.Conn.Write(b)
	s.written.Add(int64(n))
	return n, err
}

func (s *socket) moved(isSent bool) int64 {
	if isSent {
		return s.written.Load()
	}
	return s.read.Load()
}

// A descriptor is a budget.Conn.
type descriptor struct {
	syscall.RawConn
	io.Closer
}

// A timedWriter gives each write a timeout.
type timedWriter struct {
	conn    net.Conn
	timeout time.Duration
}

func (w timedWriter) Write(b []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(w.timeout)) // the write reports a closed socket
	return w.conn.Write(b)
}
