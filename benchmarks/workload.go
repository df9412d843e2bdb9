package benchmarks

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/segment"
)

const (
	topicName = "bench"
	queues    = 8
	tag       = "TagA"
	// keyPrefix and 16 digits make a key as long as a stock client's.
	keyPrefix = "7F00000100002A9F"
	keySize   = len(keyPrefix) + 16
	// bodyChoices is how many different bodies there are.
	bodyChoices = 1<<20 - 3
)

// A workload derives each message from its sequence number, so that reading
// back needs no copy of what was sent. Bodies are random bytes.
type workload struct {
	size int
	pool []byte
}

func newWorkload(size int) *workload {
	w := &workload{size: size, pool: make([]byte, bodyChoices+size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(w.pool) // never fails
	return w
}

func (w *workload) body(sequence uint64) []byte { return w.pool[sequence*4099%bodyChoices:][:w.size] }

func appendKey(dst []byte, sequence uint64) []byte {
	var raw [8]byte
	return record.AppendUpperHex(append(dst, keyPrefix...), binary.BigEndian.AppendUint64(raw[:0], sequence))
}

func (w *workload) properties(sequence uint64) record.Properties {
	return record.AppendProperty(record.AppendProperty(nil, record.PropertyTag, tag), record.PropertyUniqueKey, appendKey(nil, sequence))
}

// storedSize is what one message takes in the log.
func (w *workload) storedSize() int {
	return segment.FrameHeaderSize + (&record.Draft{Body: w.body(0), Properties: w.properties(0)}).Size(topicName)
}

// A ledger sums up which message is at which offset, in any order and in constant memory.
type ledger struct {
	count int64
	sum   uint64
}

func (l *ledger) add(queue int, offset int64, sequence uint64) {
	place := rand.NewPCG(uint64(offset)*queues+uint64(queue), sequence)
	l.count, l.sum = l.count+1, l.sum+place.Uint64()
}

func (l *ledger) merge(other ledger) { l.count, l.sum = l.count+other.count, l.sum+other.sum }

// check enters a message that was read back, if it is whole.
func (w *workload) check(found *ledger, queue int, offset int64, key string, body []byte) {
	if len(key) != keySize {
		return
	}
	if sequence, err := strconv.ParseUint(key[len(keyPrefix):], 16, 64); err == nil && bytes.Equal(body, w.body(sequence)) {
		found.add(queue, offset, sequence)
	}
}

// lost is how many acknowledged messages were not found whole at their offsets.
// If the counts agree and the sums do not, that is at least one.
func (l *ledger) lost(found ledger) int64 {
	if *l == found {
		return 0
	}
	return max(l.count-found.count, 1)
}

// readBack reads all the queues side by side, as a group of consumers would.
// Read enters the messages from an offset on, and returns the next offset.
func (t *trial) readBack(acked ledger, read func(found *ledger, queue int, from int64) (int64, error)) (lost int64, err error) {
	var found ledger
	var next [queues]int64
	for progressed := true; progressed; {
		progressed = false
		for queue, from := range next {
			if next[queue], err = read(&found, queue, from); err != nil {
				return 0, err
			}
			progressed = progressed || next[queue] > from
		}
		t.showReading(found.count, acked.count)
	}
	return acked.lost(found), nil
}
