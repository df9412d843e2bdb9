package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/store"
)

// maxAckBytes bounds the answers that wait for their commit on one connection,
// some 4,000 sends. Beyond it the connection stops reading.
const maxAckBytes = 1 << 20

// An ack is an answer of success that must not leave before its ticket is acknowledged.
type ack struct {
	ticket store.Ticket
	due    time.Time
	size   int
}

// ackList holds answers in the order of their tickets.
type ackList struct {
	acks   []ack
	frames []byte
}

// acks sends one connection's answers as their commits complete.
type acks struct {
	store *store.Store
	conn  *server.Conn
	// staged belongs to the connection's goroutine, which encodes answers straight into it.
	staged ackList

	mu      sync.Mutex
	changed sync.Cond
	pending ackList
	closed  bool
	done    chan struct{}
}

func startAcks(s *store.Store, conn *server.Conn) *acks {
	a := &acks{store: s, conn: conn, done: make(chan struct{})}
	a.changed.L = &a.mu
	go a.run()
	return a
}

// begin starts the answer of success to a request.
func (a *acks) begin(request remoting.Header) remoting.Builder {
	return remoting.Begin(a.staged.frames, request.Response(remoting.Success), "")
}

// add finishes the answer that begin started.
func (a *acks) add(w *remoting.Builder, ticket store.Ticket, due time.Time) {
	before := len(a.staged.frames)
	a.staged.frames = w.End(0)
	a.staged.acks = append(a.staged.acks, ack{ticket, due, len(a.staged.frames) - before})
}

// handOver passes the staged answers on.
func (a *acks) handOver() {
	if len(a.staged.acks) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.frames) > maxAckBytes {
		a.changed.Wait()
	}
	a.pending.acks, a.pending.frames = append(a.pending.acks, a.staged.acks...), append(a.pending.frames, a.staged.frames...)
	a.staged.acks, a.staged.frames = a.staged.acks[:0], a.staged.frames[:0]
	a.changed.Broadcast()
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
	var out []byte
	for {
		first, ok := a.first()
		if !ok {
			return
		}
		err := a.await(first)
		if out = a.take(out[:0], err == nil); err != nil {
			out = downgrade(out, err)
		}
		a.conn.Write(out)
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
	return a.store.Await(ctx, first.ticket)
}

// take removes the first answer and, with more, all acknowledged ones that follow it.
func (a *acks) take(out []byte, more bool) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := &a.pending
	n, size := 1, p.acks[0].size
	for ; more && n < len(p.acks) && a.store.Acknowledged(p.acks[n].ticket); n++ {
		size += p.acks[n].size
	}
	out = append(out, p.frames[:size]...)
	p.acks, p.frames = p.acks[:copy(p.acks, p.acks[n:])], p.frames[:copy(p.frames, p.frames[size:])]
	a.changed.Broadcast()
	return out
}

// downgrade turns an answer of success into the truth.
func downgrade(frame []byte, cause error) []byte {
	var answer remoting.Command
	if err := remoting.Decode(frame, &answer); err != nil {
		panic(err) // this process made the frame
	}
	if !errors.Is(cause, context.DeadlineExceeded) {
		return server.AppendError(nil, answer.Header, refusal(cause))
	}
	// Clients read the message's place from a flush timeout too.
	w := remoting.Begin(nil, answer.Response(remoting.FlushTimeout), "the disk has not confirmed the write in time; it is not acknowledged")
	for _, f := range answer.Fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.End(0)
}
