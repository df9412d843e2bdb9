package queue

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// DirName is the directory of the queues, inside the store's.
const DirName = "consumequeue"

// maxMappings stays well below the kernel's default limit of 65,530.
const maxMappings = 16384

// trimStep bounds one Trim. The files of thousands of queues can expire
// together, and each removal may wait for the device to discard its blocks.
const trimStep = 128

// Limits size a Set.
type Limits struct {
	// FileEntries is the most entries in one file.
	FileEntries int64
	// FlushSize is the size at which a queue's tail is due for its file.
	FlushSize int
	// Memory is what all tails may take before the largest are flushed early.
	// At twice as much the set is Overloaded.
	Memory int64
}

// DefaultLimits give files of the same size as RocketMQ's.
var DefaultLimits = Limits{FileEntries: 300_000, FlushSize: 256 << 10, Memory: 24 << 20}

// A Set is all the queues of a store. It keeps no descriptors open.
// The methods that change files are for one goroutine, the checkpointer.
type Set struct {
	fs       disk.FS
	dir      string
	limits   Limits
	mappings *mapped.Cache
	wake     wait.Signal
	memory   atomic.Int64

	// mu, like a queue's own lock, is one that Append takes. Neither is held across I/O, or a walk over all queues.
	mu      sync.Mutex
	all     []*Queue
	ready   []*Queue
	deleted []deletedTopic

	// evicting are the queues whose tails Flush has yet to write for lack of memory.
	evicting []*Queue

	// filesMu orders flushes, trims and rebuilds.
	filesMu                     wait.SlowLock
	unsyncedFiles, unsyncedDirs map[string]bool
	// lastTrimmed goes round the queues, so that every one has its turn.
	lastTrimmed int
	// dropped counts the queues in all whose topics have been deleted.
	dropped int
}

// NewSet returns an empty set, which raises wake when Flush has work.
func NewSet(fs disk.FS, storeDir string, limits Limits, wake wait.Signal) *Set {
	return &Set{
		fs: fs, dir: filepath.Join(storeDir, DirName), limits: limits, wake: wake,
		mappings:      mapped.NewCache(fs, maxMappings, windowEntries*EntrySize),
		unsyncedFiles: map[string]bool{}, unsyncedDirs: map[string]bool{},
	}
}

// State is what a checkpoint keeps of a queue.
type State struct {
	Files     []FileState
	TailFirst int64
	Tail      []byte
}

// Next is the queue offset after the last entry.
func (s *State) Next() int64 { return s.TailFirst + int64(len(s.Tail)/EntrySize) }

// Add returns a queue that starts from state. It touches no file.
func (s *Set) Add(topic string, id int, state State) *Queue {
	q := &Queue{set: s, topic: topic, id: id, tailFirst: state.TailFirst}
	q.resizeTail(state.Tail, len(state.Tail))
	for _, f := range state.Files {
		q.files = append(q.files, q.newFile(f))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, q)
	return q
}

// State describes the entries below next. It is for the checkpointer, which must
// not have flushed since next was current, and is valid until it flushes again.
func (q *Queue) State(next int64) State {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := State{TailFirst: q.tailFirst, Tail: q.tail[:(next-q.tailFirst)*EntrySize]}
	for _, f := range q.files {
		state.Files = append(state.Files, f.FileState)
	}
	return state
}

func (s *Set) account(bytes int) {
	if s.memory.Add(int64(bytes)) > s.limits.Memory && bytes > 0 {
		s.wake.Raise()
	}
}

func (s *Set) markReady(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = append(s.ready, q)
	s.wake.Raise()
}

func (s *Set) queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}

// Behind reports whether the set is halfway from a due flush to being Overloaded.
func (s *Set) Behind() bool { return s.memory.Load() > s.limits.Memory*3/2 }

// Overloaded reports whether appends should wait for the checkpointer.
func (s *Set) Overloaded() bool { return s.memory.Load() > 2*s.limits.Memory }

// Delete ends the queues of a deleted topic. It touches no file: the checkpointer
// removes them before it next writes any, since a later topic with the same
// name will use the same directory.
func (s *Set) Delete(topic string, queues []*Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleted = append(s.deleted, deletedTopic{topic, queues})
	s.wake.Raise()
}

type deletedTopic struct {
	name   string
	queues []*Queue
}

// dropDeleted runs under filesMu.
func (s *Set) dropDeleted() error {
	for {
		s.mu.Lock()
		deleted := s.deleted
		s.mu.Unlock()
		if len(deleted) == 0 {
			return nil
		}
		for _, t := range deleted {
			for _, q := range t.queues {
				q.drop()
			}
			if err := s.fs.RemoveAll(filepath.Join(s.dir, t.name)); err != nil {
				return err
			}
		}
		for _, t := range deleted {
			s.dropped += len(t.queues)
		}
		s.unlistDropped()
		s.mu.Lock()
		s.deleted = s.deleted[len(deleted):]
		s.mu.Unlock()
	}
}

// unlistDropped runs under filesMu. Dropped queues are empty, so they can wait until a copy of the list is worth its time.
func (s *Set) unlistDropped() {
	listed := s.queues()
	if s.dropped <= len(listed)/8 {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(listed), func(q *Queue) bool { return q.dropped })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all, s.dropped = append(kept, s.all[len(listed):]...), 0
}

func (q *Queue) drop() {
	q.mu.Lock()
	files := q.files
	q.files, q.dropped = nil, true
	q.resizeTail(nil, 0)
	q.mu.Unlock()
	for _, f := range files {
		q.set.mappings.Forget(f.path)
	}
}

// Trim removes the files, and the tails, whose records are all below logStart.
// It pauses to let commits through, until hurry returns true.
// It stops after about trimStep files, so that the checkpointer can flush, and reports whether there may be more.
func (s *Set) Trim(logStart int64, hurry func() bool) (more bool, err error) {
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	var paths []string
	queues := s.queues()
	left := len(queues)
	for ; left > 0 && len(paths) < trimStep; left-- {
		s.lastTrimmed = (s.lastTrimmed + 1) % len(queues)
		for _, f := range queues[s.lastTrimmed].trim(logStart) {
			paths = append(paths, f.path)
			s.mappings.Forget(f.path)
		}
	}
	return left > 0, disk.RemoveThrottled(s.fs, paths, hurry)
}

func (q *Queue) trim(logStart int64) (expired []*file) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.files) > 0 && q.files[0].LastLogOffset < logStart {
		expired, q.files = append(expired, q.files[0]), q.files[1:]
	}
	if n := len(q.tail); len(q.files) == 0 && n > 0 && decode(q.tail[n-EntrySize:]).LogOffset < logStart {
		q.tailFirst += int64(n / EntrySize)
		q.resizeTail(nil, 0)
	}
	return expired
}

// RemoveUnknown removes the directories of topics that have no files in the set, and
// returns the topics that have files but lack their directory.
func (s *Set) RemoveUnknown() (missing map[string]bool, err error) {
	withFiles := map[string]bool{}
	for _, q := range s.queues() {
		if len(q.files) > 0 {
			withFiles[q.topic] = true
		}
	}
	names, err := s.fs.List(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = s.fs.MkdirAll(s.dir)
	}
	for _, name := range names {
		if !withFiles[name] {
			err = errors.Join(err, s.fs.RemoveAll(filepath.Join(s.dir, name)))
		}
		delete(withFiles, name)
	}
	return withFiles, err
}

// Close lets go of the mappings.
func (s *Set) Close() { s.mappings.Close() }
