package server

import (
	"errors"
	"os"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// freeMemory is what a connection's buffers may take without a reservation.
	freeMemory = 6 << 10
	// maxRound bounds the requests that are handled between two checks of a session's memory.
	maxRound = 1024
	// minReadTimeout lets a read take what is waiting in the socket, even if the connection would be idle by now.
	minReadTimeout = 100 * time.Millisecond
)

var (
	errIdle      = errors.New("it has been silent for too long (--idle-timeout)")
	errSlowFrame = errors.New("it is too slow in sending a frame")
)

// A reader receives one connection's frames within the budget, and closes a client that is idle or slow.
type reader struct {
	dispatcher
	buffered BufferedSession
	frames   wire.Framer
	// buffers covers the framer and the session while the connection's share allows.
	// Beyond that, largeFrame covers a buffer for just one frame.
	buffers, largeFrame budget.Reservation

	// found is the outcome of a Next that a loop has left to the connection's goroutine, or nil.
	found *frameResult
	// lastRead is the uptime at which bytes were last handled.
	lastRead time.Duration
	// The incomplete frame had progress bytes at progressTime. Both move on with each progressSize.
	progress     int
	progressTime time.Duration
}

func newReader(c *Conn, session Session) *reader {
	r := &reader{dispatcher: newDispatcher(c, session), frames: wire.NewFramer(), lastRead: Uptime()}
	r.frames.Limit = c.options.Limits.MaxFrameSize
	r.buffered, _ = session.(BufferedSession)
	c.loan.init(r)
	return r
}

// run handles all that was received before it acts on an error: Apache's Go
// client writes its last offsets and closes without waiting.
func (r *reader) run() error {
	defer r.buffers.Release()
	defer r.largeFrame.Release()
	for timedOut := false; ; {
		space := r.frames.Space(r.reserveBuffer(timedOut))
		received, err := r.receive(space)
		timedOut = !received && errors.Is(err, os.ErrDeadlineExceeded)
		if timedOut {
			err = nil
		} else if received {
			err = r.handleAll()
		}
		if err == nil {
			err = r.checkTimeouts(Uptime())
		}
		if err != nil {
			return err
		}
	}
}

// receive waits until there are bytes for the connection's goroutine to handle. Meanwhile a loop may handle any number of others.
func (r *reader) receive(space []byte) (received bool, err error) {
	deadline := r.readDeadline()
	if loan := &r.conn.loan; loan.begin() {
		return loan.await(space, deadline)
	}
	n, err := r.conn.socket.read(space, deadline)
	r.frames.Advance(n)
	return n > 0, err
}

// reserveBuffer returns the size of the buffer for the next read, once the budget covers it.
// After a read that timed out it gives back all that it can.
func (r *reader) reserveBuffer(timedOut bool) int {
	frames := &r.frames
	if !r.largeFrame.IsZero() && r.progress > 0 { // that frame is still arriving
		return frames.Size()
	}
	if !timedOut && r.largeFrame.IsZero() {
		if size := frames.IdealSize(); r.cover(size) {
			return size
		}
		if !frames.IsFull() && r.cover(frames.Size()) {
			return frames.Size()
		}
	}
	if r.buffered != nil {
		r.buffered.ReleaseBuffers()
	}
	r.request = wire.Command{} // it refers to the old buffer
	r.largeFrame.Release()
	// A client that has paused in a frame gets little more than it has sent.
	size := frames.MinSize()
	frames.Shrink(size)
	if r.cover(size) {
		return size
	}
	size = frames.FrameSize()
	if !r.reserveLargeFrame(size) {
		return r.reserveBuffer(true)
	}
	r.progress, r.progressTime = frames.Unread(), Uptime()
	r.buffers.Release()
	return size
}

// reserveLargeFrame reports false if it has rejected and skipped the incomplete frame, for lack of memory.
// Clients that have stalled in a frame thus leave the queue for memory together, and not one after another.
func (r *reader) reserveLargeFrame(size int) bool {
	var err error
	if r.largeFrame, err = r.conn.Memory.ReserveInput(size); err == nil {
		return true
	}
	request, ok := r.frames.PeekHeader()
	if !ok || request.IsOneWay() || request.IsResponse() || request.LosesMessagesByError() {
		r.largeFrame = r.conn.Memory.AwaitInput(size)
		return true
	}
	r.frames.SkipFrame()
	r.request, r.progress = *request, 0
	r.reject("busy", err)
	return false
}

// cover reports whether the connection's share allows a framer of size bytes beside the session's buffers, and reserves them if so.
func (r *reader) cover(size int) bool {
	if r.buffered != nil {
		size += r.buffered.BufferSize()
	}
	if size <= freeMemory {
		r.buffers.Release()
		return true
	}
	return r.conn.Memory.ResizeInput(&r.buffers, size)
}

// readDeadline comes early for a connection that has memory, so that it gives that back when it falls silent.
func (r *reader) readDeadline() time.Duration {
	now, deadline := Uptime(), r.idleDeadline()
	if !r.buffers.IsZero() || !r.largeFrame.IsZero() {
		deadline = min(deadline, now+r.conn.options.Budget.SlowTimeout)
	}
	return max(deadline, now+minReadTimeout)
}

func (r *reader) idleDeadline() time.Duration {
	return max(r.lastRead, time.Duration(r.conn.silentUntil.Load())) + r.conn.options.Limits.IdleTimeout
}

// handleAll dispatches the frames that are complete.
func (r *reader) handleAll() error {
	defer func() {
		r.session.Drained()
		r.conn.loan.judge()
		r.lastRead = Uptime()
	}()
	for handled := 1; ; handled++ {
		switch ok, err := r.next(); {
		case errors.Is(err, wire.ErrOversize):
			r.reject("frame_size", wire.Errorf(wire.IllegalMessage, "%v (--max-frame-size)", err))
		case !ok || err != nil:
			return err
		default:
			r.dispatch()
		}
		r.progress = 0
		if handled%maxRound == 0 {
			r.session.Drained()
			if r.buffered != nil && !r.cover(r.frames.Size()) {
				r.buffered.ReleaseBuffers()
			}
		}
	}
}

// A frameResult is what Framer.Next has returned. It cannot be asked twice for one frame.
type frameResult struct {
	ok  bool
	err error
}

func (r *reader) next() (ok bool, err error) {
	if found := r.found; found != nil {
		r.found = nil
		return found.ok, found.err
	}
	return r.frames.Next(&r.request)
}

// handleOnLoop is handleAll for a loop. It reports false if it has left a frame to the connection's goroutine.
func (r *reader) handleOnLoop(handler LoopHandler) bool {
	for {
		ok, err := r.frames.Next(&r.request)
		if !ok && err == nil {
			return true
		}
		if err != nil || r.request.IsResponse() || !handler.TryHandle(r.session, &r.request) {
			r.found = &frameResult{ok, err}
			return false
		}
		r.progress = 0
	}
}

// tryBuffer is reserveBuffer for a loop. It returns the space for the next read, or nil if the connection's goroutine
// must decide. That includes the first reservation, after which the goroutine has to notice silence earlier.
func (r *reader) tryBuffer() []byte {
	size, hadMemory := r.frames.IdealSize(), !r.buffers.IsZero()
	if size > maxLoopBuffer || !r.cover(size) || !hadMemory && !r.buffers.IsZero() {
		return nil
	}
	return r.frames.Space(size)
}

// checkTimeouts ends a connection that is idle, or that has memory for a frame which does not come.
func (r *reader) checkTimeouts(now time.Duration) error {
	if unread := r.frames.Unread(); r.progress == 0 || unread-r.progress >= progressSize {
		r.progress, r.progressTime = unread, now
	}
	options, stalled := r.conn.options, now-r.progressTime
	switch {
	case !r.largeFrame.IsZero() && (stalled > options.Limits.StuckTimeout || stalled >= options.Budget.SlowTimeout && r.conn.Memory.IsInputWanted()):
		options.Refused("slow_frame")
		return errSlowFrame
	case now >= r.idleDeadline() && !r.conn.socket.stopping.Load():
		options.Refused("idle")
		return errIdle
	}
	return nil
}
