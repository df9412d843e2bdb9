package disk

import (
	"errors"
	"slices"
	"time"
)

// Background I/O shares the device with commits. It is done in small pieces, so that a commit waits for one piece at most.

const (
	pieceSize = 256 << 10
	pause     = time.Millisecond
	// maxPauses bounds what one RemoveThrottled adds to its caller's time.
	maxPauses = 256
	// minWriteOut is the size below which a write is left to the page cache.
	minWriteOut = 32 << 10
)

// A ThrottledWriter writes to File from Offset on. It hands each piece to the
// device before it writes the next, so that no large burst is left for an fsync.
type ThrottledWriter struct {
	File   File
	Offset int64
}

func (w *ThrottledWriter) Write(b []byte) (written int, err error) {
	for piece := range slices.Chunk(b, pieceSize) {
		_, err = w.File.WriteAt(piece, w.Offset)
		if err == nil && len(piece) >= minWriteOut {
			err = w.File.WriteOut(w.Offset, int64(len(piece)))
		}
		if err != nil {
			return written, err
		}
		written, w.Offset = written+len(piece), w.Offset+int64(len(piece))
	}
	return written, nil
}

// RemoveThrottled removes files. It truncates large ones a piece at a time first, because freeing
// many blocks at once stalls commits. It stops pausing once behind reports that
// the caller's other work is piling up, since appends would wait far longer for that.
func RemoveThrottled(fs FS, paths []string, behind func() bool) (err error) {
	pauses := 0
	for _, path := range paths {
		_ = With(fs, path, Writable, func(f File) error { // the removal reports what matters
			size, err := f.Size()
			for ; err == nil && size > pieceSize && pauses < maxPauses && !behind(); pauses++ {
				size -= pieceSize
				err = f.Truncate(size)
				time.Sleep(pause)
			}
			return err
		})
		err = errors.Join(err, fs.RemoveAll(path))
	}
	return err
}
