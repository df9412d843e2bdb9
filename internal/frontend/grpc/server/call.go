package server

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

// The errors of a request that cannot be taken. The call can still respond.
var (
	ErrTooLarge    = errors.New("the request is too large")
	ErrUndecodable = errors.New("the request cannot be decoded")
)

// ErrNothingYet is the result of TryReceive while no request has begun to arrive.
var ErrNothingYet = errors.New("no request has begun")

// A Call is one RPC. As a context it ends when the client gives up. Its methods are for its handler's goroutine.
type Call struct {
	context.Context
	Conn *Conn
	// Method is the full name, as in /package.Service/Method.
	Method string

	header  metadata.MD
	stream  grpc.ServerStream
	inbox   *inbox
	isBrief bool
	// input and decoded cover the last request.
	input, decoded budget.Reservation

	// The connection's lock guards these. Holders counts the handler and the transfers.
	holders    int
	isAdmitted bool
	memory     budget.Reservation
	// flushed, if set, is closed once only the handler holds the call.
	flushed chan struct{}
}

type callKey struct{}

// Value lets the call be found in the context that grpc-go derives from it.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// Header returns the first value of a header, whose name must be in lower case.
func (c *Call) Header(name string) string {
	if values := c.header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Admission returns ErrBusy for a call that has found no memory, and must end at once.
func (c *Call) Admission() error {
	if !c.isAdmitted {
		return ErrBusy
	}
	return nil
}

// Arrived is ready when TryReceive may have a result.
func (c *Call) Arrived() <-chan struct{} { return c.inbox.changed }

// Receive waits for the next request, of up to limit bytes. It returns io.EOF after the last.
func (c *Call) Receive(request proto.Message, limit int) error {
	for {
		if err := c.TryReceive(request, limit); !errors.Is(err, ErrNothingYet) {
			return err
		}
		if err := c.awaitArrival(); err != nil {
			return err
		}
	}
}

// awaitArrival counts as a transfer, so that a client cannot keep a call's memory by sending only its headers.
func (c *Call) awaitArrival() error {
	arrival := &transfer{call: c}
	c.Conn.beginTransfer(arrival)
	defer c.Conn.endTransfer(arrival)
	select {
	case <-c.Arrived():
		return nil
	case <-c.Done():
		return c.Err()
	}
}

// TryReceive is Receive that waits only for a request that has begun to arrive.
func (c *Call) TryReceive(request proto.Message, limit int) error {
	c.Forget()
	size, isWhole, err := c.inbox.take()
	if err != nil {
		return err
	}
	if size > int64(limit) {
		return fmt.Errorf("%w: it has %d bytes, more than the limit of %d", ErrTooLarge, size, limit)
	}
	if err := c.reserveInput(int(size)); err != nil {
		return err
	}
	if !isWhole {
		arrival := &transfer{call: c, size: size}
		c.Conn.beginTransfer(arrival)
		defer c.Conn.endTransfer(arrival)
	}
	in := incoming{call: c, message: request}
	if err := c.stream.RecvMsg(&in); err != nil {
		return err
	}
	return in.err
}

// reserveInput covers a request twice, since it is copied as it is decoded.
func (c *Call) reserveInput(size int) (err error) {
	account := c.Conn.Memory
	if size <= budget.SmallMessage || account.ResizeInput(&c.input, 2*size) {
		return nil
	}
	// While the call waits, its client can fill the stream's window.
	window, ok := account.TryReserveCall(min(size, streamWindow), true)
	if !ok {
		return ErrBusy
	}
	defer window.Release()
	c.input, err = account.ReserveInput(2 * size)
	return err
}

// HasOverflow reports whether the last request has memory that others may wait for. Such a call must not last.
func (c *Call) HasOverflow() bool { return c.input.IsOverflow() || c.decoded.IsOverflow() }

// Forget releases the memory of the last request, for a call that goes on without it.
func (c *Call) Forget() {
	c.input.Release()
	c.decoded.Release()
}

// Send queues a response. It may wait for memory, and for a client that has not read the call's earlier responses.
func (c *Call) Send(response proto.Message) error {
	size := proto.Size(response)
	out := &outgoing{transfer: transfer{call: c, isSent: true, size: int64(size)}}
	// The call's own memory covers one small response at a time.
	if size > budget.SmallMessage || c.Conn.hasUnsent(c) {
		var err error
		if out.memory, err = c.Conn.Memory.ReserveOutput(max(size, budget.SmallMessage+1)); err != nil {
			return err
		}
	}
	buffer := buffers.Get(max(size, minPooledSize))
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], response)
	if err != nil {
		out.memory.Release()
		return err
	}
	*buffer = encoded
	out.data[0] = mem.NewBuffer(buffer, out)
	c.Conn.beginTransfer(&out.transfer)
	err = c.stream.SendMsg(out)
	if c.Err() != nil { // grpc-go may drop what comes for a stream that has ended without freeing it.
		c.Conn.endTransfer(&out.transfer)
	}
	return err
}

// Flush returns nil once the call's responses have been written, and an error if the call ends first.
func (c *Call) Flush() error {
	if flushed := c.Conn.notifyFlushed(c); flushed != nil {
		select {
		case <-flushed:
		case <-c.Done():
		}
	}
	return c.Err()
}
