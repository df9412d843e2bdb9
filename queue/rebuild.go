package queue

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A Rebuild makes one damaged file again, from the records that it is given.
type Rebuild struct {
	FileState
	Path string

	queue                *Queue
	file                 *file
	buffer               []byte
	added, lastLogOffset int64
	sum                  uint32
}

// Check checks the files that have not been read yet, and returns a Rebuild for
// each damaged one whose records have not all expired.
func (q *Queue) Check(logStart int64) ([]*Rebuild, error) {
	q.mu.Lock()
	files := slices.Clone(q.files)
	q.mu.Unlock()
	var rebuilds []*Rebuild
	for _, f := range files {
		q.mu.Lock()
		seen := *f
		q.mu.Unlock()
		if seen.health == sound || seen.LastLogOffset < logStart {
			continue
		}
		switch err := q.read(f, &seen, seen.First, true, func([]byte) bool { return false }); {
		case errors.Is(err, ErrDamaged):
			// Once a flush in progress has ended, none will add to a damaged file.
			q.set.filesMu.Lock()
			rebuilds = append(rebuilds, &Rebuild{FileState: f.FileState, Path: f.path, queue: q, file: f})
			q.set.filesMu.Unlock()
		case err != nil && !errors.Is(err, ErrTrimmed):
			return nil, err
		}
	}
	return rebuilds, nil
}

// rebuildBufferEntries is how many entries a Rebuild gathers before it writes them.
const rebuildBufferEntries = 1024

// Memory is the most bytes that the rebuild holds at once.
func (r *Rebuild) Memory() int64 { return min(r.Count, rebuildBufferEntries) * EntrySize }

// Put adds a record's entry, if it belongs in the file. Records come in order.
func (r *Rebuild) Put(offset int64, e Entry) error {
	if offset < r.First+r.added || offset >= r.First+r.Count {
		return nil
	}
	if err := r.fillGapsTo(offset); err != nil {
		return err
	}
	return r.add(e)
}

func (r *Rebuild) fillGapsTo(offset int64) (err error) {
	for err == nil && r.First+r.added < offset {
		err = r.add(Gap(max(r.lastLogOffset, r.FirstLogOffset)))
	}
	return err
}

func (r *Rebuild) add(e Entry) error {
	n := len(r.buffer)
	r.buffer = slices.Grow(r.buffer, int(r.Memory())-n)[:n+EntrySize]
	e.encode(r.buffer[n:])
	r.added, r.lastLogOffset = r.added+1, e.LogOffset
	if r.added%rebuildBufferEntries != 0 && r.added < r.Count {
		return nil
	}
	return r.whileWanted(r.writeBuffer)
}

// whileWanted changes files, unless the damaged one has expired or its topic is gone.
func (r *Rebuild) whileWanted(change func() error) error {
	r.queue.set.filesMu.Lock()
	defer r.queue.set.filesMu.Unlock()
	if !slices.Contains(r.queue.files, r.file) {
		r.buffer = r.buffer[:0]
		return nil
	}
	return change()
}

func (r *Rebuild) writeBuffer() error {
	entries, mode := r.buffer, disk.Writable
	at := r.added*EntrySize - int64(len(entries))
	if at == 0 {
		if err := r.queue.prepareDir(); err != nil {
			return err
		}
		mode = disk.Create
	}
	r.buffer, r.sum = r.buffer[:0], crc32.Update(r.sum, castagnoli, entries)
	return disk.With(r.queue.set.fs, r.Path+disk.TempSuffix, mode, func(f disk.File) error {
		_, err := f.WriteAt(entries, at)
		return err
	})
}

// Commit replaces the file. Offsets that got no record become gaps. Like a
// flush, it becomes durable with the next checkpoint.
func (r *Rebuild) Commit() error {
	if err := r.fillGapsTo(r.First + r.Count); err != nil {
		return err
	}
	return r.whileWanted(func() error {
		q, s := r.queue, r.queue.set
		if err := s.fs.Rename(r.Path+disk.TempSuffix, r.Path); err != nil {
			return err
		}
		s.unsyncedFiles[r.Path], s.unsyncedDirs[q.dir()] = true, true
		s.mappings.Forget(r.Path)
		q.mu.Lock()
		defer q.mu.Unlock()
		r.file.Sum, r.file.health = r.sum, sound
		return nil
	})
}
