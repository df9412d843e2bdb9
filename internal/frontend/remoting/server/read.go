package server

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// ownMemory is what a connection may keep without borrowing.
	ownMemory = 6 << 10
	// restTime is the silence after which a connection gives back what it has borrowed.
	restTime = time.Second
	// maxRound bounds the requests that are handled between two looks at a session's memory.
	maxRound = 1024
)

var (
	errIdle      = errors.New("it has been silent for too long (--idle-timeout)")
	errSlowFrame = errors.New("it is too slow in sending a frame")
)

// A Keeper is a Session whose buffers grow with its load.
type Keeper interface {
	// Kept is their size in bytes.
	Kept() int
	// Rest follows Drained. It waits until they are empty, and drops them.
	Rest()
}

// An intake reads one connection's requests, within the budget.
type intake struct {
	*Conn
	session Session
	keeper  Keeper
	check   func(*wire.Command) error
	reader  *wire.Reader
	request wire.Command
	// kept covers the buffers while there is spare memory, and frame one large frame when there is none.
	kept, frame Hold

	// heard is when bytes last came. Strode is when the frame in hand began or last gained a stride, and had mark bytes.
	heard, strode time.Duration
	mark          int
}

// read handles all that was received before it acts on an error: Apache's Go
// client writes its last offsets and closes without waiting.
func (c *Conn) read(session Session) error {
	in := &intake{Conn: c, session: session, reader: wire.NewReader(c.stream), heard: uptime()}
	in.reader.Limit = c.options.Budget.MaxFrameSize
	if in.keeper, _ = session.(Keeper); c.options.Gate != nil {
		in.check = c.options.Gate(c)
	}
	defer in.kept.Release()
	defer in.frame.Release()
	for resting := false; ; {
		err := in.fill(in.makeRoom(resting))
		if resting = errors.Is(err, os.ErrDeadlineExceeded); resting {
			err = nil
		} else if err == nil {
			err = in.handleAll()
		}
		if err == nil {
			err = in.judge(uptime())
		}
		if err != nil {
			return err
		}
	}
}

// makeRoom returns the size of the next read's buffer, once the budget covers it.
func (in *intake) makeRoom(resting bool) int {
	r := in.reader
	if in.frame.size > 0 && in.mark > 0 {
		return r.Size()
	}
	if !resting && in.frame.size == 0 {
		if wanted := r.Wanted(); in.keep(wanted) {
			return wanted
		} else if !r.IsFull() && in.keep(r.Size()) {
			return r.Size()
		}
	}
	if in.keeper != nil {
		in.keeper.Rest()
	}
	in.request = wire.Command{} // it refers to the old buffer
	in.frame.Release()
	// A client that has paused in a frame is lent little more than it has sent.
	size := r.Least()
	if r.Shrink(size); in.keep(size) {
		return size
	}
	size = r.FrameSize()
	if !in.awaitFrameMemory(size) {
		return in.makeRoom(true)
	}
	in.strode, in.mark = uptime(), r.Unread()
	in.kept.Release()
	return size
}

// awaitFrameMemory reports false if it has refused the frame in hand, and passed over it.
// Clients that have stalled in a frame thus leave the queue together, not one turn after another.
func (in *intake) awaitFrameMemory(size int) bool {
	var err error
	in.frame, err = in.input.holdInTime(int64(size))
	if err == nil {
		return true
	}
	request, ok := in.reader.PeekHeader()
	if !ok || request.IsOneWay() || request.IsResponse() || request.LosesMessagesByError() {
		in.frame, _ = in.input.queue(context.Background(), int64(size)) // nobody would hear of a refusal
		return true
	}
	in.reader.SkipFrame()
	in.request, in.mark = *request, 0
	in.refuse("busy", err)
	return false
}

func (in *intake) keep(size int) bool {
	if in.keeper != nil {
		size += in.keeper.Kept()
	}
	if size <= ownMemory {
		in.kept.Release()
		return true
	}
	return in.input.resize(&in.kept, int64(size))
}

func (in *intake) fill(size int) error {
	now := uptime()
	patience := in.idleAt() - now
	if in.kept.size+in.frame.size > 0 {
		patience = min(patience, restTime)
	}
	// What is waiting in the socket is read, however long the last round took.
	_ = in.socket.SetReadDeadline(started.Add(now + max(patience, sweepInterval)))
	if in.stopping.Load() {
		return net.ErrClosed
	}
	before := in.reader.Unread()
	in.buffers.BeforeRead()
	err := in.reader.FillWith(size)
	in.buffers.AfterRead(in.reader.Unread() - before)
	return err
}

func (in *intake) handleAll() error {
	defer func() {
		in.session.Drained()
		in.heard = uptime()
	}()
	for handled := 1; ; handled++ {
		ok, err := in.reader.Next(&in.request)
		switch {
		case errors.Is(err, wire.ErrOversize):
			in.refuse("frame_size", wire.Errorf(wire.IllegalMessage, "%v (--max-frame-size)", err))
		case !ok || err != nil:
			return err
		default:
			in.handle()
		}
		if in.mark = 0; handled%maxRound == 0 {
			if in.session.Drained(); in.keeper != nil && !in.keep(in.reader.Size()) {
				in.keeper.Rest()
			}
		}
	}
}

func (in *intake) handle() {
	if in.request.IsResponse() {
		in.calls.deliver(&in.request)
		return
	}
	// The gate decodes bodies too.
	if len(in.request.Body) > smallFrame && !in.request.CarriesMessage() {
		memory, cause, err := in.holdDecoded()
		if err != nil {
			in.refuse(cause, err)
			return
		}
		defer memory.Release()
	}
	if in.check != nil {
		if err := in.check(&in.request); err != nil {
			in.refuse("acl", err)
			return
		}
	}
	in.session.Handle(&in.request)
}

// holdDecoded covers what the request's JSON body will take once it is decoded.
func (in *intake) holdDecoded() (memory Hold, cause string, err error) {
	size, err := in.request.DecodedSize()
	if err != nil {
		return Hold{}, "frame_size", err
	}
	memory, err = in.work.holdInTime(int64(size))
	return memory, "busy", err
}

func (in *intake) refuse(cause string, err error) {
	in.options.refused(cause)
	if cause != "acl" { // the gate logs its own
		in.LogRefusal(in.request.Header, nil, err)
	}
	if !in.request.IsResponse() && !in.request.LosesMessagesByError() {
		in.Write(AppendError(nil, in.request.Header, err))
	}
}

// judge ends a connection that is silent, or that holds memory for a frame which does not come.
func (in *intake) judge(now time.Duration) error {
	if unread := in.reader.Unread(); in.mark == 0 || unread-in.mark >= stride {
		in.strode, in.mark = now, unread
	}
	switch took := now - in.strode; {
	case in.frame.size > 0 && (took > stuckTime || took >= slowTime && in.input.pool.waiting.Load() > 0):
		in.options.refused("slow_frame")
		return errSlowFrame
	case now >= in.idleAt() && !in.stopping.Load():
		in.options.refused("idle")
		return errIdle
	}
	return nil
}

func (in *intake) idleAt() time.Duration {
	return max(in.heard, time.Duration(in.expected.Load())) + in.options.Budget.IdleTimeout
}

// ExpectSilence keeps the next stretch of time from counting as idle.
func (c *Conn) ExpectSilence(d time.Duration) {
	for until := int64(uptime() + d); ; {
		if old := c.expected.Load(); old >= until || c.expected.CompareAndSwap(old, until) {
			return
		}
	}
}

var started = time.Now()

// uptime is never 0.
func uptime() time.Duration { return time.Since(started) + 1 }
