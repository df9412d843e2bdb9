package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// All keys are hexadecimal and of one length, so that a request can be patched in place.
//
//	unique key    run, microseconds at the send, sequence; as long as a stock client's
//	other keys    run, the key's number, sequence
const (
	runDigits      = 10
	timeDigits     = 12
	numberDigits   = 2
	sequenceDigits = 10

	uniqueKeySize = runDigits + timeDigits + sequenceDigits
	keySize       = runDigits + numberDigits + sequenceDigits

	// MaxKeys is the most that Spec.Keys can be.
	MaxKeys = 64

	tag = "TagA"
)

// messages derives each message from its sequence number, so that checking one
// needs no copy of what was sent.
type messages struct {
	Spec
	// run tells this generator's messages from others in the topic.
	run string
}

func newMessages(spec Spec) *messages {
	return &messages{Spec: spec, run: fmt.Sprintf("%0*X", runDigits, rand.Uint64N(1<<(4*runDigits)))}
}

func (m *messages) uniqueKey(sequence uint64, sentAt time.Duration) string {
	return fmt.Sprintf("%s%0*X%0*X", m.run, timeDigits, sentAt.Microseconds(), sequenceDigits, sequence)
}

func (m *messages) key(number int, sequence uint64) string {
	return fmt.Sprintf("%s%0*X%0*X", m.run, numberDigits, number, sequenceDigits, sequence)
}

// parse reads a unique key, and reports whether it is one of this run.
func (m *messages) parse(uniqueKey string) (sequence uint64, sentAt time.Duration, ok bool) {
	if len(uniqueKey) != uniqueKeySize || !strings.HasPrefix(uniqueKey, m.run) {
		return 0, 0, false
	}
	micros, timeErr := strconv.ParseUint(uniqueKey[runDigits:][:timeDigits], 16, 64)
	sequence, err := strconv.ParseUint(uniqueKey[runDigits+timeDigits:], 16, 64)
	return sequence, time.Duration(micros) * time.Microsecond, err == nil && timeErr == nil
}

// properties are those of message 0, as a stock client sets them.
func (m *messages) properties() record.Properties {
	keys := make([]string, m.Keys)
	for number := range keys {
		keys[number] = m.key(number, 0)
	}
	p := record.AppendProperty(record.AppendLabels(nil, tag, keys), record.PropertyUniqueKey, m.uniqueKey(0, 0))
	return record.AppendProperty(p, "WAIT", "true")
}

// LoggedSize is what a message with a body of the given size takes in the engine's log.
func LoggedSize(spec Spec, size int) int {
	return segment.FrameHeaderSize + size + (&record.Message{Properties: newMessages(spec).properties()}).Size(spec.Topics[0])
}

// A template is encoded bytes that contain the keys of message 0, and where those keys are.
type template struct {
	bytes            []byte
	keysAt, uniqueAt int
}

func (m *messages) newTemplate(encoded []byte) template {
	return template{encoded, bytes.Index(encoded, []byte(m.run)), bytes.LastIndex(encoded, []byte(m.run))}
}

// appendFilled appends the template with another message's keys in it.
func (m *messages) appendFilled(dst []byte, f *template, sequence uint64, sentAt time.Duration) []byte {
	dst = append(dst, f.bytes...)
	filled := dst[len(dst)-len(f.bytes):]
	unique := filled[f.uniqueAt+runDigits:]
	putHex(unique[:timeDigits], uint64(sentAt.Microseconds()))
	digits := unique[timeDigits:][:sequenceDigits]
	putHex(digits, sequence)
	for number := range m.Keys {
		copy(filled[f.keyAt(number)+runDigits+numberDigits:], digits)
	}
	return dst
}

func (f *template) keyAt(number int) int { return f.keysAt + number*(keySize+len(" ")) }

func putHex(dst []byte, n uint64) {
	for i := len(dst) - 1; i >= 0; i, n = i-1, n>>4 {
		dst[i] = "0123456789ABCDEF"[n&15]
	}
}
