package benchmarks

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/client"
	"github.com/uringmq/uringmq/internal/remoting"
)

const (
	// firstOpaque has ten digits, as have all after it, so a request can be patched in place.
	firstOpaque = 1_000_000_000
	// sendChunk is how many bytes of requests gather before they are written.
	sendChunk = 256 << 10
	// answerTimeout ends a run whose broker has gone silent.
	answerTimeout = 30 * time.Second
)

// A template is a send's frame up to its body, encoded ahead of time.
type template struct {
	header          []byte
	opaqueAt, keyAt int
}

type pendingSend struct {
	sequence uint64
	queue    int
	sentAt   time.Duration
}

// A sender keeps a fixed number of sends in flight on one connection: one
// request with a JSON header for each message, as a stock client makes them.
type sender struct {
	*trial
	socket    net.Conn
	templates [queues]template
	window    []pendingSend
	out       []byte
	// The sender's sequence numbers are id, id+stride, and so on.
	id, stride, sent int64

	acked   ledger
	latency histogram
}

func (t *trial) dialSender(ctx context.Context, address string, id, senders int) (*sender, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &sender{
		trial: t, socket: socket, id: int64(id), stride: int64(senders), latency: newHistogram(),
		window: make([]pendingSend, (t.InFlight+id)/senders),
	}
	for queue := range s.templates {
		request := client.Queue{Topic: topicName, ID: queue}.SendRequest(t.workload.properties(0), t.workload.body(0))
		request.Opaque = firstOpaque
		frame := request.Encode(nil)
		header := bytes.Clone(frame[:len(frame)-t.Size])
		s.templates[queue] = template{header, bytes.Index(header, []byte(strconv.Itoa(firstOpaque))), bytes.Index(header, []byte(keyPrefix))}
	}
	return s, nil
}

func (s *sender) close() { _ = s.socket.Close() } // every answer has been read, or the run has failed

func (s *sender) run(ctx context.Context, began time.Time) error {
	defer context.AfterFunc(ctx, s.close)()
	if err := s.socket.SetDeadline(began.Add(s.Duration + answerTimeout)); err != nil {
		return err
	}
	err := s.exchange(began)
	return cmp.Or(ctx.Err(), err)
}

func (s *sender) exchange(began time.Time) error {
	for slot := range s.window {
		if err := s.send(slot, time.Since(began)); err != nil {
			return err
		}
	}
	reader := remoting.NewReader(s.socket)
	for now := time.Duration(0); s.acked.count < s.sent; {
		answer, err := reader.NextFrame()
		switch {
		case err != nil:
		case answer != nil:
			err = s.settle(answer, now)
		default:
			if err = s.write(); err == nil {
				err = reader.Fill()
			}
			now = time.Since(began)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settle enters an answer, and uses its slot for the next send.
func (s *sender) settle(answer []byte, now time.Duration) error {
	slot, offset := numberAfter(answer, `"opaque":`)-firstOpaque, numberAfter(answer, `"queueOffset":"`)
	if numberAfter(answer, `"code":`) != remoting.Success || offset < 0 || slot < 0 || slot >= int64(len(s.window)) {
		var refusal remoting.Command
		err := remoting.Decode(answer, &refusal)
		return fmt.Errorf("a send was not acknowledged: %w", cmp.Or[error](err, &remoting.Error{Code: refusal.Code, Remark: string(refusal.Remark)}))
	}
	sent := s.window[slot]
	s.acked.add(sent.queue, offset, sent.sequence)
	s.latency.record(now - sent.sentAt)
	if now >= s.Duration || s.sent*s.stride >= s.maxMessages {
		return nil
	}
	return s.send(int(slot), now)
}

// numberAfter returns the digits that follow label in a JSON header, or -1. The
// generator shares its cores with the broker, and a full decode would cost it twice as much.
func numberAfter(header []byte, label string) (n int64) {
	// The search is quickest from a rare byte, which the opening quote is not.
	_, digits, found := bytes.Cut(header, []byte(label[1:]))
	if !found || len(digits) == 0 || digits[0]-'0' > 9 {
		return -1
	}
	for i := 0; i < len(digits) && digits[i]-'0' <= 9; i++ {
		n = n*10 + int64(digits[i]-'0')
	}
	return n
}

func (s *sender) send(slot int, now time.Duration) error {
	next := pendingSend{sequence: uint64(s.sent*s.stride + s.id), queue: int((s.sent + s.id) % queues), sentAt: now}
	t, start := &s.templates[next.queue], len(s.out)
	s.out = append(append(s.out, t.header...), s.workload.body(next.sequence)...)
	strconv.AppendInt(s.out[:start+t.opaqueAt], int64(firstOpaque+slot), 10)
	appendKey(s.out[:start+t.keyAt], next.sequence)
	s.window[slot] = next
	if s.sent++; len(s.out) >= sendChunk {
		return s.write()
	}
	return nil
}

func (s *sender) write() (err error) {
	if len(s.out) > 0 {
		_, err = s.socket.Write(s.out)
		s.out = s.out[:0]
	}
	return err
}
