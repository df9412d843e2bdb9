package segment

import (
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A file is one segment.
type file struct {
	// start and end are log offsets.
	start, end int64
	path       string
	compressed bool
	// size is the size on disk. A compressed file shrinks to what it uses once it is sealed.
	size atomic.Int64
	// In a compressed file, no chunk ends beyond the position stored, or beyond the log offset storedOffset.
	stored, storedOffset atomic.Int64

	// users counts the views of the mapped file, and the repairs in progress.
	// An expired file is reused or truncated only when it has no users.
	users   atomic.Int32
	expired atomic.Bool
	// cachedEnd is the log offset at which the furthest block ends that the read cache has loaded, or 0.
	cachedEnd atomic.Int64
}

func newFile(path string, start, span, size int64, compressed bool) *file {
	f := &file{start: start, end: start + span, path: path, compressed: compressed}
	f.size.Store(size)
	if compressed {
		f.setStored(f.end, size)
	}
	return f
}

// span is the number of log offsets that the segment covers.
func (f *file) span() int64 { return f.end - f.start }

// firstBatch is the log offset after the segment header.
func (f *file) firstBatch() int64 { return f.start + HeaderSize }

// alignDown rounds a log offset down to a multiple of unit from the segment's start.
func (f *file) alignDown(offset, unit int64) int64 { return offset - (offset-f.start)%unit }

func (f *file) setStored(offset, position int64) {
	f.stored.Store(position)
	f.storedOffset.Store(offset)
}

func (f *file) raiseCachedEnd(end int64) {
	for known := f.cachedEnd.Load(); known < end && !f.cachedEnd.CompareAndSwap(known, end); {
		known = f.cachedEnd.Load()
	}
}

// acquire keeps the file from being reused until release. It fails if the segment has expired.
func (f *file) acquire() bool {
	f.users.Add(1)
	if f.expired.Load() {
		f.release()
		return false
	}
	return true
}

func (f *file) release() { f.users.Add(-1) }

// header returns the block that opens the file.
func (f *file) header(id identity) []byte {
	id.Magic = segmentMagic
	return encodeHeaderBlock(segmentHeader{Identity: id, Start: f.start, Size: fileSize(f.span(), f.compressed), Span: f.span()})
}

// fileSize is the size with which a segment's file is preallocated. A compressed
// file needs room for its chunk headers, in case nothing in it shrinks.
func fileSize(span int64, compressed bool) int64 {
	if compressed {
		return disk.AlignUp(span+span/1024) + disk.BlockSize
	}
	return span
}
