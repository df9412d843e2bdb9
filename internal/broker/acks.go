package broker

import (
	"context"
	"errors"
	"sync"
	"time"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxAckBytes bounds the answers that wait for their commit on one connection,
// some 4,000 sends. Beyond it the connection stops reading.
const maxAckBytes = 1 << 20

// errFlushTimeout does not have RocketMQ's code for a flush timeout, because clients count that as sent.
var errFlushTimeout = stats.Because("disk_slow", wire.Errorf(wire.Unavailable,
	"the disk has not confirmed the write in time; it may be stored, but it is not acknowledged"))

// An ack is an answer of success that must not leave before its ticket is acknowledged.
type ack struct {
	ticket store.Receipt
	due    time.Time
	isSend bool
	size   int
	call   call
}

// ackList holds answers in the order of their tickets.
type ackList struct {
	acks   []ack
	frames []byte
}

func (l *ackList) kept() int { return cap(l.acks)*int(unsafe.Sizeof(ack{})) + cap(l.frames) }

// acks sends one connection's answers as their commits complete.
type acks struct {
	session *session
	store   *store.Store
	copies  Copies
	// staged belongs to the connection's goroutine, which encodes answers straight into it. Begun is the request of the next.
	staged ackList
	begun  call
	// answered belongs to the goroutine that writes.
	answered streak

	mu      sync.Mutex
	changed sync.Cond
	pending ackList
	// spare is the writing goroutine's buffer.
	spare  []byte
	closed bool
	done   chan struct{}
}

func startAcks(s *session) *acks {
	a := &acks{session: s, store: s.store, copies: s.config.Copies, answered: streak{calls: s.config.Calls}, done: make(chan struct{})}
	a.changed.L = &a.mu
	go a.run()
	return a
}

// begin starts the answer of success to a request.
func (a *acks) begin(request wire.Header) wire.Builder {
	a.begun = a.session.postpone(request)
	return wire.Begin(a.staged.frames, request.Response(wire.Success), "")
}

// add finishes the answer that begin started.
func (a *acks) add(w *wire.Builder, k ack) {
	before := len(a.staged.frames)
	a.staged.frames = w.End(0)
	k.size, k.call = len(a.staged.frames)-before, a.begun
	a.staged.acks = append(a.staged.acks, k)
}

// handOver passes the staged answers on.
func (a *acks) handOver() {
	if len(a.staged.acks) == 0 {
		return
	}
	a.session.config.AwaitingCommit.Add(int64(len(a.staged.acks)))
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.frames) > maxAckBytes {
		a.changed.Wait()
	}
	a.pending.acks, a.pending.frames = append(a.pending.acks, a.staged.acks...), append(a.pending.frames, a.staged.frames...)
	a.staged.acks, a.staged.frames = a.staged.acks[:0], a.staged.frames[:0]
	a.changed.Broadcast()
}

// kept is the size of the buffers. The connection's goroutine calls it, and rest.
func (a *acks) kept() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.staged.kept() + a.pending.kept() + cap(a.spare)
}

// rest waits until every answer is on its way, and gives back the buffers that a busy time has grown.
func (a *acks) rest() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.acks) > 0 {
		a.changed.Wait()
	}
	a.staged, a.pending, a.spare = ackList{}, ackList{}, nil
}

// close returns once every answer has been written.
func (a *acks) close() {
	a.mu.Lock()
	a.closed = true
	a.changed.Broadcast()
	a.mu.Unlock()
	<-a.done
}

func (a *acks) run() {
	defer close(a.done)
	for first, ok := a.first(); ok; first, ok = a.first() {
		out := a.take(a.await(first))
		a.answered.end()
		a.session.conn.Write(out)
	}
}

func (a *acks) first() (ack, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.acks) == 0 {
		if a.closed {
			return ack{}, false
		}
		a.changed.Wait()
	}
	return a.pending.acks[0], true
}

func (a *acks) await(first ack) error {
	if a.store.Acknowledged(first.ticket) {
		return nil
	}
	ctx, cancel := context.WithDeadline(context.Background(), first.due)
	defer cancel()
	err := a.store.Await(ctx, first.ticket)
	if errors.Is(err, context.DeadlineExceeded) {
		return a.session.timeout()
	}
	return err
}

// take removes the first answer and, unless that has failed, all acknowledged ones that follow it.
func (a *acks) take(failed error) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	p, out := &a.pending, a.spare[:0]
	n, size := 0, 0
	for ; n == 0 || failed == nil && n < len(p.acks) && a.store.Acknowledged(p.acks[n].ticket); n++ {
		k, err, response := &p.acks[n], failed, wire.Success
		if err == nil && k.isSend && !a.store.Copied(k.ticket) {
			err = a.copies.Shortfall(false)
		}
		if frame := p.frames[size:][:k.size]; err != nil {
			failure := a.session.noteFailure(k.call.request, nil, err)
			out, response = downgrade(out, frame, failure), failure.Code
		} else {
			out = append(out, frame...)
		}
		a.answered.add(k.call, response)
		size += k.size
	}
	a.session.config.AwaitingCommit.Add(-int64(n))
	p.acks, p.frames = p.acks[:copy(p.acks, p.acks[n:])], p.frames[:copy(p.frames, p.frames[size:])]
	a.spare = out
	a.changed.Broadcast()
	return out
}

// downgrade turns an answer of success into the truth, and appends that to dst.
func downgrade(dst, frame []byte, failure *wire.Error) []byte {
	var answer wire.Command
	if err := wire.Decode(frame, &answer); err != nil {
		panic(err) // this process made the frame
	}
	if !countsAsSent(failure.Code) {
		return server.AppendError(dst, answer.Header, failure)
	}
	// Clients read the message's place from these too.
	w := wire.Begin(dst, answer.Response(failure.Code), failure.Remark)
	for _, f := range answer.Fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.End(0)
}
