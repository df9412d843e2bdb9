package dedup

import "sync/atomic"

// blockBits makes a filter of 16 MiB. With six million keys it mistakes about one new key in 5,000.
const blockBits = 18

// A filter is a Bloom filter that keeps each key within one cache line: a bit in each of its words.
type filter struct {
	blocks [1 << blockBits][8]atomic.Uint64
	// short says that it was filled from the index, which has only the low half of each hash.
	short atomic.Bool
}

func (f *filter) locate(hash uint64) (block *[8]atomic.Uint64, bits uint64) {
	if f.short.Load() {
		hash = uint64(uint32(hash))
	}
	// Any two large odd numbers spread a short hash over both.
	return &f.blocks[hash*0x9E3779B97F4A7C15>>(64-blockBits)], hash * 0xD6E8FEB86659FD93 >> 16
}

func (f *filter) add(hash uint64) {
	block, bits := f.locate(hash)
	for i := range block {
		block[i].Or(1 << (bits >> (6 * i) % 64))
	}
}

func (f *filter) has(hash uint64) bool {
	block, bits := f.locate(hash)
	for i := range block {
		if block[i].Load()&(1<<(bits>>(6*i)%64)) == 0 {
			return false
		}
	}
	return true
}

func (f *filter) reset() {
	for b := range f.blocks {
		for i := range f.blocks[b] {
			if word := &f.blocks[b][i]; word.Load() != 0 { // Pages that were never touched take no memory.
				word.Store(0)
			}
		}
	}
	f.short.Store(false)
}
