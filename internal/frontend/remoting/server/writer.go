package server

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

const (
	// maxVectors is the kernel's limit for one writev.
	maxVectors = 1024
	// minVectorSize is the mean size below which one copy beats a writev.
	minVectorSize = 1024
)

var copies bytebufferpool.Pool

// A writer lets any goroutine write whole frames to a connection.
// After a failed write it drops all output, and the client sees the connection close.
type writer struct {
	options *Options
	socket  *socket
	account *budget.Account
	// waitingSince is the uptime since which a write has waited for the client, or 0.
	waitingSince atomic.Int64

	// writevMu is never held while waiting for the client. So a response can wait for it with its views pinned, and needs no copy.
	writevMu sync.Mutex
	// mu is locked for the whole of a frame, and guards the fields below.
	mu sync.Mutex
	// stopWait is the time that writes have taken since the stop began.
	stopWait time.Duration
	// keepsUp says that the client has taken a large response since it was last preempted.
	keepsUp bool
}

// Write sends frames. It waits for a client that does not read, until that is closed.
func (w *writer) Write(frames []byte) {
	if len(frames) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.write(frames)
	}
}

func (w *writer) write(b []byte) {
	w.socket.buffers.BeforeWrite(len(b))
	for len(b) > 0 && !w.IsBroken() {
		began := w.beginWait()
		n, err := w.socket.write(b[:min(len(b), progressSize)])
		w.endWait(began, err)
		b = b[n:]
	}
}

// renewDeadline gives the client StuckTimeout, or what is left of StopTimeout.
func (w *writer) renewDeadline() (now time.Duration) {
	now = Uptime()
	w.socket.setWriteDeadline(now + w.options.Limits.StuckTimeout)
	if w.socket.stopping.Load() { // this comes second, since the new deadline may have replaced that of stop
		w.socket.setWriteDeadline(now + w.options.Limits.StopTimeout - w.stopWait)
	}
	return now
}

// beginWait comes before a call that may wait for the client.
func (w *writer) beginWait() (now time.Duration) {
	now = w.renewDeadline()
	w.waitingSince.Store(int64(now))
	return now
}

// endWait takes the outcome of that call.
func (w *writer) endWait(began time.Duration, err error) {
	w.waitingSince.Store(0)
	stopping := w.socket.stopping.Load()
	if stopping {
		w.stopWait += Uptime() - began
	}
	if err == nil {
		return
	}
	w.socket.abort()
	if errors.Is(err, os.ErrDeadlineExceeded) && !stopping {
		w.options.Refused("slow_reader")
		w.options.Logger.Warn("closing a connection that does not read its responses", "client", w.socket.client)
	}
}

func (w *writer) isSlow() bool {
	since := time.Duration(w.waitingSince.Load())
	return since != 0 && Uptime()-since >= w.options.Budget.SlowTimeout
}

// CloseIfSlow fails a write that has waited for the client for SlowTimeout.
func (w *writer) CloseIfSlow() {
	if w.isSlow() {
		w.socket.setWriteDeadline(0)
	}
}

// AwaitWrite returns once the frame that is being written has been sent.
func (w *writer) AwaitWrite() {
	w.mu.Lock()
	defer w.mu.Unlock()
}

// IsBroken reports whether a write has failed, after which no response is worth making.
func (w *writer) IsBroken() bool { return w.socket.broken.Load() }

// WriteViews sends one frame that is made of views of the store, and calls
// release as soon as it needs them no more. What the socket does not take at
// once is copied, so a slow client pins none of the store's memory.
func (w *writer) WriteViews(views [][]byte, release func()) {
	if finish := w.StartViews(views, release); finish != nil {
		finish()
	}
}

// StartViews is the part of WriteViews that never waits, and has called release when it returns.
// Unless the whole frame is sent it returns the other part, which some goroutine must call at once.
func (w *writer) StartViews(views [][]byte, release func()) (finish func()) {
	if w.IsBroken() {
		release()
		return nil
	}
	size, inPlace := sizeOf(views), w.suitsWritev(views)
	sent, locked := 0, false
	if inPlace {
		sent, locked = w.tryWritev(views)
	}
	if sent == size {
		release()
		return nil
	}
	unsent := copies.Get()
	fault := copyViews(unsent, views, sent)
	release()
	sent = 0
	if fault == nil && !inPlace && w.socket.isPlain() {
		sent, locked = w.tryWritev([][]byte{unsent.B})
	}
	if sent == size {
		copies.Put(unsent)
		return nil
	}
	return w.finisher(unsent, sent, locked, fault)
}

// finisher returns the function that writes a copy, of which skip bytes have been sent.
func (w *writer) finisher(unsent *bytebufferpool.ByteBuffer, skip int, locked bool, fault error) func() {
	return func() {
		defer copies.Put(unsent)
		if !locked {
			w.mu.Lock()
		}
		defer w.mu.Unlock()
		if fault != nil {
			w.socket.abort()
		} else {
			w.write(unsent.B[skip:])
		}
	}
}

func (w *writer) suitsWritev(views [][]byte) bool {
	return w.socket.isPlain() && len(views) <= maxVectors && sizeOf(views) >= minVectorSize*len(views)
}

// tryWritev writes what the socket takes at once. If that is not all, mu stays locked for the rest of the frame.
func (w *writer) tryWritev(views [][]byte) (sent int, locked bool) {
	w.writevMu.Lock()
	defer w.writevMu.Unlock()
	if !w.mu.TryLock() {
		return 0, false
	}
	sent = w.writeWithoutWaiting(views)
	if sent < sizeOf(views) {
		return sent, true
	}
	w.mu.Unlock()
	return sent, false
}

func (w *writer) writeWithoutWaiting(views [][]byte) (sent int) {
	if w.IsBroken() {
		return 0
	}
	w.socket.buffers.BeforeWrite(sizeOf(views))
	return writev(&w.socket.descriptor, views)
}

func sizeOf(views [][]byte) (size int) {
	for _, view := range views {
		size += len(view)
	}
	return size
}

// copyViews leaves out the bytes that have been sent. It fails if a view is of a mapped file that cannot be read.
func copyViews(dst *bytebufferpool.ByteBuffer, views [][]byte, sent int) (fault error) {
	dst.B = slices.Grow(dst.B, sizeOf(views)-sent)
	return mapped.Guard(func() {
		for _, view := range views {
			skip := min(sent, len(view))
			dst.B, sent = append(dst.B, view[skip:]...), sent-skip
		}
	})
}
