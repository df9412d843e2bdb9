package disk

import (
	"errors"
	"slices"
	"time"
)

// Background I/O shares the device with commits. Done in small pieces, it lets them in between.

const (
	gentlePiece = 256 << 10
	gentlePause = time.Millisecond
	// maxGentlePauses bounds what one RemoveGently adds to its caller's time.
	maxGentlePauses = 256
	// gentleFrom is the size below which a write is left to the page cache.
	gentleFrom = 32 << 10
)

// A GentleWriter writes out large amounts a piece at a time.
type GentleWriter struct {
	File   File
	Offset int64
}

func (w *GentleWriter) Write(b []byte) (written int, err error) {
	for piece := range slices.Chunk(b, gentlePiece) {
		if _, err = w.File.WriteAt(piece, w.Offset); err == nil && len(piece) >= gentleFrom {
			err = w.File.WriteOut(w.Offset, int64(len(piece)))
		}
		if err != nil {
			return written, err
		}
		written, w.Offset = written+len(piece), w.Offset+int64(len(piece))
	}
	return written, nil
}

// RemoveGently removes files, and frees the first large ones a piece at a time,
// until the caller falls behind with its other work, for which appends would wait far longer.
func RemoveGently(fs FS, paths []string, behind func() bool) (err error) {
	pauses := 0
	for _, path := range paths {
		_ = With(fs, path, Writable, func(f File) error { // the removal reports what matters
			size, err := f.Size()
			for ; err == nil && size > gentlePiece && pauses < maxGentlePauses && !behind(); pauses++ {
				size -= gentlePiece
				err = f.Truncate(size)
				time.Sleep(gentlePause)
			}
			return err
		})
		err = errors.Join(err, fs.RemoveAll(path))
	}
	return err
}
