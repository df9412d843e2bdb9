// Package index finds records by key. It is part of package engine's machinery
// and not an API of its own.
//
// Keys are appended to a run in memory, which costs no random access on the
// write path. A full run is sorted into hash slots and written once, as an
// immutable file in which every slot has its own checksum. The index yields
// candidates by hash; the caller confirms each on its record.
package index

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// DirName is the directory of the index, inside the store's.
const DirName = "index"

// DefaultRunKeys makes files of 5 MiB.
const DefaultRunKeys = 256 << 10

// maxWaitingRuns is how many full runs may wait before the index is Overloaded.
const maxWaitingRuns = 3

// maxOpenFiles bounds the descriptors that searches hold.
const maxOpenFiles = 8

// A Location is a record that may have the key.
type Location struct {
	LogOffset int64
	Size      int
}

// FileState describes one run.
type FileState struct {
	// FirstOffset and LastOffset are the log offsets of its first and last record.
	FirstOffset, LastOffset int64
	FirstTime, LastTime     int64
	Keys                    int
}

// An Index is the key index of one store. Add and Publish are for one goroutine, and the
// methods that change files for one other, the store's checkpointer.
type Index struct {
	dir         runfile.Dir
	seed        uint64
	runKeys     int
	wake        wait.Signal
	descriptors chan struct{}

	// open belongs to the goroutine that adds, which takes no lock for a key.
	open run

	mu sync.Mutex
	// published is the part of the open run that searches see.
	published run
	full      []run
	files     []FileState
	waiting   atomic.Int32 // len(full)
	// spare has blocks of the runs that have been written, up to one run's worth.
	spare []*block

	// scanMu keeps a run's blocks from being reused while a search reads them.
	scanMu sync.RWMutex
	// filesMu orders flushes, trims and rebuilds, and guards image.
	filesMu wait.SlowLock
	image   []byte
}

// State is what a checkpoint keeps of the index.
type State struct {
	Files       []FileState
	Open        FileState
	OpenEntries []byte
}

// New returns an empty index, which raises wake when Flush has work. The seed
// is a secret, so that nobody can choose keys that collide.
func New(fs disk.FS, storeDir string, seed uint64, runKeys int, wake wait.Signal) *Index {
	return &Index{
		dir: runfile.NewDir(fs, filepath.Join(storeDir, DirName)), seed: seed, runKeys: runKeys, wake: wake,
		descriptors: make(chan struct{}, maxOpenFiles),
	}
}

// Restore starts an empty index from state. It touches no file.
func (x *Index) Restore(state State) {
	x.files, x.open = state.Files, decodeRun(state.Open, state.OpenEntries)
	x.Publish()
}

// Hash returns the hash of a topic's key. The index keeps only its low 32 bits.
func (x *Index) Hash(topic uint32, key []byte) uint64 {
	return xxh3.HashSeed(key, x.seed+uint64(topic))
}

// Add indexes a record, which searches find after the next Publish. Records come in log order. Store time never goes back within a run.
func (x *Index) Add(topic uint32, labels *record.Labels, at Location, storeTime int64) {
	if len(labels.UniqueKey)+len(labels.SpacedKeys) == 0 {
		return
	}
	if x.open.Keys >= x.runKeys || storeTime < x.open.LastTime || storeTime-x.open.FirstTime > math.MaxUint32 {
		x.closeRun()
	}
	for key := range labels.Keys() {
		x.open.add(uint32(x.Hash(topic, key)), at, storeTime, x.takeBlock)
	}
}

// Publish shows searches all that has been added.
func (x *Index) Publish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.published = x.open
}

func (x *Index) takeBlock() (b *block) {
	x.mu.Lock()
	defer x.mu.Unlock()
	last := len(x.spare) - 1
	if last < 0 {
		return new(block)
	}
	b, x.spare = x.spare[last], x.spare[:last]
	return b
}

func (x *Index) closeRun() {
	if x.open.Keys == 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.full, x.open, x.published = append(x.full, x.open), run{}, run{}
	x.waiting.Add(1)
	x.wake.Raise()
}

// Behind reports whether a run has filled while another waited for Flush.
func (x *Index) Behind() bool { return x.waiting.Load() > 1 }

// Overloaded reports whether appends should wait for Flush.
func (x *Index) Overloaded() bool { return x.waiting.Load() > maxWaitingRuns }

// Flush writes out the full runs.
func (x *Index) Flush() error {
	x.filesMu.Lock()
	defer x.filesMu.Unlock()
	for n := x.waiting.Load(); n > 0; n-- {
		x.mu.Lock()
		r := x.full[0]
		x.mu.Unlock()
		if err := x.write(&r); err != nil {
			return err
		}
		x.scanMu.Lock()
		x.mu.Lock()
		x.files, x.full = append(x.files, r.FileState), slices.Delete(x.full, 0, 1)
		x.spare = append(x.spare, r.blocks[:min(len(r.blocks), x.runKeys/blockKeys+1-len(x.spare))]...)
		x.waiting.Add(-1)
		x.mu.Unlock()
		x.scanMu.Unlock()
	}
	return nil
}

// A Capture is the index at one moment, for a checkpoint.
type Capture struct {
	open    run
	applied int64
}

// Capture is quick, touches no file, and must not run beside Add. Every record so far is below the log offset applied.
// The open run goes in the State if it is small. If it is large, or all is set, it gets a file.
func (x *Index) Capture(applied int64, all bool) Capture {
	if all || x.open.Keys >= x.runKeys/4 {
		x.closeRun()
	}
	return Capture{open: x.open, applied: applied}
}

// State makes the files of a capture durable, and describes it. No Flush may come between Capture and State.
func (x *Index) State(c Capture) (State, error) {
	state := State{Open: c.open.FileState, OpenEntries: c.open.encode()}
	if err := x.Flush(); err != nil {
		return State{}, err
	}
	state.Files = slices.DeleteFunc(x.Files(), func(f FileState) bool { return f.LastOffset >= c.applied })
	return state, nil
}

// Files describes the runs that have been written, oldest first.
func (x *Index) Files() []FileState {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.files)
}

// Trim removes the files whose records are all below logStart. It pauses to let commits through, until hurry returns true.
func (x *Index) Trim(logStart int64, hurry func() bool) error {
	x.filesMu.Lock()
	defer x.filesMu.Unlock()
	var paths []string
	x.mu.Lock()
	for ; len(x.files) > 0 && x.files[0].LastOffset < logStart; x.files = x.files[1:] {
		paths = append(paths, x.dir.Path(x.files[0].FirstOffset))
	}
	x.mu.Unlock()
	return x.dir.Remove(paths, hurry)
}

// RemoveUnknown removes the files that the index does not know, and returns the first offsets of the runs whose files are missing.
func (x *Index) RemoveUnknown() (missing map[int64]bool, err error) {
	var known []int64
	for _, f := range x.Files() {
		known = append(known, f.FirstOffset)
	}
	missing, err = x.dir.RemoveUnknown(known, func() bool { return true })
	return missing, errors.Join(err, x.dir.Make())
}
