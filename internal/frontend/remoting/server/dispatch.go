package server

import (
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A dispatcher takes one connection's decoded frames to their handlers, however they were read.
type dispatcher struct {
	conn    *Conn
	session Session
	gate    func(*wire.Command) error
	// request is the frame that is being handled.
	request wire.Command
}

func newDispatcher(c *Conn, session Session) dispatcher {
	d := dispatcher{conn: c, session: session}
	if c.options.Gate != nil {
		d.gate = c.options.Gate(c)
	}
	return d
}

func (d *dispatcher) dispatch() {
	request := &d.request
	if request.IsResponse() {
		d.conn.Outbox.inFlight.Deliver(request)
		return
	}
	if len(request.Body) > budget.SmallMessage && !request.CarriesMessage() {
		size, err := request.DecodedSize()
		if err != nil {
			d.reject("frame_size", err)
			return
		}
		memory, err := d.conn.Memory.ReserveDecoding(size)
		if err != nil {
			d.reject("busy", err)
			return
		}
		defer memory.Release()
	}
	if d.gate != nil {
		if err := d.gate(request); err != nil {
			d.reject("acl", err)
			return
		}
	}
	d.session.Handle(request)
}

// reject counts and logs a request that its session will not see, and responds with the error.
func (d *dispatcher) reject(cause string, err error) {
	d.conn.options.Refused(cause)
	if cause != "acl" { // the gate logs its own errors
		d.conn.LogRejection(d.request.Header, nil, err)
	}
	if !d.request.IsResponse() && !d.request.LosesMessagesByError() {
		d.conn.Write(AppendError(nil, d.request.Header, err))
	}
}
