package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/bytebufferpool"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

const (
	// lastWriteTimeout is how long a client may keep writes waiting, in all, once the server is stopping.
	lastWriteTimeout = 3 * time.Second
	// maxVectors is the kernel's limit for one writev.
	maxVectors = 1024
	// minVectorSize is the mean size below which one copy beats a writev.
	minVectorSize = 1024
	// maxRemark keeps an error from repeating a huge input.
	maxRemark = 1024
)

// A Conn is a client's connection. Any goroutine may write whole frames to it.
// After a failed write it drops all output, and the client sees it close.
type Conn struct {
	Local, Remote netip.AddrPort
	// A gate may set these when it is made. MayPublish says whether the client may write to a topic, and Closed hears of the end.
	MayPublish func(topic []byte) bool
	Closed     func()

	options *Options
	socket  *net.TCPConn
	// stream is the socket, or TLS over it.
	stream   net.Conn
	raw      syscall.RawConn
	stopping atomic.Bool
	// Open ends when the connection stops or breaks.
	open    context.Context
	end     context.CancelFunc
	calls   calls
	outbox  outbox
	buffers *budget.Socket

	input, output, requests, frames, work account
	// These are uptimes: until when silence is expected, and since when a write has waited, or 0.
	expected, writing atomic.Int64

	// Mu is held for the whole of a frame. Broken is set under it.
	mu     sync.Mutex
	broken atomic.Bool
	// waited is the time that writes have taken since the stop began.
	waited time.Duration
	// keepsUp says that the client has taken a large answer since it last outlasted a turn.
	keepsUp bool

	refusals recentRefusals
}

func newConn(socket *net.TCPConn, options *Options) (*Conn, error) {
	plain := func(a net.Addr) netip.AddrPort {
		address := a.(*net.TCPAddr).AddrPort()
		return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
	}
	raw, err := socket.SyscallConn()
	c := &Conn{Local: plain(socket.LocalAddr()), Remote: plain(socket.RemoteAddr()), options: options, socket: socket, stream: socket, raw: raw}
	c.open, c.end = context.WithCancel(context.Background())
	c.input.init(&options.Budget.input)
	c.output.init(&options.Budget.output)
	c.requests.init(&options.Budget.requests)
	c.frames.init(&options.Budget.frames)
	c.work.init(&options.Budget.work)
	if err == nil {
		c.buffers = options.Budget.sockets.Add(socket, c.evicted)
	}
	return c, err
}

// hurry stops reading, and cuts short the patience with a client that does not read.
func (c *Conn) hurry() {
	c.stopping.Store(true)
	c.end()
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	_ = c.socket.SetWriteDeadline(time.Now().Add(lastWriteTimeout))
}

// Hangup ends the connection, for when any answer would mislead the client.
func (c *Conn) Hangup() { c.hurry() }

// Write sends frames.
func (c *Conn) Write(frames []byte) {
	if len(frames) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.write(frames)
	}
}

func (c *Conn) write(b []byte) {
	defer c.writing.Store(0)
	c.buffers.BeforeWrite(len(b))
	for len(b) > 0 && !c.IsBroken() {
		began := c.renewDeadline()
		c.writing.Store(int64(began))
		n, err := c.stream.Write(b[:min(len(b), stride)])
		b = b[n:]
		c.noteWrite(began, err)
	}
}

// noteWrite takes the outcome of a write, or of a wait for room in the socket.
func (c *Conn) noteWrite(began time.Duration, err error) {
	if c.stopping.Load() {
		c.waited += uptime() - began
	}
	if err == nil {
		return
	}
	c.breakOff()
	if errors.Is(err, os.ErrDeadlineExceeded) && !c.stopping.Load() {
		c.options.refused("slow_reader")
		c.options.Logger.Warn("closing a connection that does not read its answers", "client", c.Remote)
	}
}

func (c *Conn) renewDeadline() (now time.Duration) {
	now = uptime()
	_ = c.socket.SetWriteDeadline(started.Add(now + stuckTime))
	if c.stopping.Load() {
		_ = c.socket.SetWriteDeadline(started.Add(now + lastWriteTimeout - c.waited))
	}
	return now
}

// isSlow reports whether a write has waited for the client for slowTime.
func (c *Conn) isSlow() bool {
	since := time.Duration(c.writing.Load())
	return since != 0 && uptime()-since >= slowTime
}

// cutIfSlow fails a write that has waited for the client.
func (c *Conn) cutIfSlow() {
	if c.isSlow() {
		_ = c.socket.SetWriteDeadline(time.Unix(1, 0))
	}
}

// breakOff lets the reading side finish what was received, and then see the end.
func (c *Conn) breakOff() {
	c.broken.Store(true)
	c.end()
	_ = c.socket.CloseWrite()
	_ = c.socket.CloseRead()
}

// IsBroken reports whether a write has failed, after which no answer is worth making.
func (c *Conn) IsBroken() bool { return c.broken.Load() }

func sizeOf(views [][]byte) (size int) {
	for _, view := range views {
		size += len(view)
	}
	return size
}

var copies bytebufferpool.Pool

// WriteViews sends one frame that is made of views of the store, and calls
// release as soon as it needs them no more. What the socket does not take at
// once is copied, so a slow client holds on to none of the store's memory.
func (c *Conn) WriteViews(views [][]byte, release func()) {
	if c.IsBroken() {
		release()
		return
	}
	locked := c.suitsWritev(views) && c.mu.TryLock()
	sent := 0
	if locked {
		sent = c.writeWithoutWaiting(views)
	}
	rest := copies.Get()
	defer copies.Put(rest)
	fault := copyViews(rest, views, sent)
	release()
	if !locked {
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	if fault != nil {
		c.breakOff()
	} else if rest.Len() > 0 {
		c.write(rest.B)
	}
}

func (c *Conn) isPlain() bool { return c.stream == net.Conn(c.socket) }

func (c *Conn) suitsWritev(views [][]byte) bool {
	return c.isPlain() && len(views) <= maxVectors && sizeOf(views) >= minVectorSize*len(views)
}

// copyViews leaves out the bytes that have been sent.
func copyViews(dst *bytebufferpool.ByteBuffer, views [][]byte, sent int) (fault error) {
	dst.B = slices.Grow(dst.B, sizeOf(views)-sent)
	return mapped.Guard(func() {
		for _, view := range views {
			skip := min(sent, len(view))
			dst.B, sent = append(dst.B, view[skip:]...), sent-skip
		}
	})
}

// writeWithoutWaiting returns how much the socket took. An error is left for
// the write of the rest to find.
func (c *Conn) writeWithoutWaiting(views [][]byte) (sent int) {
	if !c.IsBroken() {
		c.buffers.BeforeWrite(sizeOf(views))
		c.renewDeadline()
		_ = c.raw.Write(func(fd uintptr) bool {
			sent, _ = unix.Writev(int(fd), views)
			return true
		})
	}
	return max(sent, 0)
}

// AppendError appends the answer to a failed request, if it wants one. An error
// that is not a *wire.Error is a system error.
func AppendError(dst []byte, request wire.Header, err error) []byte {
	if request.IsOneWay() {
		return dst
	}
	failure, ok := errors.AsType[*wire.Error](err)
	if !ok {
		failure = &wire.Error{Code: wire.SystemError, Remark: err.Error()}
	}
	w := wire.Begin(dst, request.Response(failure.Code), failure.Remark[:min(len(failure.Remark), maxRemark)])
	return w.End(0)
}
