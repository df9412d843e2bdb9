package server

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/uring"
)

// A move between a loop and a goroutine costs more than many reads save. So a connection has a score, which
// rises with each read that suits a loop and falls with each that does not, and it moves only at the extremes.
const (
	// lendScore is the score at which a connection goes to a loop. It stays there until the score is 0.
	lendScore = 32
	maxScore  = 2 * lendScore
	penalty   = 8
)

// maxLoopBuffer keeps frames that take long to copy off the loops.
const maxLoopBuffer = 256 << 10

// A LoopSession is a Session whose requests a LoopHandler may take.
type LoopSession interface {
	// SuitedLoop reports whether the handler would have taken all requests that Handle has had since the last call.
	SuitedLoop() bool
}

// A loan is a connection's time with a loop. From begin until the loop gives it back, the
// connection's goroutine only waits, and the loop owns the reader, the session and the score.
type loan struct {
	*reader
	session LoopSession
	// loop is the same for all of a connection's loans.
	loop  *Loop
	score int
	// preferred says that the score has reached lendScore, and not fallen to 0 since.
	preferred bool
	returned  chan struct{}
	timer     *time.Timer
	// readAt is the uptime at which the loop last had bytes, for the waiting goroutine.
	readAt atomic.Int64

	fd    int
	space []byte
	// received says that the goroutine has bytes or a change of buffers to see to. Otherwise err says why the loan has ended.
	received bool
	err      error

	// Only the loop's thread uses the rest.
	slot    int
	receive uring.Receive
	// active is true during the loan, and receiving while the kernel has the buffer. Ending says that the loop will not read again.
	active, receiving, ending bool
}

func (l *loan) init(r *reader) {
	l.reader, l.score = r, lendScore-1
	if r.conn.options.Loops != nil && r.gate == nil && r.conn.socket.isPlain() {
		l.session, _ = r.session.(LoopSession)
	}
}

// judge scores the requests that the connection's goroutine has just handled.
func (l *loan) judge() {
	switch {
	case l.session == nil:
	case l.session.SuitedLoop():
		l.addScore(1)
	default:
		l.addScore(-penalty)
	}
}

func (l *loan) addScore(change int) {
	l.score = min(max(l.score+change, 0), maxScore)
	l.preferred = l.score >= lendScore || l.preferred && l.score > 0
}

// begin reports whether a loop will do the next read. If so, await must follow.
func (l *loan) begin() (ok bool) {
	c := l.conn
	if !l.preferred || !l.largeFrame.IsZero() || l.frames.Size() > maxLoopBuffer || c.socket.ctx.Err() != nil {
		return false
	}
	if l.loop == nil {
		l.loop, l.returned, l.timer = c.options.Loops.pick(), make(chan struct{}, 1), time.NewTimer(time.Hour)
	}
	if !l.loop.admit() {
		return false
	}
	// A writer may be waiting in the poller.
	if c.mu.TryLock() {
		l.fd, ok = c.socket.pin()
		c.mu.Unlock()
	}
	if !ok {
		l.loop.loans.Add(-1)
	}
	return ok
}

// await is socket.read for a loan. The deadline moves on while the loop has bytes to read.
func (l *loan) await(space []byte, deadline time.Duration) (received bool, err error) {
	defer l.conn.socket.unpin()
	defer l.timer.Stop()
	l.space, l.received, l.err = space, false, os.ErrDeadlineExceeded
	timeout := min(deadline-Uptime(), l.conn.options.Limits.IdleTimeout)
	l.loop.post(letter{loan: l})
	for waiting := true; waiting; {
		l.timer.Reset(deadline - Uptime())
		select {
		case <-l.returned:
			return l.received, l.err
		case <-l.conn.socket.ctx.Done():
			waiting = false
		case <-l.timer.C:
			deadline = time.Duration(l.readAt.Load()) + timeout
			waiting = deadline > Uptime()
		}
	}
	l.loop.post(letter{loan: l, recall: true})
	<-l.returned
	return l.received, l.err
}

// take runs on the loop, with the outcome of a read.
func (l *loan) take(c uring.Completion, handler LoopHandler, now time.Duration) {
	l.receiving = false
	l.conn.socket.buffers.AfterRead(c.N)
	switch {
	case c.N > 0:
		l.readAt.Store(int64(now))
		l.frames.Advance(c.N)
		l.lastRead = now
		if l.ending || !l.handleOnLoop(handler) {
			l.endWithWork()
		} else {
			l.addScore(1)
		}
	case c.Err == nil:
		l.ending, l.err = true, io.EOF
	case errors.Is(c.Err, unix.ECANCELED), errors.Is(c.Err, unix.EAGAIN), errors.Is(c.Err, unix.EINTR):
		l.ending = true
	default:
		l.ending, l.err = true, os.NewSyscallError("recv", c.Err)
	}
}

func (l *loan) endWithWork() { l.ending, l.received, l.err = true, true, nil }

// prepareRead reports whether the loop may read again. The requests of the last read must be done with.
func (l *loan) prepareRead() bool {
	if l.ending {
		return false
	}
	l.space = l.tryBuffer()
	// If a writer has attached the socket, the next loan detaches it.
	if l.space == nil || l.conn.socket.attached.Load() {
		l.addScore(-penalty)
		l.endWithWork()
	}
	return !l.ending
}
