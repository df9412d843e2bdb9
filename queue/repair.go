package queue

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/uringmq/uringmq/internal/disk"
)

// A Repair makes one damaged file again, from the records that it is given.
type Repair struct {
	FileState
	Path string

	queue   *Queue
	file    *file
	entries []byte
}

// Audit checks the files that have not been read yet, and returns a Repair for
// each damaged one whose records have not all expired.
func (q *Queue) Audit(logStart int64) ([]*Repair, error) {
	q.mu.Lock()
	files := slices.Clone(q.files)
	q.mu.Unlock()
	var repairs []*Repair
	for _, f := range files {
		q.mu.Lock()
		seen := *f
		q.mu.Unlock()
		if seen.health == sound || seen.LastLogOffset < logStart {
			continue
		}
		switch err := q.read(f, &seen, seen.First, func([]byte) bool { return false }); {
		case errors.Is(err, ErrDamaged):
			// Once a spill in progress has ended, none will add to a damaged file.
			q.set.filesMu.Lock()
			repairs = append(repairs, &Repair{FileState: f.FileState, Path: f.path, queue: q, file: f})
			q.set.filesMu.Unlock()
		case err != nil && !errors.Is(err, ErrTrimmed):
			return nil, err
		}
	}
	return repairs, nil
}

// Put places a record's entry, if it belongs in the file. Records come in order.
func (r *Repair) Put(offset int64, e Entry) {
	if offset >= r.First+int64(len(r.entries)/EntrySize) && offset < r.First+r.Count {
		r.fillGapsTo(offset)
		r.add(e)
	}
}

func (r *Repair) add(e Entry) {
	n := len(r.entries)
	r.entries = slices.Grow(r.entries, int(r.Count)*EntrySize-n)[:n+EntrySize]
	e.encode(r.entries[n:])
}

func (r *Repair) fillGapsTo(offset int64) {
	gap := Gap(r.FirstLogOffset)
	if n := len(r.entries); n > 0 {
		gap = Gap(decode(r.entries[n-EntrySize:]).LogOffset)
	}
	for r.First+int64(len(r.entries)/EntrySize) < offset {
		r.add(gap)
	}
}

// Commit replaces the file. Offsets that got no record become gaps.
func (r *Repair) Commit() error {
	r.fillGapsTo(r.First + r.Count)
	q, s := r.queue, r.queue.set
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	if !slices.Contains(q.files, r.file) {
		return nil
	}
	if err := q.prepareDir(); err != nil {
		return err
	}
	if err := disk.ReplaceWith(s.fs, r.Path, r.entries); err != nil {
		return err
	}
	s.mappings.Forget(r.Path)
	q.mu.Lock()
	defer q.mu.Unlock()
	r.file.Sum, r.file.health = crc32.Checksum(r.entries, castagnoli), sound
	r.entries = nil
	return nil
}
