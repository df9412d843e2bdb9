package index

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/runfile"
)

const (
	magic       = "URMQINDX"
	version     = 1
	headerSize  = 56
	slotSize    = 12
	entrySize   = 20
	keysPerSlot = 32
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func (f FileState) slots() int     { return f.Keys/keysPerSlot + 1 }
func (f FileState) entriesAt() int { return headerSize + f.slots()*slotSize }

func slotOf(hash uint32, slots int) int { return int(uint64(hash) * uint64(slots) >> 32) }

// Size is the size of the run's file.
func (f FileState) Size() int { return f.entriesAt() + f.Keys*entrySize }

func (f FileState) header() []byte {
	b := be.AppendUint32([]byte(magic), version)
	b = be.AppendUint32(b, uint32(f.slots()))
	for _, v := range []int64{int64(f.Keys), f.FirstOffset, f.LastOffset, f.FirstTime, f.LastTime} {
		b = be.AppendUint64(b, uint64(v))
	}
	return b
}

// slotSum covers a slot's bounds and entries, and differs for every store, run and slot.
func (x *Index) slotSum(f FileState, slot int, bounds, entries []byte) uint32 {
	seed := uint32(x.seed>>32) ^ uint32(f.FirstOffset) ^ uint32(f.Keys)<<12 + uint32(slot)
	return crc32.Update(crc32.Update(seed, castagnoli, bounds[:8]), castagnoli, entries)
}

// write sorts a run into its slots, keeping log order within each.
func (x *Index) write(r *run) error {
	x.image = slices.Grow(x.image[:0], r.Size())[:r.Size()]
	copy(x.image, r.header())
	slots := r.slots()
	next := make([]uint32, slots+1)
	for e := range r.all {
		next[slotOf(e.hash(), slots)+1]++
	}
	for slot := range slots {
		next[slot+1] += next[slot]
	}
	entries := x.image[r.entriesAt():]
	for e := range r.all {
		at := &next[slotOf(e.hash(), slots)]
		*(*entry)(entries[*at*entrySize:]) = *e
		*at++
	}
	for slot, first := 0, uint32(0); slot < slots; slot, first = slot+1, next[slot] {
		b := x.image[headerSize+slot*slotSize:]
		be.PutUint32(b, first)
		be.PutUint32(b[4:], next[slot])
		be.PutUint32(b[8:], x.slotSum(r.FileState, slot, b, entries[first*entrySize:next[slot]*entrySize]))
	}
	return x.dir.Write(r.FirstOffset, x.image)
}

// readSlot returns the entries in one slot, once they have passed their checksum.
func (x *Index) readSlot(file io.ReaderAt, f FileState, slot int) ([]byte, error) {
	b := make([]byte, slotSize)
	if _, err := file.ReadAt(b, int64(headerSize+slot*slotSize)); err != nil {
		return nil, err
	}
	first, end := int(be.Uint32(b)), int(be.Uint32(b[4:]))
	if first > end || end > f.Keys {
		return nil, runfile.ErrChecksum
	}
	entries := make([]byte, (end-first)*entrySize)
	if _, err := file.ReadAt(entries, int64(f.entriesAt()+first*entrySize)); err != nil && len(entries) > 0 {
		return nil, err
	}
	if x.slotSum(f, slot, b, entries) != be.Uint32(b[8:]) {
		return nil, runfile.ErrChecksum
	}
	return entries, nil
}

func (x *Index) withFile(f FileState, read func(io.ReaderAt) error) error {
	x.descriptors <- struct{}{}
	defer func() { <-x.descriptors }()
	return x.dir.Read(f.FirstOffset, f.LastOffset, read)
}

// Check reads a run's whole file, and returns a *runfile.DamagedError if any of it is wrong.
func (x *Index) Check(f FileState) error { return x.readAll(f, func([]byte) {}) }

func (x *Index) readAll(f FileState, visitSlot func(entries []byte)) error {
	return x.withFile(f, func(file io.ReaderAt) error {
		image := make([]byte, f.Size())
		if _, err := file.ReadAt(image, 0); err != nil {
			return err
		}
		if !bytes.HasPrefix(image, f.header()) {
			return runfile.ErrChecksum
		}
		for slot := range f.slots() {
			entries, err := x.readSlot(bytes.NewReader(image), f, slot)
			if err != nil {
				return err
			}
			visitSlot(entries)
		}
		return nil
	})
}
