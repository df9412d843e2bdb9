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

// An ack is responses of success that must not leave before a receipt is complete. Their requests are of one kind, and arrived together.
type ack struct {
	code        int
	arrived     time.Duration
	receipt     broker.Receipt
	due         time.Time
	count, size int
}

func (k *ack) countSuccess(counter *requestCounter) {
	counter.add(outcomeOf(wire.Header{Code: k.code}, wire.Success), k.arrived, k.count)
}

// A waiter is who waits for a connection's receipts.
type waiter uint8

const (
	nobody waiter = iota
	// byLoop is the loop that has the connection. It sends only responses of success, and leaves all else to the goroutine.
	byLoop
	byGoroutine
	// byGoroutineAlone keeps the loop out until a receipt succeeds again, so that timeouts come on time.
	byGoroutineAlone
)

// acks holds one connection's responses, in the order of their receipts, and writes them as those complete.
type acks struct {
	*frontEnd
	conn *server.Conn

	mu sync.Mutex
	// work wakes the goroutine, and removed whoever waits for room.
	work, removed sync.Cond
	pending       []ack
	frames        []byte
	waiter        waiter
	// listed says that the connection's loop has it among those that it looks after.
	listed bool

	// The goroutine starts with its first work. Spare is its buffer, and writing says that it has responses in that.
	spare           []byte
	writing, closed bool
	done            chan struct{}
}

func (a *acks) init(f *frontEnd, conn *server.Conn) {
	a.frontEnd, a.conn, a.work.L, a.removed.L = f, conn, &a.mu, &a.mu
}

// push takes frames with k's responses appended. The caller holds the lock, and counts them in AwaitingCommit.
func (a *acks) push(k ack, frames []byte) {
	k.size, a.frames = len(frames)-len(a.frames), frames
	a.pending = append(a.pending, k)
}

// handOver has the goroutine wait for the receipts. It is the backpressure too.
func (a *acks) handOver() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wakeGoroutine(byGoroutine)
	for len(a.frames) > maxAckBytes {
		a.removed.Wait()
	}
}

// wakeGoroutine needs the lock.
func (a *acks) wakeGoroutine(as waiter) {
	if len(a.pending) == 0 {
		return
	}
	a.waiter = max(a.waiter, as)
	if a.done == nil {
		a.done = make(chan struct{})
		go a.run()
	}
	a.work.Signal()
}

// memory is the size of the buffers.
func (a *acks) memory() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cap(a.pending)*int(unsafe.Sizeof(ack{})) + cap(a.frames) + cap(a.spare)
}

// shrink waits until every response is on its way, and gives back the buffers that a busy time has grown.
func (a *acks) shrink() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wakeGoroutine(byGoroutine)
	for len(a.pending) > 0 {
		a.removed.Wait()
	}
	a.pending, a.frames, a.spare = nil, nil, nil
}

// close returns once every response has been written.
func (a *acks) close() {
	a.mu.Lock()
	a.closed = true
	a.wakeGoroutine(byGoroutine)
	a.work.Signal()
	done := a.done
	a.mu.Unlock()
	if done != nil {
		<-done
	}
	a.conn.AwaitWrite() // A loop may have left the rest of its write to another goroutine.
}

func (a *acks) run() {
	defer close(a.done)
	var timeout reusedTimeout
	counter := requestCounter{frontEnd: a.frontEnd}
	for first, ok := a.first(); ok; first, ok = a.first() {
		done, err := a.broker.Poll(first.receipt)
		if !done {
			timeout.start(first.due)
			err = a.broker.Await(&timeout, first.receipt)
			timeout.stop()
		}
		out := a.take(first, err, &counter)
		counter.flush()
		a.conn.Write(out)
	}
}

func (a *acks) first() (ack, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writing = false
	for len(a.pending) == 0 || a.waiter < byGoroutine {
		if a.closed {
			return ack{}, false
		}
		a.work.Wait()
	}
	return a.pending[0], true
}

// take removes the ack whose outcome it is given, and all complete ones that follow it. It returns their frames.
func (a *acks) take(first ack, err error, counter *requestCounter) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pending) == 0 || a.pending[0] != first { // The loop has been quicker.
		return nil
	}
	a.waiter = min(a.waiter, byGoroutine)
	out, n, size, responses := a.spare[:0], 0, 0, 0
	for done := true; done; {
		k := &a.pending[n]
		if frames := a.frames[size:][:k.size]; err != nil {
			out, a.waiter = a.appendFailed(out, frames, k, err, counter), byGoroutineAlone
		} else {
			out = append(out, frames...)
			k.countSuccess(counter)
		}
		n, size, responses = n+1, size+k.size, responses+k.count
		if n == len(a.pending) {
			break
		}
		done, err = a.broker.Poll(a.pending[n].receipt)
	}
	a.remove(n, size)
	a.meters.AwaitingCommit.Add(-int64(responses))
	a.spare, a.writing = out, true
	return out
}

// takeSucceeded is take for a loop. It moves the responses that may leave as they are to dst. It needs the lock.
func (a *acks) takeSucceeded(dst []byte, counter *requestCounter) (_ []byte, responses int) {
	n, size := 0, 0
	for ; n < len(a.pending); n++ {
		k := &a.pending[n]
		if done, err := a.broker.Poll(k.receipt); !done || err != nil {
			break
		}
		k.countSuccess(counter)
		responses, size = responses+k.count, size+k.size
	}
	dst = append(dst, a.frames[:size]...)
	a.remove(n, size)
	return dst, responses
}

// appendFailed appends the frames of an ack, changed to tell the truth.
func (a *acks) appendFailed(dst, frames []byte, k *ack, err error, counter *requestCounter) []byte {
	request := wire.Header{Code: k.code}
	for len(frames) > 0 {
		var frame []byte
		frame, frames = wire.CutFrame(frames)
		failure := a.report(a.conn, request, nil, err)
		dst = downgrade(dst, frame, failure)
		counter.add(outcomeOf(request, failure.Code), k.arrived, 1)
	}
	return dst
}

func (a *acks) remove(n, size int) {
	if n == 0 {
		return
	}
	a.pending, a.frames = a.pending[:copy(a.pending, a.pending[n:])], a.frames[:copy(a.frames, a.frames[size:])]
	if len(a.pending) == 0 {
		a.waiter = nobody
	}
	a.removed.Broadcast()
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
