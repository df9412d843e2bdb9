package segment

import (
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

// maxKeptScratch bounds the memory that a released Lease holds on to.
const maxKeptScratch = 1 << 20

// A Lease keeps the memory of the frames that Fill returned valid, until Release.
// The zero value is ready, and reusing one saves allocations.
type Lease struct {
	// Throttled makes Fill keep to the rate of cold reads, and make way for the writer. Release clears it.
	Throttled bool
	admitted  bool
	// NoWait makes Fill fail with wait.ErrWouldBlock where it would wait for the disk. Release clears it.
	NoWait bool

	mappings []leasedMapping
	cache    *blockCache
	blocks   []*cacheBlock
	scratch  []byte
	used     int // of scratch
	reads    []disk.Op
}

type leasedMapping struct {
	file    *file
	mapping *mapped.File
}

func (m leasedMapping) release() {
	m.mapping.Release()
	m.file.release()
}

// Release invalidates the frames.
func (l *Lease) Release() {
	for _, m := range l.mappings {
		m.release()
	}
	if len(l.blocks) > 0 {
		l.cache.release(l.blocks...)
		l.blocks = l.blocks[:0]
	}
	clear(l.mappings)
	l.mappings, l.used = l.mappings[:0], 0
	l.Throttled, l.admitted, l.NoWait = false, false, false
	if len(l.scratch) > maxKeptScratch {
		l.scratch = nil
	}
}

// Scratch returns size bytes, aligned for direct I/O, that last until Release.
func (l *Lease) Scratch(size int) []byte {
	whole := int(disk.AlignUp(int64(size)))
	if l.used+whole > len(l.scratch) {
		l.scratch, l.used = disk.Aligned(max(whole, min(2*len(l.scratch), maxKeptScratch))), 0
	}
	l.used += whole
	return l.scratch[l.used-whole:][:size]
}
