package queue

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

var (
	// ErrDamaged means that a file has to be rebuilt before the read can succeed.
	ErrDamaged = errors.New("a queue file is damaged")
	// ErrTrimmed means that the entries have been removed.
	ErrTrimmed = errors.New("the queue entries have expired")
)

// windowEntries is how many entries of a file are read in together. They fill whole pages.
const windowEntries = 4096

// FileState describes one file of entries.
type FileState struct {
	// First is the queue offset of the file's first entry.
	First, Count                  int64
	FirstLogOffset, LastLogOffset int64
	Sum                           uint32
}

type health uint8

const (
	unchecked health = iota
	sound
	damaged
)

type file struct {
	FileState
	path   string
	health health
}

// A Queue is the entries of one queue: files, then a tail in memory.
type Queue struct {
	set   *Set
	topic string
	id    int

	mu        sync.Mutex
	files     []*file
	tail      []byte
	tailFirst int64
	listed    bool // in set.ready
	dropped   bool
	// oldest is what Oldest last returned, for a log that started at oldestFor.
	oldest, oldestFor int64
}

func (q *Queue) dir() string { return filepath.Join(q.set.dir, q.topic, strconv.Itoa(q.id)) }

func (q *Queue) newFile(state FileState) *file {
	return &file{FileState: state, path: filepath.Join(q.dir(), disk.NumberedName(state.First*EntrySize))}
}

func (q *Queue) first() int64 {
	if len(q.files) > 0 {
		return q.files[0].First
	}
	return q.tailFirst
}

// Append adds the entry for the next queue offset.
func (q *Queue) Append(e Entry) {
	q.mu.Lock()
	n := len(q.tail)
	if n+EntrySize > cap(q.tail) {
		// A tail grows by half, so that tails which all fill up together do not overload the set.
		q.resizeTail(q.tail, max(n+n/2, 4*EntrySize))
	}
	q.tail = q.tail[:n+EntrySize]
	e.encode(q.tail[n:])
	nowReady := len(q.tail) >= q.set.limits.FlushSize && !q.listed
	q.listed = q.listed || nowReady
	q.mu.Unlock()
	if nowReady {
		q.set.markReady(q)
	}
}

func (q *Queue) resizeTail(keep []byte, capacity int) {
	q.set.account(capacity - cap(q.tail))
	q.tail = append(make([]byte, 0, capacity), keep...)
}

// StartAt sets the offset of the first entry of a queue that has had none.
func (q *Queue) StartAt(offset int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tailFirst = offset
}

// Scan visits the entries in [from, to), which must have been appended, until
// visit returns false. It reads them in place. Visit must not block.
func (q *Queue) Scan(from, to int64, visit func(offset int64, e Entry) bool) error {
	return q.scan(from, to, true, visit)
}

// TryScan is Scan that ends with wait.ErrWouldBlock where it would wait for the disk.
func (q *Queue) TryScan(from, to int64, visit func(offset int64, e Entry) bool) error {
	return q.scan(from, to, false, visit)
}

func (q *Queue) scan(from, to int64, mayWait bool, visit func(offset int64, e Entry) bool) error {
	for more := true; more && from < to; {
		q.mu.Lock()
		if from < q.first() || q.dropped {
			q.mu.Unlock()
			return ErrTrimmed
		}
		if from >= q.tailFirst {
			each(q.tail[(from-q.tailFirst)*EntrySize:(to-q.tailFirst)*EntrySize], from, visit)
			q.mu.Unlock()
			return nil
		}
		f := q.fileAt(from)
		seen := *f
		q.mu.Unlock()

		windowEnd := from + windowEntries - (from-seen.First)%windowEntries
		end := min(to, seen.First+seen.Count, windowEnd)
		err := q.read(f, &seen, from, mayWait, func(entries []byte) (zeroed bool) {
			more, zeroed = each(entries[:(end-from)*EntrySize], from, visit)
			return zeroed
		})
		if err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (q *Queue) fileAt(offset int64) *file {
	return q.files[sort.Search(len(q.files), func(i int) bool { return q.files[i].First > offset })-1]
}

func each(entries []byte, offset int64, visit func(int64, Entry) bool) (more, zeroed bool) {
	for ; len(entries) > 0; entries, offset = entries[EntrySize:], offset+1 {
		e := decode(entries)
		if e.Size <= 0 {
			return false, true
		}
		if !visit(offset, e) {
			return false, false
		}
	}
	return true, false
}

// read calls use with the entries of f from an offset to the end of its window. Seen is a copy of f, made under the lock.
func (q *Queue) read(f, seen *file, from int64, mayWait bool, use func(entries []byte) (bad bool)) error {
	if seen.health == damaged {
		return ErrDamaged
	}
	mapping, err := q.mapping(seen, mayWait)
	if errors.Is(err, fs.ErrNotExist) {
		return q.setHealth(f, damaged)
	} else if err != nil {
		return err
	}
	defer mapping.Release()
	entries, at := mapping.Bytes()[:seen.Count*EntrySize], int(from-seen.First)*EntrySize
	window := mapping.Window(at, len(entries))
	ready := seen.health == sound && window.InMemory()
	if !ready && !mayWait {
		return wait.ErrWouldBlock
	}
	bad := false
	fault := mapped.Guard(func() {
		if seen.health == unchecked {
			bad = mapping.Prefault(0, len(entries)) != nil || crc32.Checksum(entries, castagnoli) != seen.Sum
		}
		bad = bad || !ready && window.Load() != nil
		bad = bad || use(entries[at:window.End()])
	})
	switch {
	case bad || fault != nil:
		return q.setHealth(f, damaged)
	case seen.health == unchecked:
		return q.setHealth(f, sound)
	}
	return nil
}

func (q *Queue) mapping(f *file, mayWait bool) (*mapped.File, error) {
	if mayWait {
		return q.set.mappings.Acquire(f.path, int(max(f.Count, q.set.limits.FileEntries))*EntrySize)
	}
	if mapping := q.set.mappings.TryAcquire(f.path); mapping != nil {
		return mapping, nil
	}
	return nil, wait.ErrWouldBlock
}

func (q *Queue) setHealth(f *file, h health) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.files, f) {
		return ErrTrimmed
	}
	if f.health != damaged {
		f.health = h
	}
	if f.health == damaged {
		return ErrDamaged
	}
	return nil
}

// Recheck verifies anew the file that holds offset, for a caller that found
// its entry leading nowhere. It returns the offset after that file.
func (q *Queue) Recheck(offset int64) (end int64, err error) {
	q.mu.Lock()
	if offset >= q.first() && offset < q.tailFirst {
		f := q.fileAt(offset)
		end = f.First + f.Count
		if f.health == sound {
			f.health = unchecked
		}
	}
	q.mu.Unlock()
	return end, q.Scan(offset, offset+1, func(int64, Entry) bool { return false })
}

// TryOldest is Oldest that returns wait.ErrWouldBlock if it would have to search.
func (q *Queue) TryOldest(logStart int64) (int64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if logStart > q.oldestFor {
		return 0, wait.ErrWouldBlock
	}
	return max(q.first(), q.oldest), nil
}

// Oldest returns the first queue offset whose record is at or after logStart.
func (q *Queue) Oldest(logStart int64) (int64, error) {
	q.mu.Lock()
	low, high := max(q.first(), q.oldest), q.tailFirst+int64(len(q.tail)/EntrySize)
	if logStart <= q.oldestFor {
		q.mu.Unlock()
		return low, nil
	}
	for _, f := range q.files {
		if f.LastLogOffset < logStart {
			low = max(low, f.First+f.Count)
		} else if f.FirstLogOffset >= logStart {
			high = min(high, f.First)
		}
	}
	q.mu.Unlock()
	for low < high {
		middle := low + (high-low)/2
		err := q.Scan(middle, middle+1, func(_ int64, e Entry) bool {
			if e.LogOffset < logStart {
				low = middle + 1
			} else {
				high = middle
			}
			return false
		})
		if errors.Is(err, ErrTrimmed) {
			low = middle + 1
		} else if err != nil {
			return 0, err
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.oldest, q.oldestFor = max(q.oldest, low), max(q.oldestFor, logStart)
	return q.oldest, nil
}
