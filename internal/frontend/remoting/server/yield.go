package server

import (
	"cmp"
	"errors"
	"os"
	"time"
)

// When the spare memory is gone, answers queue for the reserve. If each kept its part until its client was found
// to be slow, a healthy client would wait a second for every reserve's worth of stuck ones ahead of it.
// So a holder has only a short turn while others wait. It then drops its copy, waits for its
// socket with no memory at all, and queues again to read the rest from the store once more.

const (
	// roundTime is about how long it takes for all that wait to have a turn.
	roundTime = 200 * time.Millisecond
	// turnInterval is how often a holder that waits for its client looks whether its turn is over.
	turnInterval = 20 * time.Millisecond
	// pieceSize is one TLS record. A socket that has room takes it at once, and TLS cannot resume a write that timed out.
	pieceSize = 16 << 10
)

// A Reread returns one of a frame's views again. It too is valid until the frame's release.
type Reread func(view int) ([]byte, error)

// WriteYielding is WriteViews for views that reserved memory covers. It releases that memory.
func (c *Conn) WriteYielding(views [][]byte, release func(), memory *Hold, reread Reread) {
	sent, size, since := 0, sizeOf(views), cmp.Or(memory.since, uptime())
	if c.mu.TryLock() {
		sent = c.writeTurn(views, release, memory)
		memory.Release()
	} else { // the write before this one may be stuck
		release()
		memory.Release()
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	defer c.writing.Store(0)
	for sent < size && !c.IsBroken() {
		began := c.renewDeadline()
		c.writing.Store(int64(began))
		c.noteWrite(began, c.awaitRoom())
		c.writing.Store(0) // the wait for memory is not the client's fault
		if !c.IsBroken() {
			sent += c.writeAgain(views, sent, since, release, reread)
		}
	}
	c.keepsUp = c.keepsUp || size > stride
}

// writeTurn returns how much it has written when the turn is over.
func (c *Conn) writeTurn(views [][]byte, release func(), memory *Hold) (sent int) {
	if c.suitsWritev(views) {
		sent = c.writeWithoutWaiting(views)
	}
	if c.IsBroken() || sent > 0 && c.turn(memory) < turnInterval { // too short to be worth a copy
		release()
		return sent
	}
	rest := copies.Get()
	defer copies.Put(rest)
	fault := copyViews(rest, views, sent)
	release()
	if fault != nil {
		c.breakOff()
		return sent
	}
	return sent + c.writeCopy(rest.B, memory)
}

// writeAgain reads a stride or more again, from the view in which skip falls. It uses only the views' lengths.
func (c *Conn) writeAgain(views [][]byte, skip int, since time.Duration, release func(), reread Reread) (sent int) {
	first := 0
	for ; skip >= len(views[first]); first++ {
		skip -= len(views[first])
	}
	end, size := first, 0
	for ; end < len(views) && size-skip < stride; end++ {
		size += len(views[end])
	}
	memory, ok := c.output.trySpare(int64(size))
	if !ok {
		var err error
		if memory, err = c.output.queueSince(c.open, int64(size), since); err != nil { // a stop does not wait for the queue
			c.breakOff()
			return 0
		}
	}
	defer memory.Release()
	for i := first; i < end; i, skip = i+1, 0 {
		view, err := reread(i)
		if err != nil || len(view) != len(views[i]) {
			release()
			c.options.Logger.Warn("closing a connection, since the rest of its answer cannot be read again", "client", c.Remote, "error", err)
			c.breakOff()
			break
		}
		n := c.writeTurn([][]byte{view[skip:]}, release, &memory)
		sent += n
		if n < len(view)-skip {
			break
		}
	}
	return sent
}

func (c *Conn) writeCopy(b []byte, memory *Hold) (sent int) {
	if !memory.reserved {
		c.write(b)
		return len(b)
	}
	c.buffers.BeforeWrite(len(b))
	began := uptime()
	for moved := began; sent < len(b) && !c.IsBroken(); {
		left := c.turn(memory) - (uptime() - began)
		switch {
		case c.awaitRoomFor(min(left, turnInterval)):
			sent += c.writeSome(b[sent:])
			moved = uptime()
		case left <= 0 || uptime()-moved >= slowTime:
			c.keepsUp = false
			return sent
		}
	}
	return sent
}

// writeSome is for a socket that has room.
func (c *Conn) writeSome(b []byte) (sent int) {
	if c.isPlain() {
		sent = c.writeWithoutWaiting([][]byte{b})
	}
	if sent == 0 {
		sent = min(len(b), pieceSize)
		c.write(b[:sent])
	}
	return sent
}

// awaitRoomFor reports whether the socket has room within a time, which may be none.
func (c *Conn) awaitRoomFor(timeout time.Duration) (found bool) {
	if err := c.raw.Control(func(fd uintptr) { found = hasRoom(fd) }); err != nil || found || timeout <= 0 {
		return found || err != nil // the write finds the error
	}
	began := uptime()
	_ = c.socket.SetWriteDeadline(started.Add(began + timeout))
	err := c.awaitRoom()
	c.noteWrite(began, nil)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// turn is how long the memory may be kept. The more are waiting for it, the shorter that is.
func (c *Conn) turn(h *Hold) time.Duration {
	p := h.account.pool
	waiting := p.waiting.Load()
	if waiting == 0 || !h.reserved {
		return stuckTime
	}
	if c.keepsUp { // it will probably finish, which is cheaper than reading again
		return roundTime
	}
	return min(roundTime, roundTime*time.Duration(p.half/h.size)/time.Duration(waiting))
}
