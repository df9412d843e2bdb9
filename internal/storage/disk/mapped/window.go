package mapped

import "time"

// tick is the unit of a window's age. One that was in memory in this tick or the last is taken to be there still.
const tick = 100 * time.Millisecond

// now is the present tick, counted from 1.
func (c *Cache) now() uint32 { return uint32(time.Since(c.created)/tick) + 1 }

// A Window is a part of a mapping that is read in as a whole. A fault that waits for the disk stalls
// a Go processor, and whatever else its goroutine has to do, so readers touch only windows that are in memory.
type Window struct {
	file           *File
	Offset, Length int
}

// Window returns the one that holds a position, in a file that has size bytes so far.
func (f *File) Window(position, size int) Window {
	offset := position - position%f.cache.windowSize
	return Window{f, offset, min(f.cache.windowSize, size-offset)}
}

// End is the position after the window.
func (w Window) End() int { return w.Offset + w.Length }

func (w Window) index() int { return w.Offset / w.file.cache.windowSize }

// SeenWithin reports whether the window was known to be in memory within about that time.
func (w Window) SeenWithin(d time.Duration) bool {
	seen := w.file.seen[w.index()].Load()
	return seen != 0 && time.Duration(w.file.cache.now()-seen)*tick <= d
}

// InMemory never waits for the disk, and most calls make no system call.
// Bytes that were appended since the last call count as in memory, since they have just been written.
func (w Window) InMemory() bool {
	switch seen := &w.file.seen[w.index()]; {
	case w.SeenWithin(tick):
		return true
	case !w.file.Resident(w.Offset, w.Length):
		return false
	case seen.Load() == 0:
		return w.Load() == nil // one call maps the pages for less than their faults would cost
	default:
		seen.Store(w.file.cache.now())
		return true
	}
}

// Load reads the window in.
func (w Window) Load() error {
	err := w.file.Prefault(w.Offset, w.Length)
	if err == nil {
		w.file.seen[w.index()].Store(w.file.cache.now())
	}
	return err
}
