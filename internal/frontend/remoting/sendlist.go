package remoting

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A sendList is the sends that have arrived together, on one connection or on all of a loop's.
// Its owner owns their sessions until it has submitted the list and called respond.
type sendList struct {
	*frontEnd
	sendCodec
	core    *broker.SendList
	origins []sendOrigin
	counter requestCounter
	sent    broker.Sent
}

type sendOrigin struct {
	session *session
	header  wire.Header
}

func (f *frontEnd) newSendList() *sendList {
	return &sendList{frontEnd: f, sendCodec: sendCodec{responder: f.responder}, core: f.broker.NewSendList(), counter: requestCounter{frontEnd: f}}
}

func (l *sendList) isEmpty() bool { return l == nil || len(l.origins) == 0 }

// add reports false for a send that is not valid, or not an ordinary one. It never waits.
func (l *sendList) add(s *session, user *auth.Principal, command *wire.Command) bool {
	added := l.decode(s.conn, command) == nil && l.core.Add(user, &l.request)
	if added {
		l.origins = append(l.origins, sendOrigin{s, command.Header})
	} else {
		l.forget()
	}
	return added
}

// respond gives the sessions their responses, and empties the list. Unless the loop is nil, it waits for the receipts.
func (l *sendList) respond(arrived time.Duration, due time.Time, loop *loopHandler) {
	// The gauge rises first, since a response may leave at once.
	l.meters.AwaitingCommit.Add(int64(len(l.origins)))
	acked := 0
	for i := 0; i < len(l.origins); {
		a := &l.origins[i].session.acks
		a.mu.Lock()
		end, count := l.respondToRun(i, ack{arrived: arrived, due: due})
		if loop != nil {
			loop.lookAfter(l.origins[i].session)
		}
		a.mu.Unlock()
		i, acked = end, acked+count
	}
	if acked < len(l.origins) {
		l.meters.AwaitingCommit.Add(int64(acked - len(l.origins)))
	}
	l.counter.flush()
	l.core.Reset()
	clear(l.origins)
	l.forget()
	l.origins, l.sent = l.origins[:0], broker.Sent{}
}

// respondToRun takes the sends from first on that have one session and one code. It returns where they end, and how many await their receipts.
func (l *sendList) respondToRun(first int, k ack) (end, count int) {
	s := l.origins[first].session
	frames := s.acks.frames
	k.code = l.origins[first].header.Code
	for end = first; end < len(l.origins) && l.origins[end].session == s && l.origins[end].header.Code == k.code; end++ {
		switch header, err := l.origins[end].header, l.core.Outcome(end, &l.sent); {
		case err != nil:
			l.reject(end, k.arrived, err)
		case header.IsOneWay():
			l.counter.add(outcomeOf(header, wire.Success), k.arrived, 1)
		default:
			frames, k.receipt, k.count = l.appendResponse(frames, header, &l.sent), l.sent.Receipt, k.count+1
		}
	}
	if k.count > 0 {
		s.acks.push(k, frames)
	}
	return end, k.count
}

// reject does not happen on a loop, which submits a list only if all of it succeeds.
func (l *sendList) reject(i int, arrived time.Duration, err error) {
	s, header := l.origins[i].session, l.origins[i].header
	var code int
	s.buffered, code = l.appendError(s.buffered, s.conn, header, []wire.Field{wire.TextField("topic", l.core.Topic(i))}, err)
	l.counter.add(outcomeOf(header, code), arrived, 1)
	if errors.Is(err, context.DeadlineExceeded) {
		s.deadline.stalledAt = time.Now()
	}
}

func (l *sendList) memory() int {
	if l == nil {
		return 0
	}
	return l.core.Memory() + cap(l.origins)*int(unsafe.Sizeof(sendOrigin{})) + cap(l.messages)*int(unsafe.Sizeof(record.Message{})) + cap(l.ids)
}
