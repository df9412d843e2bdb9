package timerindex

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// State is what a checkpoint keeps of an agenda.
type State struct {
	Closed      []RunState
	Open        RunState
	OpenEntries []byte
	Sweeps      []Sweep
	Seen        int64
}

// Restore starts an empty agenda from state. It touches no file.
func (a *Agenda) Restore(state State) {
	for _, r := range state.Closed {
		a.closed = append(a.closed, &run{RunState: r})
	}
	for b := range slices.Chunk(state.OpenEntries, entrySize) {
		a.open.tree.Set(decodeEntry(b))
	}
	a.open.RunState, a.sweeps, a.seen = state.Open, state.Sweeps, state.Seen
}

// Spill writes out the closed runs that are in memory.
func (a *Agenda) Spill() error {
	if a.unwritten.Load() == 0 {
		return nil
	}
	for _, r := range a.closedRuns() {
		a.mu.Lock()
		inMemory, state := r.tree, r.RunState
		a.mu.Unlock()
		if inMemory == nil {
			continue
		}
		if err := a.write(state, inMemory); err != nil {
			return err
		}
		a.mu.Lock()
		r.tree = nil
		a.unwritten.Add(-1)
		a.mu.Unlock()
	}
	return nil
}

func (a *Agenda) closedRuns() []*run {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.closed
}

// A Cut is the agenda at one moment.
type Cut struct {
	state State
	open  *tree
}

// Cut marks the present moment, and forgets the runs that are done with.
func (a *Agenda) Cut(logStart int64) Cut {
	a.mu.Lock()
	defer a.mu.Unlock()
	cut := Cut{State{Open: a.open.RunState, Sweeps: a.sweeps, Seen: a.seen}, a.open.tree.Copy()}
	var kept []*run
	for _, r := range a.closed {
		if r.tree != nil || r.Swept < r.Entries && r.LastOffset >= logStart {
			kept, cut.state.Closed = append(kept, r), append(cut.state.Closed, r.RunState)
		}
	}
	a.closed, a.untidy = kept, a.untidy || len(kept) < len(a.closed)
	return cut
}

// State makes the files of a cut durable, and describes it.
func (a *Agenda) State(cut Cut) (State, error) {
	cut.state.OpenEntries = encodeTree(cut.open)
	return cut.state, a.Spill()
}

// Tidy removes the files of forgotten runs. It follows a checkpoint, since the one before may still name them.
func (a *Agenda) Tidy(behind func() bool) error {
	if !a.untidy {
		return nil
	}
	names, err := a.fs.List(a.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	known := map[string]bool{}
	for _, r := range a.closedRuns() {
		known[disk.NumberedName(r.FirstOffset)] = true
	}
	var paths []string
	for _, name := range names {
		if !known[name] {
			paths = append(paths, filepath.Join(a.dir, name))
		}
	}
	err = errors.Join(err, disk.RemoveGently(a.fs, paths, behind))
	a.untidy = err != nil
	return err
}
