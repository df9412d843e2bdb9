package segment

import (
	"errors"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const spareSuffix = ".spare"

// A spare is an expired segment's file, waiting to be reused or freed.
type spare struct {
	path string
	size int64
	was  *file // nil if it expired before the log was opened
}

// inUse is true while a reader, or a backup, needs the file's contents.
func (l *Log) inUse(s *spare) bool {
	return s.was != nil && s.was.readers.Load() > 0 || l.disk.Pinned(s.path)
}

// Expire drops the segments below the segment boundary at start from the log.
// The caller has made sure that nothing in them is needed to rebuild the rest.
func (l *Log) Expire(start int64) error {
	if err := l.updateManifest(func(m *manifest) { m.Start = start }); err != nil {
		return err
	}
	files := *l.files.Load()
	kept := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.end <= start })
	l.files.Store(&kept)
	var err error
	for _, f := range files[:len(files)-len(kept)] {
		f.expired.Store(true)
		err = errors.Join(err, l.addSpare(f.path, f))
		l.mappings.Forget(f.path)
	}
	if len(l.patches.all()) > 0 {
		err = errors.Join(err, l.tidyPatches())
	}
	return err
}

func (l *Log) addSpare(path string, was *file) error {
	s := &spare{path: strings.TrimSuffix(path, spareSuffix) + spareSuffix, was: was}
	if s.path != path {
		if err := l.disk.Rename(path, s.path); err != nil {
			return err
		}
	}
	l.spares = append(l.spares, s)
	return disk.With(l.disk, s.path, 0, func(f disk.File) (err error) {
		s.size, err = f.Size()
		return err
	})
}

// reusable takes a trimmed file for a packed segment, which will mostly fill no more of it.
func (l *Log) reusable(s *spare) bool {
	return (s.size == l.fileSize() || l.Compression != Off && s.size < l.fileSize()) && !l.inUse(s)
}

func (l *Log) takeSpare() string {
	i := slices.IndexFunc(l.spares, l.reusable)
	if i < 0 {
		return ""
	}
	path := l.spares[i].path
	l.spares = slices.Delete(l.spares, i, i+1)
	return path
}

// Shed frees up to step bytes of the expired files, and reports whether more is
// left to free. With keepOne it leaves one file for reuse.
func (l *Log) Shed(step int64, keepOne bool) (more bool, err error) {
	kept := -1
	if keepOne {
		kept = slices.IndexFunc(l.spares, l.reusable)
	}
	i := len(l.spares) - 1
	if i == kept {
		i--
	}
	if i < 0 {
		return false, nil
	}
	s := l.spares[i]
	// Cutting a file would pull its pages from under a reader; unlinking does not.
	if s.size > step && !l.inUse(s) {
		s.size -= step
		return true, disk.With(l.disk, s.path, disk.Writable, func(f disk.File) error { return f.Truncate(s.size) })
	}
	l.spares = slices.Delete(l.spares, i, i+1)
	return len(l.spares) > 1 || len(l.spares) == 1 && kept < 0, l.disk.RemoveAll(s.path)
}

// SpareSize is the room that expired files still take. It is for the goroutine that expires them.
func (l *Log) SpareSize() (size int64) {
	for _, s := range l.spares {
		size += s.size
	}
	return size
}
