// Package timerindex orders the pending timers by the time at which they fall
// due, and says where each one's frame is in the log.
//
// Timers gather in a sorted run in memory. A full run is written once, with a
// checksum on every block, and then costs one block of memory. A run covers a
// range of the log, from which it can be rebuilt.
//
// Timers leave in order, so none needs a tombstone: one delivered watermark says
// that all timers up to some key are done. A watermark applies only to the log
// below some offset, so it never hides a timer that arrives late, or after the
// clock was set back.
//
// A B-tree file would do much the same, but could neither prove itself undamaged
// nor run on the simulated device.
package timerindex

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// DirName is the directory of the runs, inside the store's.
const DirName = "timers"

// DefaultRunTimers makes files of 2 MiB.
const DefaultRunTimers = 64 << 10

// maxUnwrittenRuns is how many full runs may wait before the index is Overloaded.
const maxUnwrittenRuns = 3

// Never stands for the due time when no timer is pending.
const Never = math.MaxInt64

// A Key orders timers. Handle is the log offset that a timer first had.
type Key struct{ Due, Handle int64 }

// Last is beyond every key.
var Last = Key{Never, math.MaxInt64}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Due, other.Due), cmp.Compare(k.Handle, other.Handle))
}

// An Entry is one timer, and the position and size of its frame's payload.
type Entry struct {
	Key
	LogOffset int64
	Size      int32
	Topic     uint32
}

// A Watermark marks as done the entries that are below a log offset and not beyond a key.
type Watermark struct {
	Below   int64
	Through Key
}

func (w Watermark) covers(logOffset int64, key Key) bool {
	return logOffset < w.Below && key.compare(w.Through) <= 0
}

// watermarks holds none that another makes redundant. That leaves one for the
// deliveries, one for the relocations, and one for each step back of the clock.
type watermarks []Watermark

func (all watermarks) cover(logOffset int64, key Key) bool {
	return slices.ContainsFunc(all, func(w Watermark) bool { return w.covers(logOffset, key) })
}

type tree = btree.BTreeG[Entry]

func newTree() *tree {
	return btree.NewBTreeGOptions(func(a, b Entry) bool { return a.compare(b.Key) < 0 }, btree.Options{NoLocks: true})
}

// RunState describes one run. The checkpoint stores its fields by name.
type RunState struct {
	// FirstOffset and LastOffset enclose the log offsets of its entries.
	FirstOffset, LastOffset int64
	Entries                 int
	// Swept counts the entries at its start that are known to be below a watermark.
	Swept int
}

type run struct {
	RunState
	// tree is nil once the run is in its file.
	tree *tree
	// block is the one that was read last.
	block block
}

// An Index holds the timers of one store. Add and Advance are for the goroutine that applies the
// log. Flush, Capture, State and RemoveUnknown are for the checkpointer. Due and InRange take one caller at a time.
type Index struct {
	dir       runfile.Dir
	seed      uint32
	runTimers int
	// flushDue is raised when Flush has work, and sooner when a new timer is due before nextDue.
	flushDue, sooner wait.Signal

	mu         sync.Mutex
	open       *run
	closed     []*run // in log order
	watermarks watermarks
	// seen is beyond the log offset of every entry so far.
	seen int64
	// nextDue is what Due last gave as Next.
	nextDue         int64
	hasUnknownFiles bool
	unwritten       atomic.Int32
}

// New returns an empty index, which raises flushDue when Flush has work.
func New(fs disk.FS, storeDir string, seed uint32, runTimers int, flushDue wait.Signal) *Index {
	return &Index{
		dir: runfile.NewDir(fs, filepath.Join(storeDir, DirName)), seed: seed, runTimers: runTimers,
		flushDue: flushDue, sooner: wait.NewSignal(), open: &run{tree: newTree()}, hasUnknownFiles: true,
	}
}

// Sooner signals a timer that is due before the time that Due last gave as Next.
func (x *Index) Sooner() <-chan struct{} { return x.sooner }

// Add takes entries in log order.
func (x *Index) Add(e Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.open.tree.Len() >= x.runTimers {
		x.open.Entries = x.open.tree.Len()
		x.closed, x.open = append(x.closed, x.open), &run{tree: newTree()}
		x.unwritten.Add(1)
		x.flushDue.Raise()
	}
	if x.open.tree.Len() == 0 {
		x.open.FirstOffset = e.LogOffset
	}
	x.open.tree.Set(e)
	x.open.LastOffset, x.seen = e.LogOffset, e.LogOffset+1
	if e.Due < x.nextDue {
		x.sooner.Raise()
	}
}

// Advance marks the entries that w covers as done.
func (x *Index) Advance(w Watermark) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.watermarks.cover(w.Below-1, w.Through) {
		// Readers hold on to the old list.
		x.watermarks = append(slices.DeleteFunc(slices.Clone(x.watermarks), func(old Watermark) bool { return w.covers(old.Below-1, old.Through) }), w)
	}
	for e, ok := x.open.tree.Min(); ok && x.watermarks.cover(e.LogOffset, e.Key); e, ok = x.open.tree.Min() {
		x.open.tree.PopMin()
	}
}

// Behind reports whether a run has filled while another waited to be written.
func (x *Index) Behind() bool { return x.unwritten.Load() > 1 }

// Overloaded reports whether appends should wait for Flush.
func (x *Index) Overloaded() bool { return x.unwritten.Load() > maxUnwrittenRuns }
