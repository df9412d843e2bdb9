package flush

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/segment"
)

// inFlight keeps writes in log order, from their start until they are applied. They complete in any order,
// and only an unbroken run from the first one on counts as written: a crash would end the log at a hole.
type inFlight struct {
	mu     sync.Mutex
	writes []*write
	// written counts the writes of that run. It changes only under the lock.
	written atomic.Int32
	// lastStart is when the newest write began.
	lastStart time.Time
	// spare has the writes that are out of use.
	spare []*write
}

// A load is the writes that are not written yet.
type load struct {
	writes, bytes int
	exclusive     bool
}

// next returns a write to fill in and add, and the load beside which it would run.
func (f *inFlight) next() (next *write, l load) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.writes[f.written.Load():] {
		l = load{l.writes + 1, l.bytes + w.Size, l.exclusive || w.Exclusive}
	}
	if len(f.spare) == 0 {
		f.spare = append(f.spare, new(write))
	}
	return f.spare[0], l
}

// add takes the write that next has returned.
func (f *inFlight) add(w *write) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes, f.spare, f.lastStart = append(f.writes, w), slices.Delete(f.spare, 0, 1), w.started
}

func (f *inFlight) complete(done *write, out *segment.Writer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	done.complete = true
	for _, w := range f.writes[f.written.Load():] {
		if !w.complete {
			break
		}
		out.Finish(&w.Write)
		f.written.Add(1)
	}
}

func (f *inFlight) hasWritten() bool { return f.written.Load() > 0 }

// firstWritten returns the write to apply next, or nil.
func (f *inFlight) firstWritten() *write {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.hasWritten() {
		return nil
	}
	return f.writes[0]
}

// removeFirst follows the apply of that write.
func (f *inFlight) removeFirst() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spare = append(f.spare, f.writes[0])
	f.writes = slices.Delete(f.writes, 0, 1)
	f.written.Add(-1)
}

func (f *inFlight) idleTime() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.lastStart)
}
