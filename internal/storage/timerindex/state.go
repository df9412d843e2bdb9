package timerindex

import (
	"slices"
)

// State is what a checkpoint keeps of the index. The checkpoint stores its fields by name.
type State struct {
	Closed      []RunState
	Open        RunState
	OpenEntries []byte
	// Sweeps are the delivered watermarks.
	Sweeps []Watermark
	Seen   int64
}

// Restore starts an empty index from state. It touches no file.
func (x *Index) Restore(state State) {
	for _, r := range state.Closed {
		x.closed = append(x.closed, &run{RunState: r})
	}
	for b := range slices.Chunk(state.OpenEntries, entrySize) {
		x.open.tree.Set(decodeEntry(b))
	}
	x.open.RunState, x.watermarks, x.seen = state.Open, state.Sweeps, state.Seen
}

// Flush writes out the closed runs that are in memory.
func (x *Index) Flush() error {
	if x.unwritten.Load() == 0 {
		return nil
	}
	for _, r := range x.closedRuns() {
		x.mu.Lock()
		inMemory, state := r.tree, r.RunState
		x.mu.Unlock()
		if inMemory == nil {
			continue
		}
		if err := x.write(state, inMemory); err != nil {
			return err
		}
		x.mu.Lock()
		r.tree = nil
		x.unwritten.Add(-1)
		x.mu.Unlock()
	}
	return nil
}

func (x *Index) closedRuns() []*run {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.closed
}

// A Capture is the index at one moment, for a checkpoint.
type Capture struct {
	state State
	open  *tree
}

// Capture is quick, and touches no file. It also forgets the runs that are delivered or have expired.
func (x *Index) Capture(logStart int64) Capture {
	x.mu.Lock()
	defer x.mu.Unlock()
	c := Capture{State{Open: x.open.RunState, Sweeps: x.watermarks, Seen: x.seen}, x.open.tree.Copy()}
	var kept []*run
	for _, r := range x.closed {
		if r.tree != nil || r.Swept < r.Entries && r.LastOffset >= logStart {
			kept, c.state.Closed = append(kept, r), append(c.state.Closed, r.RunState)
		}
	}
	x.closed, x.hasUnknownFiles = kept, x.hasUnknownFiles || len(kept) < len(x.closed)
	return c
}

// State makes the files of a capture durable, and describes it.
func (x *Index) State(c Capture) (State, error) {
	c.state.OpenEntries = encodeTree(c.open)
	return c.state, x.Flush()
}

// RemoveUnknown removes the files of forgotten runs. It follows a checkpoint, since the one before may still name them.
func (x *Index) RemoveUnknown(hurry func() bool) error {
	if !x.hasUnknownFiles {
		return nil
	}
	var known []int64
	for _, r := range x.closedRuns() {
		known = append(known, r.FirstOffset)
	}
	_, err := x.dir.RemoveUnknown(known, hurry)
	x.hasUnknownFiles = err != nil
	return err
}
