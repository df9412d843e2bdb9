package store

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// The kinds of frame, after the stamp. docs/formats.md gives their payloads.
const (
	kindMessage segment.Kind = 2 + iota
	kindTopic
	kindTopicDeleted
	kindState
	kindQueueEnds
	kindCounters
	kindTimer
	kindHalf
	kindSweep
	kindRollback
)

var be = binary.BigEndian

var (
	errShortPayload = errors.New("its payload is cut short")
	errBeyondLimits = errors.New("it is beyond this build's limits")
	errUnknownKind  = errors.New("this build does not know that kind")
)

// A control is a frame other than a message, before it has a place in the log.
type control struct {
	kind    segment.Kind
	topic   uint32
	payload []byte
}

func (c *control) size() int { return segment.FrameHeaderSize + len(c.payload) }

// hasRecord is true of the frames whose payloads start with a record.
func hasRecord(kind segment.Kind) bool {
	return kind == kindMessage || kind == kindTimer || kind == kindHalf
}

type topicSpec struct {
	name     string
	queues   int
	settings []byte
}

func (t topicSpec) frame(id uint32) control {
	b := append(be.AppendUint32(nil, uint32(t.queues)), byte(len(t.name)))
	return control{kindTopic, id, append(append(b, t.name...), t.settings...)}
}

func parseTopic(b []byte) (topicSpec, error) {
	if len(b) < 5 || len(b) < 5+int(b[4]) {
		return topicSpec{}, errShortPayload
	}
	end := 5 + int(b[4])
	spec := topicSpec{name: string(b[5:end]), queues: int(be.Uint32(b)), settings: append([]byte(nil), b[end:]...)}
	if spec.queues > MaxTopicQueues {
		return topicSpec{}, errBeyondLimits
	}
	return spec, record.CheckTopic(spec.name) // the name becomes a path
}

// A Change sets one key of the broker's state.
type Change struct {
	Key, Value string
	Delete     bool
}

const (
	changeHeaderSize = 4
	deletedValue     = math.MaxUint16
)

func (c Change) appendTo(b []byte) []byte {
	b = be.AppendUint16(b, uint16(len(c.Key)))
	if c.Delete {
		return append(be.AppendUint16(b, deletedValue), c.Key...)
	}
	return append(append(be.AppendUint16(b, uint16(len(c.Value))), c.Key...), c.Value...)
}

func parseChange(b []byte) (c Change, rest []byte, err error) {
	if len(b) < changeHeaderSize {
		return c, nil, errShortPayload
	}
	keyEnd, valueSize := changeHeaderSize+int(be.Uint16(b)), int(be.Uint16(b[2:]))
	if valueSize == deletedValue {
		c.Delete, valueSize = true, 0
	}
	if len(b) < keyEnd+valueSize {
		return c, nil, errShortPayload
	}
	c.Key, c.Value = string(b[changeHeaderSize:keyEnd]), string(b[keyEnd:keyEnd+valueSize])
	return c, b[keyEnd+valueSize:], nil
}

const (
	queueEndSize = 12
	countersSize = 12
)

func appendQueueEnd(b []byte, id int, next int64) []byte {
	return be.AppendUint64(be.AppendUint32(b, uint32(id)), uint64(next))
}

func parseQueueEnd(b []byte) (id int, next int64) { return int(be.Uint32(b)), int64(be.Uint64(b[4:])) }

func countersFrame(lastTopicID uint32, storeTime int64) control {
	return control{kind: kindCounters, payload: be.AppendUint64(be.AppendUint32(nil, lastTopicID), uint64(storeTime))}
}

func parseCounters(b []byte) (lastTopicID uint32, storeTime int64) {
	return be.Uint32(b), int64(be.Uint64(b[4:]))
}

const (
	holdSize     = 16
	sweepSize    = 24
	endedSize    = 12
	rollbackSize = 8
)

// A hold follows the record of a timer or a half message.
type hold struct{ handle, due int64 }

func (h hold) appendTo(b []byte) []byte {
	return be.AppendUint64(be.AppendUint64(b, uint64(h.handle)), uint64(h.due))
}

func splitHeld(f segment.Frame) (record.Record, hold) {
	end := len(f) - holdSize
	return record.Record(f[segment.FrameHeaderSize:end:end]), hold{int64(be.Uint64(f[end:])), int64(be.Uint64(f[end+8:]))}
}

// sweepFrame also counts, by topic, the timers that end for good.
func sweepFrame(s timerindex.Sweep, ended []timerindex.Entry) control {
	b := be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(s.Below)), uint64(s.Through.Due)), uint64(s.Through.Handle))
	byTopic := map[uint32]Held{}
	for _, e := range ended {
		byTopic[e.Topic] = Held{byTopic[e.Topic].Count + 1, byTopic[e.Topic].Bytes + frameBytes(e)}
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, topic), uint32(byTopic[topic].Count)), uint32(byTopic[topic].Bytes))
	}
	return control{kind: kindSweep, payload: b}
}

func parseSweep(b []byte) (s timerindex.Sweep, ended map[uint32]Held, err error) {
	if len(b) < sweepSize || (len(b)-sweepSize)%endedSize != 0 {
		return s, nil, errShortPayload
	}
	ended = map[uint32]Held{}
	for item := range slices.Chunk(b[sweepSize:], endedSize) {
		ended[be.Uint32(item)] = Held{int64(be.Uint32(item[4:])), int64(be.Uint32(item[8:]))}
	}
	return timerindex.Sweep{Below: int64(be.Uint64(b)), Through: timerindex.Key{Due: int64(be.Uint64(b[8:])), Handle: int64(be.Uint64(b[16:]))}}, ended, nil
}

func rollbackFrame(handle int64) control {
	return control{kind: kindRollback, payload: be.AppendUint64(nil, uint64(handle))}
}
