// Package queue is the ConsumeQueue: for each queue of a topic, an array that
// maps queue offsets to records in the log. It is part of package engine's
// machinery and not an API of its own.
//
// New entries gather in memory and the store's checkpointer flushes them to files,
// so adding one never waits for a disk and never fails. The files are derived
// from the log. Their checksums live in the checkpoint; each file is checked
// before it is first read, and a bad one is rebuilt from the log.
package queue

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// EntrySize is the size of an entry, in memory and on disk.
const EntrySize = 20

// gapSize marks an entry whose record was lost to damage.
const gapSize = math.MaxInt32

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// An Entry locates one record.
type Entry struct {
	LogOffset int64
	Size      int32
	TagCode   int32
}

// Gap returns the entry for a queue offset that has no record. Its log offset
// is that of a neighbour, which keeps the entries in order.
func Gap(logOffset int64) Entry { return Entry{LogOffset: logOffset, Size: gapSize} }

// IsGap reports whether the entry's record was lost.
func (e Entry) IsGap() bool { return e.Size == gapSize }

func (e Entry) encode(b []byte) {
	be.PutUint64(b, uint64(e.LogOffset))
	be.PutUint32(b[8:], uint32(e.Size))
	be.PutUint64(b[12:], uint64(int64(e.TagCode)))
}

func decode(b []byte) Entry {
	return Entry{LogOffset: int64(be.Uint64(b)), Size: int32(be.Uint32(b[8:])), TagCode: int32(be.Uint32(b[16:]))}
}
