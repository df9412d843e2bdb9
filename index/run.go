package index

import (
	"iter"
	"slices"
)

// An entry is one key, as its file has it: the hash, the record's size and log offset, and
// the record's store time less the run's first, in milliseconds.
type entry [entrySize]byte

func (e *entry) hash() uint32     { return be.Uint32(e[:]) }
func (e *entry) size() int        { return int(be.Uint32(e[4:])) }
func (e *entry) logOffset() int64 { return int64(be.Uint64(e[8:])) }
func (e *entry) delay() int64     { return int64(be.Uint32(e[16:])) }

// entriesIn yields the entries that b holds.
func entriesIn(b []byte) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for ; len(b) >= entrySize && yield((*entry)(b)); b = b[entrySize:] {
		}
	}
}

// blockKeys is how many entries a block holds. A run grows by blocks, so that adding a key never copies megabytes.
const blockKeys = 1024

type block [blockKeys]entry

// A run is keys in log order. They are only appended, so a copy stays valid until its blocks are reused.
type run struct {
	FileState
	blocks []*block
}

// add takes its blocks from newBlock.
func (r *run) add(hash uint32, at Location, storeTime int64, newBlock func() *block) {
	if r.FirstOffset == 0 {
		r.FirstOffset, r.FirstTime = at.LogOffset, storeTime
	}
	r.LastOffset, r.LastTime = max(r.LastOffset, at.LogOffset), max(r.LastTime, storeTime)
	i := uint(r.Keys) % blockKeys
	if i == 0 {
		r.blocks = append(r.blocks, newBlock())
	}
	e := &r.blocks[len(r.blocks)-1][i]
	be.PutUint32(e[:], hash)
	be.PutUint32(e[4:], uint32(at.Size))
	be.PutUint64(e[8:], uint64(at.LogOffset))
	be.PutUint32(e[16:], uint32(storeTime-r.FirstTime))
	r.Keys++
}

// all yields the entries.
func (r *run) all(yield func(*entry) bool) {
	for n, b := range r.blocks {
		for i := range min(blockKeys, r.Keys-n*blockKeys) {
			if !yield(&b[i]) {
				return
			}
		}
	}
}

// encode and decodeRun are for a checkpoint.
func (r *run) encode() []byte {
	b := make([]byte, 0, r.Keys*entrySize)
	for e := range r.all {
		b = append(b, e[:]...)
	}
	return b
}

func decodeRun(state FileState, encoded []byte) run {
	r := run{FileState: state}
	for entries := range slices.Chunk(encoded, blockKeys*entrySize) {
		b := new(block)
		for i := range len(entries) / entrySize {
			b[i] = entry(entries[i*entrySize:])
		}
		r.blocks = append(r.blocks, b)
	}
	return r
}
