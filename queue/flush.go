package queue

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	// flushStep bounds the tails that one Flush writes for lack of memory.
	flushStep = 128
	// fewQueues is the largest number of tails that FlushIfFew will write.
	fewQueues = 256
	// maxSingleSyncs is how many files and directories are worth syncing one by
	// one. Beyond that, one sync of the whole file system is cheaper.
	maxSingleSyncs = 256
)

// Flush writes out the tails that are due, and the largest if memory is short. Of those it
// writes flushStep, so that appends which wait for memory can go on, and reports whether there are more.
func (s *Set) Flush() (more bool, err error) {
	s.filesMu.Lock()
	err = s.dropDeleted()
	s.filesMu.Unlock()
	if err == nil {
		err = s.flushReady()
	}
	if err != nil {
		return false, err
	}
	if len(s.evicting) == 0 && s.memory.Load() > s.limits.Memory {
		s.evicting = s.largestTails()
	}
	for range flushStep {
		if len(s.evicting) == 0 || s.memory.Load() <= s.limits.Memory/2 {
			s.evicting = nil
			break
		}
		if err := s.evicting[0].flush(false); err != nil {
			return false, err
		}
		s.evicting = s.evicting[1:]
		runtime.Gosched()
	}
	return len(s.evicting) > 0, nil
}

func (s *Set) flushReady() error {
	s.mu.Lock()
	ready := s.ready
	s.ready = nil
	s.mu.Unlock()
	for i, q := range ready {
		if err := q.flush(true); err != nil {
			s.mu.Lock()
			s.ready = append(s.ready, ready[i:]...)
			s.mu.Unlock()
			return err
		}
	}
	return nil
}

// largestTails lists the queues whose tails take at least half of the mean.
func (s *Set) largestTails() []*Queue {
	withTails := s.withTails()
	mean := s.memory.Load() / int64(max(len(withTails), 1))
	return slices.DeleteFunc(withTails, func(q *Queue) bool {
		_, capacity := q.tailSize()
		return 2*int64(capacity) < mean
	})
}

// FlushIfFew writes out all the tails, unless there are so many that one
// checkpoint file holds them more cheaply.
func (s *Set) FlushIfFew() error {
	if withTails := s.withTails(); len(withTails) <= fewQueues {
		for _, q := range withTails {
			size, _ := q.tailSize()
			if err := q.flush(size > 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// withTails lists the queues whose tails take memory.
func (s *Set) withTails() []*Queue {
	return slices.DeleteFunc(slices.Clone(s.queues()), func(q *Queue) bool {
		_, capacity := q.tailSize()
		return capacity == 0
	})
}

func (q *Queue) tailSize() (size, capacity int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.tail), cap(q.tail)
}

// flush moves the tail to files. A busy queue keeps its buffer.
func (q *Queue) flush(busy bool) error {
	q.set.filesMu.Lock()
	defer q.set.filesMu.Unlock()
	if err := q.set.dropDeleted(); err != nil {
		return err
	}
	for left, _ := q.tailSize(); left > 0; {
		n, err := q.flushToOneFile(left)
		if err != nil {
			return err
		}
		left -= n
	}
	q.mu.Lock()
	q.listed = false
	if !busy || cap(q.tail) > 4*q.set.limits.FlushSize {
		q.resizeTail(q.tail, len(q.tail))
	}
	q.mu.Unlock()
	// Thousands of small writes that one sync sends to the device together would hold up commits.
	if q.set.manyUnsynced() && !q.set.Behind() {
		return q.set.sync()
	}
	return nil
}

// flushToOneFile writes without the queue's lock. Appends only add to the tail
// or copy it, so the bytes being written do not change meanwhile.
func (q *Queue) flushToOneFile(most int) (int, error) {
	s := q.set
	q.mu.Lock()
	f := q.newFile(FileState{First: q.tailFirst, FirstLogOffset: decode(q.tail).LogOffset})
	if n := len(q.files); n > 0 && q.files[n-1].Count < s.limits.FileEntries && q.files[n-1].health != damaged {
		f = q.files[n-1]
	}
	entries := q.tail[:min(most, int(s.limits.FileEntries-f.Count)*EntrySize)]
	q.mu.Unlock()

	mode := disk.Writable
	if f.Count == 0 {
		if err := q.prepareDir(); err != nil {
			return 0, err
		}
		mode = disk.Create
	}
	err := disk.With(s.fs, f.path, mode, func(file disk.File) error {
		_, err := (&disk.ThrottledWriter{File: file, Offset: f.Count * EntrySize}).Write(entries)
		return err
	})
	if f.Count > 0 && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO)) {
		_ = q.setHealth(f, damaged) // a reader will have it rebuilt; a new file takes over
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	s.unsyncedFiles[f.path] = true
	sum := crc32.Update(f.Sum, castagnoli, entries)

	q.mu.Lock()
	defer q.mu.Unlock()
	if f.Count == 0 {
		q.files = append(q.files, f)
	}
	count := int64(len(entries) / EntrySize)
	f.Count, f.Sum, f.LastLogOffset = f.Count+count, sum, decode(entries[len(entries)-EntrySize:]).LogOffset
	q.tail, q.tailFirst = q.tail[:copy(q.tail, q.tail[len(entries):])], q.tailFirst+count
	return len(entries), nil
}

// prepareDir makes the queue's directory, free of files that a crash left behind.
func (q *Queue) prepareDir() error {
	s, dir := q.set, q.dir()
	s.unsyncedDirs[dir] = true
	names, err := s.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		s.unsyncedDirs[filepath.Dir(dir)], s.unsyncedDirs[s.dir] = true, true
		return s.fs.MkdirAll(dir)
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if !slices.ContainsFunc(q.files, func(f *file) bool { return f.path == strings.TrimSuffix(path, disk.TempSuffix) }) {
			err = errors.Join(err, s.fs.RemoveAll(path))
		}
	}
	return err
}

// Sync makes all that was flushed durable.
func (s *Set) Sync() error {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	return s.sync()
}

func (s *Set) manyUnsynced() bool { return len(s.unsyncedFiles)+len(s.unsyncedDirs) > maxSingleSyncs }

func (s *Set) sync() error {
	if err := s.syncChanged(); err != nil {
		return err
	}
	clear(s.unsyncedFiles)
	clear(s.unsyncedDirs)
	return nil
}

func (s *Set) syncChanged() error {
	if s.manyUnsynced() {
		return s.fs.SyncAll(s.dir)
	}
	for _, path := range slices.Sorted(maps.Keys(s.unsyncedFiles)) {
		if err := disk.With(s.fs, path, disk.Writable, disk.File.Sync); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(s.unsyncedDirs)) {
		if err := s.fs.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
