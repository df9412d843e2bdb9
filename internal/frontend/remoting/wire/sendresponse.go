package wire

import "strconv"

// A SendResponder encodes the responses to sends that have succeeded. They are most of what
// a broker writes, so all of their JSON but the values is put together ahead of time.
type SendResponder struct {
	constants []Field
	jsonEnd   []byte
}

// NewSendResponder takes the fields that end every response.
func NewSendResponder(constants ...Field) *SendResponder {
	r := &SendResponder{constants: constants}
	for _, f := range constants {
		r.jsonEnd = appendQuoted(append(appendQuoted(append(r.jsonEnd, ','), f.Name), ':'), f.Value)
	}
	return r
}

// Append appends one response. The ids must need no escaping, nor the recall handle. That and uniqueKey may be empty.
func (r *SendResponder) Append(dst []byte, request Header, ids []byte, queueID int, queueOffset int64, uniqueKey []byte, recallHandle string) []byte {
	w := Begin(dst, request.Response(Success), "")
	if request.Encoding == JSON {
		b := append(append(w.b, `"msgId":"`...), ids...)
		b = strconv.AppendInt(append(b, `","queueId":"`...), int64(queueID), 10)
		b = strconv.AppendInt(append(b, `","queueOffset":"`...), queueOffset, 10)
		if recallHandle != "" {
			b = append(append(b, `","recallHandle":"`...), recallHandle...)
		}
		if len(uniqueKey) > 0 {
			b = appendQuoted(append(b, `","transactionId":`...), uniqueKey)
		} else {
			b = append(b, '"')
		}
		b = append(b, r.jsonEnd...)
		w.b = b
		return w.End(0)
	}
	w.Plain("msgId", ids)
	w.Int("queueId", int64(queueID))
	w.Int("queueOffset", queueOffset)
	if recallHandle != "" {
		w.Plain("recallHandle", []byte(recallHandle))
	}
	if len(uniqueKey) > 0 {
		w.Plain("transactionId", uniqueKey)
	}
	for _, f := range r.constants {
		w.Plain(string(f.Name), f.Value)
	}
	return w.End(0)
}

// CutFrame splits whole frames that this process has made into the first, and the rest.
func CutFrame(frames []byte) (first, rest []byte) {
	size := 4 + be.Uint32(frames)
	return frames[:size], frames[size:]
}
