package timerindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/runfile"
)

const (
	entrySize    = 32
	blockEntries = 128
	sumSize      = 4
	blockSize    = blockEntries*entrySize + sumSize
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func (e Entry) appendTo(b []byte) []byte {
	b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, uint64(e.Due)), uint64(e.Handle)), uint64(e.LogOffset))
	return be.AppendUint32(be.AppendUint32(b, uint32(e.Size)), e.Topic)
}

func decodeEntry(b []byte) Entry {
	return Entry{Key{int64(be.Uint64(b)), int64(be.Uint64(b[8:]))}, int64(be.Uint64(b[16:])), int32(be.Uint32(b[24:])), be.Uint32(b[28:])}
}

func encodeTree(t *tree) []byte {
	b := make([]byte, 0, t.Len()*entrySize)
	t.Scan(func(e Entry) bool {
		b = e.appendTo(b)
		return true
	})
	return b
}

// A block is some entries of a file, which have passed their checksum.
type block struct {
	number int
	bytes  []byte
}

func (b *block) entry(i int) Entry { return decodeEntry(b.bytes[i*entrySize:]) }

// sum differs for every store, run and block.
func (x *Index) sum(r RunState, number int, entries []byte) uint32 {
	position := be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(r.FirstOffset)), uint64(r.Entries)), uint64(number))
	return crc32.Update(crc32.Update(x.seed, castagnoli, position), castagnoli, entries)
}

func (x *Index) write(r RunState, t *tree) error {
	image := make([]byte, 0, (r.Entries/blockEntries+1)*blockSize)
	for entries := range slices.Chunk(encodeTree(t), blockEntries*entrySize) {
		image = be.AppendUint32(append(image, entries...), x.sum(r, len(image)/blockSize, entries))
	}
	return x.dir.Write(r.FirstOffset, image)
}

// load reads one block of a run's file into b, unless b already holds it.
func (x *Index) load(b *block, r RunState, number int) error {
	if b.bytes != nil && b.number == number {
		return nil
	}
	size := min(r.Entries-number*blockEntries, blockEntries) * entrySize
	bytes := make([]byte, size+sumSize)
	return x.dir.Read(r.FirstOffset, r.LastOffset, func(f io.ReaderAt) error {
		if _, err := f.ReadAt(bytes, int64(number)*blockSize); err != nil {
			return err
		}
		if x.sum(r, number, bytes[:size]) != be.Uint32(bytes[size:]) {
			return runfile.ErrChecksum
		}
		*b = block{number, bytes}
		return nil
	})
}

// Check reads all that is still needed of the files, and returns the paths of those that are damaged.
func (x *Index) Check(logStart int64) (paths []string, err error) {
	v := x.version()
	for _, r := range v.runs {
		if r.LastOffset < logStart {
			continue
		}
		err := v.scan(r, func(Entry) bool { return true })
		if damaged, ok := errors.AsType[*runfile.DamagedError](err); ok {
			paths = append(paths, damaged.Path)
		} else if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// Rebuild makes a damaged run again from the timers that scan finds in its range of the
// log. It is for the goroutine that met the damage, and leaves the writing to Flush.
func (x *Index) Rebuild(damaged *runfile.DamagedError, scan func(add func(Entry)) error) error {
	v, t := x.version(), newTree()
	err := scan(func(e Entry) {
		if !v.watermarks.cover(e.LogOffset, e.Key) {
			t.Set(e)
		}
	})
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if i := slices.IndexFunc(x.closed, func(r *run) bool { return r.FirstOffset == damaged.FirstOffset }); i >= 0 {
		r := x.closed[i]
		r.tree, r.Entries, r.Swept, r.block = t, t.Len(), 0, block{}
		x.unwritten.Add(1)
		x.flushDue.Raise()
	}
	return nil
}
