package server

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

var (
	errClosed     = errors.New("its connection has closed")
	errNotReading = errors.New("it is not reading from its connection")
)

// An Outbox sends the server's own requests to a client. It queues them, so that no sender waits for the client to read.
type Outbox struct {
	conn     *Conn
	inFlight wire.InFlight

	mu    sync.Mutex
	queue []queuedFrame
	// sending says that a goroutine is writing the queue.
	sending bool
}

type queuedFrame struct {
	frame  []byte
	memory budget.Reservation
}

// Write sends a one-way request past the queue. Like Conn.Write, it waits for a client that does not read.
func (o *Outbox) Write(code int, body []byte, fields ...wire.Field) {
	o.conn.Write(o.encodeOneWay(code, body, fields))
}

// Send queues a one-way request. It may wait for memory, but never for the client.
func (o *Outbox) Send(code int, body []byte, fields ...wire.Field) error {
	return o.send(o.encodeOneWay(code, body, fields))
}

// TrySend is Send that never waits. It reports whether the request was queued.
func (o *Outbox) TrySend(code int, body []byte, fields ...wire.Field) bool {
	if o.check() != nil {
		return false
	}
	frame := o.encodeOneWay(code, body, fields)
	memory, ok := o.conn.Memory.TryReserveOutput(cap(frame), o.isIdle())
	if ok {
		o.enqueue(queuedFrame{frame, memory})
	}
	return ok
}

// RoundTrip queues a request and returns its response. The connection's own
// goroutine reads that response, so it must not be the caller.
func (o *Outbox) RoundTrip(ctx context.Context, code int, body []byte, fields ...wire.Field) (*wire.Command, error) {
	return o.inFlight.RoundTrip(ctx, func(opaque int32) error {
		return o.send(encodeRequest(wire.Header{Code: code, Opaque: opaque}, body, fields))
	})
}

// check fails if a queued request would not reach the client soon.
func (o *Outbox) check() error {
	switch {
	case o.conn.IsBroken():
		return errClosed
	case o.conn.isSlow():
		return errNotReading
	}
	return nil
}

func (o *Outbox) send(frame []byte) error {
	if err := o.check(); err != nil {
		return err
	}
	// Small frames count too, since any number of them can queue.
	memory, err := o.conn.Memory.ReserveOutput(max(len(frame), budget.SmallMessage+1))
	if err == nil {
		o.enqueue(queuedFrame{frame, memory})
	}
	return err
}

func (o *Outbox) isIdle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.sending
}

func (o *Outbox) enqueue(f queuedFrame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, f)
	if !o.sending {
		o.sending = true
		go o.drain()
	}
}

// drain ends soon after the connection does, since writes to a closed socket fail.
func (o *Outbox) drain() {
	for frames := o.takeAll(); frames != nil; frames = o.takeAll() {
		for i := range frames {
			o.conn.Write(frames[i].frame)
			frames[i].frame = nil
			frames[i].memory.Release()
		}
	}
}

// takeAll returns nil once the queue is empty, and drain must then end.
func (o *Outbox) takeAll() (frames []queuedFrame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	frames, o.queue = o.queue, nil
	o.sending = frames != nil
	return frames
}

func (o *Outbox) encodeOneWay(code int, body []byte, fields []wire.Field) []byte {
	return encodeRequest(wire.Header{Code: code, Opaque: o.inFlight.NextOpaque(), Flag: wire.FlagOneWay}, body, fields)
}

func encodeRequest(header wire.Header, body []byte, fields []wire.Field) []byte {
	w := wire.Begin(nil, header, "")
	for _, f := range fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.EndWith(body)
}
