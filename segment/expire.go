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

// inUse reports whether a reader or a backup still needs the file's contents.
func (s *spare) inUse(d *disk.Disk) bool {
	return s.was != nil && s.was.users.Load() > 0 || d.Pinned(s.path)
}

// Expire drops the segments below the segment boundary at start from the log, and keeps their
// files as spares. The caller has made sure that nothing in them is needed to rebuild the rest.
func (a *Allocator) Expire(start int64) error {
	l := a.log
	err := l.Manifest.update(func(m *manifestState) { m.Start = start })
	if err != nil {
		return err
	}
	files := l.segments()
	kept := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.end <= start })
	l.files.Store(&kept)
	for _, f := range files[:len(files)-len(kept)] {
		f.expired.Store(true)
		err = errors.Join(err, a.addSpare(f.path, f))
		l.Reader.mappings.Forget(f.path)
	}
	if len(l.patches.all()) > 0 {
		err = errors.Join(err, l.Repairer.prunePatches())
	}
	return err
}

func (a *Allocator) addSpare(path string, was *file) (err error) {
	s := &spare{path: strings.TrimSuffix(path, spareSuffix) + spareSuffix, was: was}
	if s.path != path {
		if err := a.log.disk.Rename(path, s.path); err != nil {
			return err
		}
	}
	a.spares = append(a.spares, s)
	s.size, err = disk.Size(a.log.disk, s.path)
	return err
}

// reusable accepts a smaller file for a compressed segment, which will mostly need no more than that.
func (a *Allocator) reusable(s *spare) bool {
	fits := s.size == a.fileSize() || a.log.Compression != Off && s.size < a.fileSize()
	return fits && !s.inUse(a.log.disk)
}

// takeSpare returns the path of a file to reuse, or "".
func (a *Allocator) takeSpare() string {
	i := slices.IndexFunc(a.spares, a.reusable)
	if i < 0 {
		return ""
	}
	path := a.spares[i].path
	a.spares = slices.Delete(a.spares, i, i+1)
	return path
}

// FreeSpares frees up to step bytes of the spare files, and reports whether more
// is left to free. With keepOne it leaves one file for reuse.
func (a *Allocator) FreeSpares(step int64, keepOne bool) (more bool, err error) {
	kept := -1
	if keepOne {
		kept = slices.IndexFunc(a.spares, a.reusable)
	}
	i := len(a.spares) - 1
	if i == kept {
		i--
	}
	if i < 0 {
		return false, nil
	}
	s := a.spares[i]
	// Truncating a file would take its pages from a reader. Unlinking it does not.
	if s.size > step && !s.inUse(a.log.disk) {
		s.size -= step
		return true, truncate(a.log.disk, s.path, s.size)
	}
	a.spares = slices.Delete(a.spares, i, i+1)
	return len(a.spares) > 1 || len(a.spares) == 1 && kept < 0, a.log.disk.RemoveAll(s.path)
}

// SpareSize is the disk space that the spare files take.
func (a *Allocator) SpareSize() (size int64) {
	for _, s := range a.spares {
		size += s.size
	}
	return size
}
