package remoting

import (
	"sync"
	"time"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// maxAckBytes bounds the responses that wait for their commit on one connection,
// some 4,000 sends. Beyond it the connection stops reading.
const maxAckBytes = 1 << 20

// An ack is a response of success that must not leave before its receipt is complete.
type ack struct {
	origin
	receipt broker.Receipt
	due     time.Time
	size    int
}

// An ackList holds responses in the order of their receipts.
type ackList struct {
	acks   []ack
	frames []byte
}

func (l *ackList) memory() int { return cap(l.acks)*int(unsafe.Sizeof(ack{})) + cap(l.frames) }

// acks writes one connection's responses as their commits complete.
type acks struct {
	*frontEnd
	conn *server.Conn
	// staged belongs to the connection's goroutine, which encodes responses straight into it.
	staged ackList
	// counter and timeout belong to the goroutine that writes.
	counter requestCounter
	timeout reusedTimeout

	mu      sync.Mutex
	changed sync.Cond
	pending ackList
	// spare is the writing goroutine's buffer.
	spare  []byte
	closed bool
	done   chan struct{}
}

func startAcks(f *frontEnd, conn *server.Conn) *acks {
	a := &acks{frontEnd: f, conn: conn, counter: requestCounter{frontEnd: f}, done: make(chan struct{})}
	a.changed.L = &a.mu
	go a.run()
	return a
}

// begin starts the response of success to a request.
func (a *acks) begin(request wire.Header) wire.Builder {
	return wire.Begin(a.staged.frames, request.Response(wire.Success), "")
}

// add finishes the response that begin started.
func (a *acks) add(w *wire.Builder, k ack) {
	before := len(a.staged.frames)
	a.staged.frames = w.End(0)
	k.size = len(a.staged.frames) - before
	a.staged.acks = append(a.staged.acks, k)
}

// handOver passes the staged responses on.
func (a *acks) handOver() {
	if len(a.staged.acks) == 0 {
		return
	}
	a.meters.AwaitingCommit.Add(int64(len(a.staged.acks)))
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.frames) > maxAckBytes {
		a.changed.Wait()
	}
	a.pending.acks, a.pending.frames = append(a.pending.acks, a.staged.acks...), append(a.pending.frames, a.staged.frames...)
	a.staged.acks, a.staged.frames = a.staged.acks[:0], a.staged.frames[:0]
	a.changed.Broadcast()
}

// memory is the size of the buffers. The connection's goroutine calls it, and shrink.
func (a *acks) memory() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.staged.memory() + a.pending.memory() + cap(a.spare)
}

// shrink waits until every response is on its way, and gives back the buffers that a busy time has grown.
func (a *acks) shrink() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.pending.acks) > 0 {
		a.changed.Wait()
	}
	a.staged, a.pending, a.spare = ackList{}, ackList{}, nil
}

// close returns once every response has been written.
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
		a.counter.flush()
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
	if done, err := a.broker.Poll(first.receipt); done {
		return err
	}
	a.timeout.start(first.due)
	defer a.timeout.stop()
	return a.broker.Await(&a.timeout, first.receipt)
}

// take removes the first response, whose outcome it is given, and all complete ones that follow it. It returns their frames.
func (a *acks) take(err error) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	p, out := &a.pending, a.spare[:0]
	n, size := 0, 0
	for done := true; done; {
		k, code := &p.acks[n], wire.Success
		if frame := p.frames[size:][:k.size]; err != nil {
			failure := a.report(a.conn, k.header, nil, err)
			out, code = downgrade(out, frame, failure), failure.Code
		} else {
			out = append(out, frame...)
		}
		a.counter.add(k.origin, code)
		n, size = n+1, size+k.size
		if n == len(p.acks) {
			break
		}
		done, err = a.broker.Poll(p.acks[n].receipt)
	}
	a.meters.AwaitingCommit.Add(-int64(n))
	p.acks, p.frames = p.acks[:copy(p.acks, p.acks[n:])], p.frames[:copy(p.frames, p.frames[size:])]
	a.spare = out
	a.changed.Broadcast()
	return out
}

// downgrade turns a response of success into the truth, and appends that to dst.
func downgrade(dst, frame []byte, failure *wire.Error) []byte {
	var response wire.Command
	if err := wire.Decode(frame, &response); err != nil {
		panic(err) // This process made the frame.
	}
	if !countsAsSent(failure.Code) {
		return server.AppendError(dst, response.Header, failure)
	}
	// Clients read the message's position from these too.
	w := wire.Begin(dst, response.Response(failure.Code), failure.Remark)
	for _, f := range response.Fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.End(0)
}
