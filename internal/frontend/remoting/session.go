package remoting

import (
	"context"
	"encoding/json"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/signature"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// maxBufferedBytes is how many immediate responses gather before they are written.
	maxBufferedBytes = 16 << 10
	// maxBodySize leaves a frame room for its header.
	maxBodySize = wire.MaxFrameSize - 1<<10
)

// A session serves one connection.
type session struct {
	*frontEnd
	conn *server.Conn
	core *broker.Session
	peer peer
	// ctx ends when the connection stops reading.
	ctx    context.Context
	cancel context.CancelFunc

	// These belong to the connection's own goroutine, or to the loop that has the connection.
	verifier signature.Verifier
	deadline deadline
	// buffered has the immediate responses, and bufferedMemory covers a large one among them.
	buffered       []byte
	bufferedMemory budget.Reservation
	// sends is nil until it is needed.
	sends *sendList
	// hasTooManyAcks tells a loop that the connection must wait, and unsuited that it has had a request which a loop would not take.
	hasTooManyAcks, unsuited bool
	// countedIn is for senderCount.
	countedIn int64
	// arrived is the uptime at which the present requests came, or 0 between them.
	arrived time.Duration
	// postponed says that another goroutine will respond to the request in hand.
	postponed bool
	counter   requestCounter

	acks    acks
	results results
	pulls   pulls
	// spawning has the goroutines of its requests, and its parked pulls.
	spawning sync.WaitGroup
}

// The server finds these by type assertions.
var (
	_ server.BufferedSession = (*session)(nil)
	_ server.LoopSession     = (*session)(nil)
)

// A request is what a handler gets. Its Command is valid only until the handler returns, and the rest for good.
type request struct {
	*wire.Command
	origin
}

// An origin is what is kept of a request until its response.
type origin struct {
	header wire.Header
	user   *auth.Principal
	// arrived is the uptime at which the connection began on the requests that came with this one.
	arrived time.Duration
}

func (r request) args() wire.Args { return wire.Args{Command: r.Command} }

func (f *frontEnd) open(conn *server.Conn) server.Session {
	// Tools compare the address in a record with the route's, which never has the VIP port.
	conn.Local = netip.AddrPortFrom(conn.Local.Addr(), f.StoreHost.Port())
	if !f.StoreHost.Addr().IsUnspecified() {
		conn.Local = f.StoreHost
	}
	s := &session{
		frontEnd: f, conn: conn, verifier: signature.Verifier{ACL: f.settings.ACL, Client: conn.Remote.Addr()},
		deadline: deadline{timeout: f.settings.StoreTimeout}, counter: requestCounter{frontEnd: f},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.peer.conn, s.peer.brokerName, s.peer.sending = conn, f.settings.Name, &s.spawning
	s.results.frontEnd, s.results.conn, s.results.turns = f, conn, make(chan struct{}, maxReads)
	s.acks.init(f, conn)
	s.pulls.init(s)
	s.core = f.broker.Connect(&s.peer)
	return s
}

// Handle implements server.Session.
func (s *session) Handle(command *wire.Command) {
	if s.arrived == 0 {
		s.arrived = server.Uptime()
		s.peer.activity.Add(1)
		s.results.decoder.Store(decoderOf(command))
	}
	s.postponed = false
	r, code := request{command, origin{header: command.Header, arrived: s.arrived}}, wire.Success
	var err error
	r.user, err = s.verifier.Verify(command)
	if err == nil && wire.IsSend(command.Code) && s.sendList().add(s, r.user, command) {
		s.deadline.due() // Its time runs from now.
		if s.sends.core.IsFull() {
			s.submitSends()
		}
		return
	}
	s.submitSends() // Requests take effect in their order.
	s.unsuited = true
	if err == nil {
		err = dispatch(s, r)
	} else if command.LosesMessagesByError() {
		err = s.withhold(r.header, err)
	}
	if err != nil {
		s.buffered, code = s.appendError(s.buffered, s.conn, r.header, command.Fields, err)
		s.postponed = false
	}
	if !s.postponed {
		s.counter.add(outcomeOf(r.header, code), r.arrived, 1)
	}
	if len(s.buffered) >= maxBufferedBytes || s.bufferedMemory != (budget.Reservation{}) {
		s.writeBuffered()
	}
}

// Drained implements server.Session.
func (s *session) Drained() {
	s.submitSends()
	s.deadline.reset()
	s.core.Producer.Flush()
	s.counter.flush()
	s.arrived = 0
	s.acks.handOver()
	s.hasTooManyAcks = false
	s.writeBuffered()
}

// SuitedLoop implements server.LoopSession.
func (s *session) SuitedLoop() bool {
	suited := !s.unsuited
	s.unsuited = false
	return suited
}

func (s *session) sendList() *sendList {
	if s.sends == nil {
		s.sends = s.newSendList()
	}
	return s.sends
}

func (s *session) submitSends() {
	if !s.sends.isEmpty() {
		s.sends.core.Submit(&s.deadline)
		s.sends.respond(s.arrived, s.deadline.due(), nil)
		s.unsuited = s.unsuited || s.deadline.hasWaited() || s.prefersGoroutine(s.arrived)
	}
}

func (s *session) writeBuffered() {
	s.conn.Write(s.buffered)
	s.buffered = s.buffered[:0]
	if s.bufferedMemory != (budget.Reservation{}) {
		s.buffered = nil
		s.bufferedMemory.Release()
	}
}

// BufferSize implements server.BufferedSession.
func (s *session) BufferSize() int {
	return cap(s.buffered) + s.sends.memory() + s.acks.memory() + s.core.Memory()
}

// ReleaseBuffers implements server.BufferedSession.
func (s *session) ReleaseBuffers() {
	s.acks.shrink()
	s.core.Shrink()
	s.buffered, s.sends = nil, nil
}

// Close implements server.Session.
func (s *session) Close() {
	s.core.Close()
	s.cancel()
	s.acks.close()
	s.spawning.Wait()
}

// respond responds to the request in hand at once, with success.
func (s *session) respond(r request, body []byte, fields ...wire.Field) (err error) {
	if s.bufferedMemory, err = s.conn.Memory.ReserveOutput(len(body)); err != nil {
		return err
	}
	s.buffered, err = appendSuccess(s.buffered, r.header, body, fields)
	return err
}

func respondJSON[T any](s *session, r request, body T) error {
	return s.respond(r, wire.AppendJSON(nil, body))
}

// respondOnceStored responds with success once the receipt is complete.
func (s *session) respondOnceStored(r request, receipt broker.Receipt) {
	if !r.IsOneWay() {
		s.postpone(r, receipt, s.deadline.due(), func(frames []byte) []byte {
			w := wire.Begin(frames, r.Response(wire.Success), "")
			return w.End(0)
		})
	}
}

// postpone keeps back the response that respond appends, until the receipt is complete.
func (s *session) postpone(r request, receipt broker.Receipt, due time.Time, respond func(frames []byte) []byte) {
	s.postponed = true
	s.meters.AwaitingCommit.Add(1)
	s.acks.mu.Lock()
	defer s.acks.mu.Unlock()
	s.acks.push(ack{code: r.Code, arrived: r.arrived, receipt: receipt, due: due, count: 1}, respond(s.acks.frames))
}

// write is respond for a request that has a goroutine of its own.
func (s *session) write(request wire.Header, body []byte, fields ...wire.Field) error {
	memory, err := s.conn.Memory.ReserveOutput(len(body))
	if err != nil {
		return err
	}
	defer memory.Release()
	frame, err := appendSuccess(nil, request, body, fields)
	s.conn.Write(frame)
	return err
}

func appendSuccess(dst []byte, request wire.Header, body []byte, fields []wire.Field) ([]byte, error) {
	switch {
	case request.IsOneWay():
		return dst, nil
	case len(body) > maxBodySize:
		return dst, wire.Errorf(wire.SystemError, "the response has %d bytes, more than a frame holds", len(body))
	}
	w := wire.Begin(dst, request.Response(wire.Success), "")
	for _, f := range fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.EndWith(body), nil
}

func intField(name string, value int64) wire.Field {
	return wire.Field{Name: []byte(name), Value: strconv.AppendInt(nil, value, 10)}
}

func decodeBody[T any](r request, body *T) error {
	if err := json.Unmarshal(r.Body, body); err != nil {
		return errs.Invalid.Errorf("the request's body is not valid: %v", err)
	}
	return nil
}
