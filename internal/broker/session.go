package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxReplyBytes is how many immediate answers gather before they are written.
	maxReplyBytes = 16 << 10
	// maxAnswerBytes leaves a frame room for its header.
	maxAnswerBytes = wire.MaxFrameSize - 1<<10
)

// A session is the broker's side of one connection.
type session struct {
	*Broker
	conn *server.Conn
	// ctx ends when the connection stops reading.
	ctx    context.Context
	cancel context.CancelFunc

	// These belong to the connection's own goroutine.
	request *wire.Command
	replies []byte
	// largeReply covers a large answer among the replies.
	largeReply server.Hold
	patience   patience
	scratch    sendScratch
	tally      tally
	readers    readers
	// arrived is the uptime at which the present requests came, or 0 between them.
	arrived   time.Duration
	postponed bool
	answered  streak

	decoder atomic.Int32
	sender  sender
	// asked is the bytes of the relayed requests that this client has yet to answer.
	asked atomic.Int64

	// resubscriptions counts the heartbeats that changed a filter.
	resubscriptions atomic.Int64

	acks     *acks
	parking  atomic.Pointer[parking]
	notices  notices
	reads    chan struct{}
	requests sync.WaitGroup
}

func (b *Broker) open(conn *server.Conn) server.Session {
	s := &session{Broker: b, conn: conn, reads: make(chan struct{}, maxReads)}
	s.acks, s.answered.calls = startAcks(s), b.config.Calls
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.wakePulls()
	// Tools compare the address in a record with the route's, which never has the VIP port.
	if conn.Local = netip.AddrPortFrom(conn.Local.Addr(), b.config.StoreHost.Port()); !b.config.StoreHost.Addr().IsUnspecified() {
		conn.Local = b.config.StoreHost
	}
	_, _ = rand.Read(s.scratch.uniqueKey[:]) // never fails
	return s
}

func (s *session) Handle(request *wire.Command) {
	s.request, s.postponed = request, false
	if s.arrived == 0 {
		s.arrived = uptime()
		s.sender.reads.Add(1)
		s.decoder.Store(decoderOf(request))
	}
	response := wire.Success
	if err := s.dispatch(request); err != nil {
		s.replies, response = s.refuse(s.replies, request.Header, request.Fields, err)
		s.postponed = false
	}
	if !s.postponed {
		s.answered.add(call{request.Header, s.arrived}, response)
	}
	if len(s.replies) >= maxReplyBytes || s.largeReply != (server.Hold{}) {
		s.writeReplies()
	}
}

func (s *session) Drained() {
	s.patience.reset()
	s.flushTally()
	s.answered.end()
	s.arrived = 0
	s.acks.handOver()
	s.writeReplies()
}

func (s *session) writeReplies() {
	s.conn.Write(s.replies)
	s.replies = s.replies[:0]
	if s.largeReply != (server.Hold{}) {
		s.replies = nil
		s.largeReply.Release()
	}
}

func (s *session) Kept() int {
	scratch := &s.scratch
	return cap(s.replies) + s.acks.kept() + s.readers.count*readerSize + cap(scratch.drafts)*int(unsafe.Sizeof(record.Message{})) + cap(scratch.properties) + cap(scratch.ids)
}

func (s *session) Rest() {
	s.acks.rest()
	s.readers = readers{}
	s.replies, s.scratch.drafts, s.scratch.properties, s.scratch.ids = nil, nil, nil, nil
}

func (s *session) Close() {
	s.consumers.LeaveAll(s)
	s.producers.LeaveAll(s)
	s.senders.close(s)
	s.cancel()
	s.acks.close()
	s.requests.Wait()
}

// reply answers a request at once, with success.
func (s *session) reply(request *wire.Command, body []byte) (err error) {
	if s.largeReply, err = s.conn.HoldFrame(len(body)); err != nil {
		return err
	}
	s.replies, err = appendSuccess(s.replies, request.Header, body)
	return err
}

func replyJSON[T any](s *session, request *wire.Command, body T) error {
	return s.reply(request, wire.AppendJSON(nil, body))
}

// replyOnceStored answers a request with success once its ticket is acknowledged.
func (s *session) replyOnceStored(request *wire.Command, ticket store.Receipt) {
	if !request.IsOneWay() {
		w := s.acks.begin(request.Header)
		s.acks.add(&w, ack{ticket: ticket, due: s.patience.due()})
	}
}

// answer is reply for a request that has a goroutine of its own.
func (s *session) answer(request wire.Header, body []byte) error {
	memory, err := s.conn.HoldFrame(len(body))
	if err != nil {
		return err
	}
	defer memory.Release()
	frame, err := appendSuccess(nil, request, body)
	s.conn.Write(frame)
	return err
}

func appendSuccess(dst []byte, request wire.Header, body []byte) ([]byte, error) {
	switch {
	case request.IsOneWay():
		return dst, nil
	case len(body) > maxAnswerBytes:
		return dst, wire.Errorf(wire.SystemError, "the answer has %d bytes, more than a frame holds", len(body))
	}
	w := wire.Begin(dst, request.Response(wire.Success), "")
	return w.EndWith(body), nil
}

func decodeBody[T any](request *wire.Command, body *T) error {
	if err := json.Unmarshal(request.Body, body); err != nil {
		return wire.Errorf(wire.BadParameter, "the request's body is not valid: %v", err)
	}
	return nil
}
