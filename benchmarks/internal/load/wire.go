package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"strconv"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	// MaxWindow keeps one connection's unread responses below what a broker buffers.
	MaxWindow = 2048
	// firstOpaque has ten digits, as have all after it, so a request can be patched in place.
	firstOpaque = 1_000_000_000
	// sendChunk is how many bytes of requests gather before they are written.
	sendChunk = 256 << 10
	// batchEntryOverhead is an entry's sizes, its flag and two unused numbers.
	batchEntryOverhead = 22
)

// A header is a send's frame up to its body, encoded ahead of time.
type header struct {
	template
	opaqueAt int
}

// A wireLink makes one request with a JSON header for each message or batch, as a stock client does.
type wireLink struct {
	*messages
	*socket
	headers []header
	// entry is the properties of a message in a batch.
	entry template
	// signing is nil without a user.
	signing *signing
	// lone is set on a plain connection that has one request in flight at most.
	lone *loneRequest
}

func (b *brokerTarget) link(ctx context.Context, m *messages, window int) (link, error) {
	if b.headers == nil {
		b.headers = encodeHeaders(m, b.id.Credentials())
	}
	s, err := dial(ctx, b.id, b.address)
	if err != nil {
		return nil, err
	}
	l := &wireLink{messages: m, socket: s, headers: b.headers, entry: m.newTemplate(m.properties()), signing: newSigning(b.id.Credentials())}
	if window == 1 {
		l.lone = newLoneRequest(s)
	}
	return l, nil
}

func encodeHeaders(m *messages, c identity.Credentials) []header {
	headers, properties := make([]header, m.Queues), m.properties()
	for queue := range headers {
		request := m.Topics.clientQueue(queue).SendRequest(properties, nil)
		request.Opaque = firstOpaque
		if m.Batch > 1 {
			request.Code, request.Fields["m"] = wire.SendBatch, "true"
			request.Fields["i"] = string(record.AppendProperty(nil, "WAIT", "true"))
		}
		frame := request.Signed(c).Encode(nil)
		headers[queue] = header{m.newTemplate(frame), bytes.Index(frame, []byte(strconv.Itoa(firstOpaque)))}
	}
	return headers
}

func (l *wireLink) send(slot int, r request) error {
	h, start := &l.headers[r.queue], len(l.out)
	if l.Batch == 1 {
		l.out = append(l.appendFilled(l.out, &h.template, r.sequence, r.sentAt), l.Bodies.of(r.sequence)...)
	} else {
		l.out = l.appendBatch(append(l.out, h.bytes...), r)
	}
	binary.BigEndian.PutUint32(l.out[start:], uint32(len(l.out)-start-4))
	strconv.AppendInt(l.out[:start+h.opaqueAt], int64(firstOpaque+slot), 10)
	if l.signing != nil {
		if err := l.signing.renew(l.out[start:]); err != nil {
			return err
		}
	}
	if len(l.out) >= sendChunk {
		return l.flush()
	}
	return nil
}

func (l *wireLink) appendBatch(b []byte, r request) []byte {
	be, properties := binary.BigEndian, len(l.entry.bytes)
	for i := range l.Batch {
		sequence := r.sequence + uint64(i*l.Producers)
		body := l.Bodies.of(sequence)
		b = append(be.AppendUint32(b, uint32(batchEntryOverhead+len(body)+properties)), make([]byte, 12)...)
		b = append(be.AppendUint32(b, uint32(len(body))), body...)
		b = l.appendFilled(be.AppendUint16(b, uint16(properties)), &l.entry, sequence, r.sentAt)
	}
	return b
}

func (l *wireLink) exchange() error {
	flush := l.flush
	if l.lone != nil && len(l.out) > 0 {
		flush = l.lone.flushAndPark
	}
	if err := flush(); err != nil {
		return err
	}
	return l.wait()
}

func (l *wireLink) poll() (ack, bool, error) {
	frame, err := l.responses.NextFrame()
	if frame == nil {
		return ack{}, false, err
	}
	opaque, offset := numberAfter(frame, `"opaque":`), numberAfter(frame, `"queueOffset":"`)
	if numberAfter(frame, `"code":`) == wire.Success && offset >= 0 && opaque >= 0 {
		return ack{slot: int(opaque - firstOpaque), offset: offset}, true, nil
	}
	var response wire.Command
	if err := wire.Decode(frame, &response); err != nil {
		return ack{}, false, err
	}
	a, args := ack{slot: int(response.Opaque - firstOpaque)}, wire.Args{Command: &response}
	if response.Code == wire.Success {
		a.offset = args.Int("queueOffset", 64)
	} else {
		a.err = &wire.Error{Code: response.Code, Remark: escape.Line(string(response.Remark))}
	}
	return a, true, args.Err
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
