package server

import (
	"bytes"

	"github.com/uringmq/uringmq/uring"
)

// maxKeptOutput bounds the buffer that a loop keeps between rounds.
const maxKeptOutput = 1 << 20

// loopOutput is a loop's sends that have not completed. None waits for its client, so all complete in the next round.
type loopOutput struct {
	buffer []byte
	sends  []loopSend
	// pending counts those of sends that are left, and unsubmitted says that the kernel has not seen them all.
	pending     int
	unsubmitted bool
}

// A loopSend has the lock of its connection's writer.
type loopSend struct {
	conn   *Conn
	frames []byte
}

// BeginSend returns a buffer to append whole frames to, for EndSend. It reports false if the
// connection is not with this loop now, or another write is in progress.
func (l *Loop) BeginSend(c *Conn) (buffer []byte, ok bool) {
	return l.output.buffer, c.loan.active && !c.IsBroken() && c.mu.TryLock()
}

// EndSend sends what has been appended to the buffer, if anything has.
func (l *Loop) EndSend(c *Conn, buffer []byte) {
	out := &l.output
	frames := buffer[len(out.buffer):]
	if len(frames) == 0 {
		c.mu.Unlock()
		return
	}
	c.socket.buffers.BeforeWrite(len(frames))
	check(l.Ring.Send(c.loan.fd, frames, sendTag|uint64(len(out.sends))))
	out.buffer, out.sends, out.pending, out.unsubmitted = buffer, append(out.sends, loopSend{c, frames}), out.pending+1, true
}

// Submit hands the kernel all that is queued on the ring, before the loop's next wait would.
func (l *Loop) Submit() {
	check(l.Ring.Submit())
	l.output.unsubmitted = false
}

func (l *Loop) submitSends() {
	if l.output.unsubmitted {
		l.Submit()
	}
}

func (out *loopOutput) complete(c uring.Completion) {
	send := &out.sends[c.Tag&indexMask]
	if w := &send.conn.writer; c.N == len(send.frames) {
		w.mu.Unlock()
	} else {
		go w.finish(bytes.Clone(send.frames[c.N:]))
	}
	*send = loopSend{}
	out.pending--
	if out.pending > 0 {
		return
	}
	out.buffer, out.sends = out.buffer[:0], out.sends[:0]
	if cap(out.buffer) > maxKeptOutput {
		out.buffer = nil
	}
}

// finish writes what a socket has not taken at once, or finds out why it has failed. It is given the lock.
func (w *writer) finish(rest []byte) {
	defer w.mu.Unlock()
	w.write(rest)
}
