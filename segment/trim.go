package segment

import (
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// Trim frees what compression has left unused in the packed segments that are sealed.
func (l *Log) Trim() error {
	u := l.newUnpacker(nil)
	defer u.release()
	for _, f := range *l.files.Load() {
		if !f.packed || f.size.Load() < capacity(f.span()) || f.end > l.durable.Load() {
			continue
		}
		// Only the process that filled the file knows where its chunks end.
		last, _, err := u.endOf(f, f.end)
		if err != nil {
			return err
		}
		f.stored.Store(min(f.stored.Load(), last.reach(f.end), capacity(f.span())-disk.BlockSize))
		size := disk.AlignUp(f.stored.Load())
		if err := disk.With(l.disk, f.path, disk.Writable, func(file disk.File) error { return file.Truncate(size) }); err != nil {
			return err
		}
		f.size.Store(size)
	}
	return nil
}

// SizeFrom is the room that the segments from start on take. None counts for more than a plain one would.
func (l *Log) SizeFrom(start int64) (size int64) {
	for _, f := range *l.files.Load() {
		if f.start >= start {
			size += min(f.size.Load(), f.span())
		}
	}
	return size
}

// checkUncut keeps a packed file that has lost its end from passing for the end of the log.
// The log itself shortens only one that is full, or one in which the manifest knows the end.
func (l *Log) checkUncut(end int64, m *manifest) error {
	if f := l.find(end); f != nil && f.packed && end > m.Durable && f.size.Load() < capacity(f.span()) {
		return cutShort(f.path, f.size.Load(), capacity(f.span()))
	}
	return nil
}

func cutShort(path string, size, prepared int64) error {
	return fmt.Errorf("%w: %s is cut short at %d bytes; it was prepared with %d", ErrCorrupt, path, size, prepared)
}

// resumePacked leaves no chunk of a packed segment at or beyond the log's end, and
// gives it room for all the rest. It returns where the next chunk goes, and
// the bytes before that in the same block.
func (l *Log) resumePacked(f *file, end int64) (position int64, partial []byte, err error) {
	position, block := HeaderSize, disk.Aligned(disk.BlockSize)
	if end > f.start+HeaderSize {
		u := l.newUnpacker(nil)
		defer u.release()
		last, later, err := u.endOf(f, end)
		if err != nil {
			return 0, nil, err
		}
		// Between the two lies padding, or damage that is left as it is.
		if position = last.position + end - last.offset; later != 0 {
			position = min(position, later)
		}
		if disk.AlignDown(position) < f.size.Load() {
			if err := l.readPlain(f, block, f.start+disk.AlignDown(position), nil); err != nil {
				return 0, nil, err
			}
		}
	}
	partial = block[:position%disk.BlockSize]
	clear(block[len(partial):])
	size := capacity(f.span())
	err = disk.With(l.disk, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
		if len(partial) > 0 {
			if _, err := file.WriteAt(block, disk.AlignDown(position)); err != nil {
				return err
			}
		}
		// The cut is durable before the file grows again, so that no crash brings back what it held.
		if err := errors.Join(file.Truncate(disk.AlignUp(position)), file.Sync()); err != nil {
			return err
		}
		// If another program has taken the room meanwhile, the store opens all the same, and a write may fail.
		err := file.Allocate(size)
		if disk.IsFull(err) {
			err = file.Truncate(size)
		}
		if err != nil {
			return err
		}
		return file.Sync()
	})
	f.size.Store(size)
	f.noteStored(max(end, f.start+HeaderSize), position)
	return position, partial, err
}
