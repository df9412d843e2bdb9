package disk

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HugePageSize is that of the usual processors.
const HugePageSize = 2 << 20

// AlignDown rounds n down to a multiple of BlockSize.
func AlignDown(n int64) int64 { return n &^ (BlockSize - 1) }

// AlignUp rounds n up to a multiple of BlockSize.
func AlignUp(n int64) int64 { return AlignDown(n + BlockSize - 1) }

// A Buffer is zeroed memory for direct I/O, outside the Go heap. It asks for
// huge pages, with which a large write reaches the device in few pieces.
type Buffer struct {
	Bytes   []byte
	mapping []byte
}

// NewBuffer maps size bytes. They take up memory only once touched.
func NewBuffer(size int) (*Buffer, error) {
	alignment := BlockSize
	if size >= HugePageSize {
		alignment = HugePageSize
	}
	mapping, err := unix.Mmap(-1, 0, size+alignment, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("map a buffer of %d bytes: %w", size, err)
	}
	b := &Buffer{Bytes: align(mapping, size, alignment), mapping: mapping}
	if alignment == HugePageSize {
		_ = unix.Madvise(b.Bytes, unix.MADV_HUGEPAGE) // only a hint
	}
	return b, nil
}

// Free unmaps the buffer. No I/O on it may be in flight.
func (b *Buffer) Free() {
	_ = unix.Munmap(b.mapping) // it fails only for a range that is not mapped
	*b = Buffer{}
}

// Aligned returns size bytes of the Go heap, for direct I/O that is waited for.
func Aligned(size int) []byte { return align(make([]byte, size+BlockSize), size, BlockSize) }

func align(b []byte, size, alignment int) []byte {
	skip := int(-uintptr(unsafe.Pointer(&b[0])) & uintptr(alignment-1))
	return b[skip : skip+size : skip+size]
}
