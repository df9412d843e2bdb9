package server

import (
	"context"
	"errors"
	"sync"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

var (
	errGone       = errors.New("its connection has closed")
	errNotReading = errors.New("it is not reading from its connection")
)

// calls are the server's own requests that a client has yet to answer.
type calls struct {
	mu      sync.Mutex
	opaque  int32
	waiting map[int32]chan *wire.Command
	ended   bool
}

// begin numbers a request. Its answer, if it wants one, comes on a channel that
// is closed once none can come.
func (c *calls) begin(answer chan *wire.Command) (opaque int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.opaque++; {
	case answer == nil:
	case c.ended:
		close(answer)
	case c.waiting == nil:
		c.waiting = map[int32]chan *wire.Command{c.opaque: answer}
	default:
		c.waiting[c.opaque] = answer
	}
	return c.opaque
}

func (c *calls) take(opaque int32) chan *wire.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[opaque]
	delete(c.waiting, opaque)
	return answer
}

func (c *calls) deliver(response *wire.Command) {
	if answer := c.take(response.Opaque); answer != nil {
		answer <- response.Clone()
	}
}

func (c *calls) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, answer := range c.waiting {
		close(answer)
	}
	c.waiting, c.ended = nil, true
}

// Tell sends the client a one-way request. Like Write, it waits for a client that does not read.
func (c *Conn) Tell(code int, body []byte, fields ...wire.Field) {
	c.Write(c.oneWay(code, body, fields))
}

// Post queues a one-way request, and reports whether there was room for it. It never waits.
func (c *Conn) Post(code int, body []byte, fields ...wire.Field) bool {
	if c.IsBroken() || c.isSlow() {
		return false
	}
	frame := c.oneWay(code, body, fields)
	memory, ok := c.frames.trySpare(int64(cap(frame)))
	if !ok && c.outbox.isIdle() {
		memory, ok = c.frames.tryReserve(int64(cap(frame)))
		if !ok {
			c.CloseSlowReaders()
		}
	}
	if ok {
		c.enqueue(queuedFrame{frame, memory})
	}
	return ok
}

// Notify is Post for a caller that can wait a moment for memory. It never waits for the client.
func (c *Conn) Notify(code int, body []byte, fields ...wire.Field) error {
	return c.send(c.oneWay(code, body, fields))
}

// Call sends the client a request and returns its answer. The connection's own
// goroutine reads that answer, so it must not be the caller.
func (c *Conn) Call(ctx context.Context, code int, body []byte, fields ...wire.Field) (*wire.Command, error) {
	answer := make(chan *wire.Command, 1)
	opaque := c.calls.begin(answer)
	defer c.calls.take(opaque)
	if err := c.send(encodeRequest(wire.Header{Code: code, Opaque: opaque}, body, fields)); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		if response == nil {
			return nil, errGone
		}
		return response, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Conn) send(frame []byte) error {
	switch {
	case c.IsBroken():
		return errGone
	case c.isSlow():
		return errNotReading
	}
	// Small frames count too, since any number can queue.
	memory, err := c.HoldFrame(max(len(frame), smallFrame+1))
	if err == nil {
		c.enqueue(queuedFrame{frame, memory})
	}
	return err
}

func (c *Conn) oneWay(code int, body []byte, fields []wire.Field) []byte {
	return encodeRequest(wire.Header{Code: code, Opaque: c.calls.begin(nil), Flag: wire.FlagOneWay}, body, fields)
}

func encodeRequest(header wire.Header, body []byte, fields []wire.Field) []byte {
	w := wire.Begin(nil, header, "")
	for _, f := range fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.EndWith(body)
}
