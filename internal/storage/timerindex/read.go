package timerindex

import (
	"cmp"
	"slices"
)

// A version is the index at one moment, which a reader can scan without the lock.
type version struct {
	*Index
	runs       []*run
	watermarks watermarks
	seen       int64
}

func (x *Index) version() version {
	x.mu.Lock()
	defer x.mu.Unlock()
	open := &run{RunState: x.open.RunState, tree: x.open.tree.Copy()}
	return version{x, append(slices.Clip(x.closed), open), x.watermarks, x.seen}
}

// scan visits a run's pending entries in order, until visit returns false.
func (v version) scan(r *run, visit func(Entry) bool) (err error) {
	v.mu.Lock()
	inMemory, state := r.tree, r.RunState
	v.mu.Unlock()
	if inMemory != nil {
		inMemory.Scan(func(e Entry) bool { return v.watermarks.cover(e.LogOffset, e.Key) || visit(e) })
		return nil
	}
	for i, more := state.Swept, true; more && i < state.Entries; i++ {
		if err = v.load(&r.block, state, i/blockEntries); err != nil {
			break
		}
		if e := r.block.entry(i % blockEntries); !v.watermarks.cover(e.LogOffset, e.Key) {
			more = visit(e)
		} else if i == state.Swept {
			state.Swept++
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	r.Swept = state.Swept
	return err
}

// Due holds the earliest timers whose time has come.
type Due struct {
	Entries []Entry
	// Below goes in the Watermark that marks them as done.
	Below int64
	// Next is when the first of the others is due, or Never. It is set if there are no Entries.
	Next int64
}

// Due returns up to limit timers, in order. It may return a *runfile.DamagedError.
func (x *Index) Due(now int64, limit int) (Due, error) {
	x.setNextDue(Never)
	v := x.version()
	due := Due{Below: v.seen, Next: Never}
	for _, r := range v.runs {
		err := v.scan(r, func(e Entry) bool {
			if e.Due > now {
				due.Next = min(due.Next, e.Due)
				return false
			}
			at, _ := slices.BinarySearchFunc(due.Entries, e, func(a, b Entry) int { return a.compare(b.Key) })
			if at < limit {
				due.Entries = slices.Insert(due.Entries[:min(len(due.Entries), limit-1)], at, e)
			}
			return at < limit
		})
		if err != nil {
			return Due{}, err
		}
	}
	x.setNextDue(due.Next)
	return due, nil
}

func (x *Index) setNextDue(nextDue int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.nextDue = nextDue
}

// InRange returns, in log order, the first run's worth of the pending timers in a
// range of log offsets. It may return a *runfile.DamagedError.
func (x *Index) InRange(from, below int64) (entries []Entry, err error) {
	v := x.version()
	for _, r := range v.runs {
		if r.LastOffset >= from && r.FirstOffset < below && len(entries) == 0 && err == nil {
			err = v.scan(r, func(e Entry) bool {
				if from <= e.LogOffset && e.LogOffset < below {
					entries = append(entries, e)
				}
				return true
			})
		}
	}
	slices.SortFunc(entries, ByLogOffset)
	return entries, err
}

// ByLogOffset orders entries as the log does.
func ByLogOffset(a, b Entry) int { return cmp.Compare(a.LogOffset, b.LogOffset) }

// IsPending reports whether no watermark covers an entry yet.
func (x *Index) IsPending(e Entry) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return !x.watermarks.cover(e.LogOffset, e.Key)
}
