// Package timerindex is the view of the pending timers: where each one's frame is,
// in the order in which they fall due.
//
// Timers gather in a sorted run in memory. A full run is written once, with a
// checksum on every block, and then costs one block of memory. A run is a
// stretch of the log, from which it can be made again.
//
// Timers leave in order, so none needs a tombstone: one Sweep says that all up
// to some key are done with. It speaks only for the log below some offset, so a
// timer that arrives late, or after the clock was set back, is never passed over.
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
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// DirName is the directory of the runs, inside the store's.
const DirName = "timers"

// DefaultRunTimers makes files of 2 MiB.
const DefaultRunTimers = 64 << 10

// maxUnwrittenRuns is how many full runs may wait before the agenda is Overloaded.
const maxUnwrittenRuns = 3

// Never is the due time of no timer.
const Never = math.MaxInt64

// A Key orders timers. Handle is the log offset that a timer first had.
type Key struct{ Due, Handle int64 }

// Last is beyond every key.
var Last = Key{Never, math.MaxInt64}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Due, other.Due), cmp.Compare(k.Handle, other.Handle))
}

// An Entry is one timer, and the payload of the frame that holds it.
type Entry struct {
	Key
	LogOffset int64
	Size      int32
	Topic     uint32
}

// A Sweep ends the entries that are below a log offset and not beyond a key.
type Sweep struct {
	Below   int64
	Through Key
}

func (s Sweep) covers(logOffset int64, key Key) bool {
	return logOffset < s.Below && key.compare(s.Through) <= 0
}

// sweeps has none that another makes redundant, which leaves one for the
// deliveries, one for the carrying forward, and one for each step back of the clock.
type sweeps []Sweep

func (all sweeps) cover(logOffset int64, key Key) bool {
	return slices.ContainsFunc(all, func(s Sweep) bool { return s.covers(logOffset, key) })
}

type tree = btree.BTreeG[Entry]

func newTree() *tree {
	return btree.NewBTreeGOptions(func(a, b Entry) bool { return a.compare(b.Key) < 0 }, btree.Options{NoLocks: true})
}

// RunState describes one run.
type RunState struct {
	// FirstOffset and LastOffset enclose the log offsets of its entries.
	FirstOffset, LastOffset int64
	Entries                 int
	// Swept counts the entries at its start that are known to be done with.
	Swept int
}

type run struct {
	RunState
	// tree is nil once the run is in its file.
	tree *tree
	// block is the one that was read last.
	block block
}

// An Agenda belongs to one store. Add and Sweep are for the goroutine that applies
// the log, Spill, Cut, State and Tidy for one other, and Due and Between for one at a time.
type Agenda struct {
	fs        disk.FS
	dir       string
	seed      uint32
	runTimers int
	// spillDue tells that Spill has work, and sooner that a timer precedes what Due foresaw.
	spillDue, sooner wait.Signal

	mu     sync.Mutex
	open   *run
	closed []*run // in log order
	sweeps sweeps
	// seen is beyond the log offset of every entry so far.
	seen      int64
	nextDue   int64
	untidy    bool
	unwritten atomic.Int32
}

// New returns an empty agenda, which raises spillDue when Spill has work.
func New(fs disk.FS, storeDir string, seed uint32, runTimers int, spillDue wait.Signal) *Agenda {
	return &Agenda{
		fs: fs, dir: filepath.Join(storeDir, DirName), seed: seed, runTimers: runTimers,
		spillDue: spillDue, sooner: wait.NewSignal(), open: &run{tree: newTree()}, untidy: true,
	}
}

// Sooner signals a timer that is due before the next that Due told of.
func (a *Agenda) Sooner() <-chan struct{} { return a.sooner }

// Add takes entries in log order.
func (a *Agenda) Add(e Entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open.tree.Len() >= a.runTimers {
		a.open.Entries = a.open.tree.Len()
		a.closed, a.open = append(a.closed, a.open), &run{tree: newTree()}
		a.unwritten.Add(1)
		a.spillDue.Raise()
	}
	if a.open.tree.Len() == 0 {
		a.open.FirstOffset = e.LogOffset
	}
	a.open.tree.Set(e)
	if a.open.LastOffset, a.seen = e.LogOffset, e.LogOffset+1; e.Due < a.nextDue {
		a.sooner.Raise()
	}
}

// Sweep ends the entries that s covers.
func (a *Agenda) Sweep(s Sweep) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.sweeps.cover(s.Below-1, s.Through) {
		// Readers hold on to the old list.
		a.sweeps = append(slices.DeleteFunc(slices.Clone(a.sweeps), func(old Sweep) bool { return s.covers(old.Below-1, old.Through) }), s)
	}
	for e, ok := a.open.tree.Min(); ok && a.sweeps.cover(e.LogOffset, e.Key); e, ok = a.open.tree.Min() {
		a.open.tree.PopMin()
	}
}

// Behind reports whether a run has filled while another waited to be written.
func (a *Agenda) Behind() bool { return a.unwritten.Load() > 1 }

// Overloaded reports whether appends should wait for Spill.
func (a *Agenda) Overloaded() bool { return a.unwritten.Load() > maxUnwrittenRuns }
