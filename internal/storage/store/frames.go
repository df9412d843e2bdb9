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

// The kinds of frame, after the batch header. docs/formats.md gives their payloads.
const (
	kindMessage segment.Kind = 2 + iota
	kindTopic
	kindTopicDeleted
	kindState
	kindQueueEnds
	kindCounters
	kindTimer
	kindHalf
	kindDelivered
	kindRollback
	// From here on they are extended: see features.go.
	kindLeases
	kindRecall
	// kindCount is beyond all kinds.
	kindCount
)

var be = binary.BigEndian

var (
	errShortPayload = errors.New("its payload is cut short")
	errBeyondLimits = errors.New("it is beyond this build's limits")
	errUnknownKind  = errors.New("this build does not know that kind")
)

// A control is a frame other than a message, before it has a position in the log.
type control struct {
	kind    segment.Kind
	topic   uint32
	payload []byte
}

func (c *control) size() int { return segment.FrameHeaderSize + len(c.payload) }

// encode fills the space for the frame, which is at a log offset.
func (c *control) encode(f segment.Frame, offset int64, secrets segment.Secrets) {
	copy(f.Payload(), c.payload)
	secrets.Seal(f, offset, c.kind, c.topic)
}

// maxControlPayload is where a list is cut into another frame. With one more
// item, it still fits in the smallest segment's batch.
const maxControlPayload = 8 << 10

// extend adds an item to the last of frames, or to a new one.
func extend(frames []control, kind segment.Kind, topic uint32, appendItem func([]byte) []byte) []control {
	last := len(frames) - 1
	if last < 0 || frames[last].kind != kind || frames[last].topic != topic || len(frames[last].payload) >= maxControlPayload {
		frames, last = append(frames, control{kind: kind, topic: topic}), last+1
	}
	frames[last].payload = appendItem(frames[last].payload)
	return frames
}

// frameOverhead is what a frame that has a record adds to the record's size.
func frameOverhead(kind segment.Kind) int {
	if kind == kindMessage {
		return segment.FrameHeaderSize
	}
	return segment.FrameHeaderSize + trailerSize
}

// hasRecord is true for the frames whose payloads start with a record.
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

func stateFrames(topic uint32, changes []Change) (frames []control) {
	for _, c := range changes {
		frames = extend(frames, kindState, topic, c.appendTo)
	}
	return frames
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

func parseCounters(b []byte) (lastTopicID uint32, storeTime int64, err error) {
	if len(b) < countersSize {
		return 0, 0, errShortPayload
	}
	return be.Uint32(b), int64(be.Uint64(b[4:])), nil
}

const (
	trailerSize        = 16
	watermarkSize      = 24
	deliveredCountSize = 12
	rollbackSize       = 8
)

// A trailer follows the record of a timer or a half message.
type trailer struct{ handle, due int64 }

func (t trailer) appendTo(b []byte) []byte {
	return be.AppendUint64(be.AppendUint64(b, uint64(t.handle)), uint64(t.due))
}

func splitPending(f segment.Frame) (record.Record, trailer) {
	end := len(f) - trailerSize
	return record.Record(f[segment.FrameHeaderSize:end:end]), trailer{int64(be.Uint64(f[end:])), int64(be.Uint64(f[end+8:]))}
}

// isRelocated is true for the copy of a pending message, whose handle is no longer its log offset.
func isRelocated(f segment.Frame) bool {
	if f.Kind() == kindMessage {
		return false
	}
	r, t := splitPending(f)
	return t.handle != r.LogOffset()
}

func pendingEntry(f segment.Frame) timerindex.Entry {
	r, t := splitPending(f)
	return timerindex.Entry{Key: timerindex.Key{Due: t.due, Handle: t.handle}, LogOffset: r.LogOffset(), Size: int32(len(f.Payload())), Topic: f.Topic()}
}

func frameBytes(e timerindex.Entry) int64 { return segment.FrameHeaderSize + int64(e.Size) }

// deliveredFrame holds a delivered watermark. It also counts, by topic, the timers that end for good and are not just relocated.
func deliveredFrame(w timerindex.Watermark, delivered []timerindex.Entry) control {
	b := be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(w.Below)), uint64(w.Through.Due)), uint64(w.Through.Handle))
	byTopic := map[uint32]PendingCount{}
	for _, e := range delivered {
		byTopic[e.Topic] = byTopic[e.Topic].plus(PendingCount{1, frameBytes(e)})
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, topic), uint32(byTopic[topic].Count)), uint32(byTopic[topic].Bytes))
	}
	return control{kind: kindDelivered, payload: b}
}

func parseDelivered(b []byte) (w timerindex.Watermark, delivered map[uint32]PendingCount, err error) {
	if len(b) < watermarkSize || (len(b)-watermarkSize)%deliveredCountSize != 0 {
		return w, nil, errShortPayload
	}
	delivered = map[uint32]PendingCount{}
	for item := range slices.Chunk(b[watermarkSize:], deliveredCountSize) {
		delivered[be.Uint32(item)] = PendingCount{int64(be.Uint32(item[4:])), int64(be.Uint32(item[8:]))}
	}
	w.Below, w.Through = int64(be.Uint64(b)), timerindex.Key{Due: int64(be.Uint64(b[8:])), Handle: int64(be.Uint64(b[16:]))}
	return w, delivered, nil
}

func rollbackFrame(handle int64) control {
	return control{kind: kindRollback, payload: be.AppendUint64(nil, uint64(handle))}
}
