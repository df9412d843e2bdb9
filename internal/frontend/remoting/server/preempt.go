package server

import (
	"errors"
	"os"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

// When memory is short, responses queue for the overflow of their pool. If each kept its part until its client was
// found to be slow, a healthy client would wait for SlowTimeout for each few stuck ones ahead of it. So while others
// wait, a response has only a time slice. It is then preempted: it drops its copy of the records, waits for room in
// its socket with no memory at all, and queues again to read the unsent records from the store once more.

const (
	// roundTime is about how long it takes for all that wait to get a time slice.
	roundTime = 200 * time.Millisecond
	// preemptInterval is how often a response that waits for its client checks whether its time slice is over.
	preemptInterval = 20 * time.Millisecond
	// tlsRecordSize is what a socket that has room takes at once. That matters because TLS cannot resume a write that timed out.
	tlsRecordSize = 16 << 10
)

// A preemptible is one frame that is being written. Its methods need the writer's lock.
type preemptible struct {
	*writer
	// Once views have been released, only their lengths are used.
	views    [][]byte
	release  func()
	reread   func(view int) ([]byte, error)
	priority budget.Priority
}

// WritePreemptible is WriteViews for views whose memory is in the overflow. It releases that memory.
// Reread returns one of the views again, and its result is valid until the next call of release.
func (w *writer) WritePreemptible(views [][]byte, release func(), memory *budget.Reservation, reread func(view int) ([]byte, error)) {
	p := preemptible{w, views, release, reread, memory.Priority()}
	sent, size := 0, sizeOf(views)
	if w.mu.TryLock() {
		sent = p.writeSlice(views, memory)
		memory.Release()
	} else { // the write before this one may be stuck
		release()
		memory.Release()
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	for sent < size && !w.IsBroken() {
		began := w.beginWait()
		w.endWait(began, w.socket.awaitRoom())
		if !w.IsBroken() {
			sent += p.resume(sent)
		}
	}
	w.keepsUp = w.keepsUp || size > progressSize
}

// writeSlice writes views for one time slice, releases them, and returns how much it has sent.
func (p *preemptible) writeSlice(views [][]byte, memory *budget.Reservation) (sent int) {
	if p.suitsWritev(views) {
		sent = p.writeWithoutWaiting(views)
	}
	if p.IsBroken() || sent > 0 && p.timeSlice(memory) < preemptInterval { // it is too short to be worth a copy
		p.release()
		return sent
	}
	unsent := copies.Get()
	defer copies.Put(unsent)
	fault := copyViews(unsent, views, sent)
	p.release()
	if fault != nil {
		p.socket.abort()
		return sent
	}
	return sent + p.writeCopy(unsent.B, memory)
}

// resume reads and writes about progressSize more of the frame, of which skip bytes have been sent.
func (p *preemptible) resume(skip int) (sent int) {
	first := 0
	for ; skip >= len(p.views[first]); first++ {
		skip -= len(p.views[first])
	}
	end, size := first, 0
	for ; end < len(p.views) && size-skip < progressSize; end++ {
		size += len(p.views[end])
	}
	memory, err := p.account.ReserveRecordsAgain(size, p.priority)
	if err != nil { // the server is stopping, and does not wait for memory
		p.socket.abort()
		return 0
	}
	defer memory.Release()
	for i := first; i < end; i, skip = i+1, 0 {
		view, err := p.reread(i)
		if err != nil || len(view) != len(p.views[i]) {
			p.release()
			p.options.Logger.Warn("closing a connection, since the rest of its response cannot be read again", "client", p.socket.client, "error", err)
			p.socket.abort()
			break
		}
		n := p.writeSlice([][]byte{view[skip:]}, &memory)
		sent += n
		if n < len(view)-skip {
			break
		}
	}
	return sent
}

// writeCopy writes b until the time slice is over, or until the client turns out to be slow.
func (p *preemptible) writeCopy(b []byte, memory *budget.Reservation) (sent int) {
	if !memory.IsOverflow() {
		p.write(b)
		return len(b)
	}
	p.socket.buffers.BeforeWrite(len(b))
	began := Uptime()
	for lastProgress := began; sent < len(b) && !p.IsBroken(); {
		left := p.timeSlice(memory) - (Uptime() - began)
		switch {
		case p.findsRoom(min(left, preemptInterval)):
			sent += p.writeSome(b[sent:])
			lastProgress = Uptime()
		case left <= 0 || Uptime()-lastProgress >= p.options.Budget.SlowTimeout:
			p.keepsUp = false
			return sent
		}
	}
	return sent
}

// writeSome writes what a socket that has room takes at once.
func (p *preemptible) writeSome(b []byte) (sent int) {
	if p.socket.isPlain() {
		sent = p.writeWithoutWaiting([][]byte{b})
	}
	if sent == 0 {
		sent = min(len(b), tlsRecordSize)
		p.write(b[:sent])
	}
	return sent
}

// findsRoom reports whether the socket has room within timeout, which may be 0 or less. The next write finds any other error.
func (p *preemptible) findsRoom(timeout time.Duration) bool {
	if found := p.socket.hasRoom(); found || timeout <= 0 {
		return found
	}
	began := Uptime()
	p.socket.setWriteDeadline(began + timeout)
	err := p.socket.awaitRoom()
	p.endWait(began, nil)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// timeSlice returns how long the response may keep its memory.
func (p *preemptible) timeSlice(memory *budget.Reservation) time.Duration {
	switch {
	case !memory.IsWanted():
		return p.options.Limits.StuckTimeout
	case p.keepsUp: // the client will probably take it all, which is cheaper than reading it again
		return roundTime
	}
	return memory.TimeSlice(roundTime)
}
