package timerindex

import (
	"cmp"
	"slices"
)

// A view is the agenda at one moment.
type view struct {
	*Agenda
	runs   []*run
	sweeps sweeps
	seen   int64
}

func (a *Agenda) view() view {
	a.mu.Lock()
	defer a.mu.Unlock()
	open := &run{RunState: a.open.RunState, tree: a.open.tree.Copy()}
	return view{a, append(slices.Clip(a.closed), open), a.sweeps, a.seen}
}

// scan visits a run's pending entries in order, until visit returns false.
func (v view) scan(r *run, visit func(Entry) bool) (err error) {
	v.mu.Lock()
	inMemory, state := r.tree, r.RunState
	v.mu.Unlock()
	if inMemory != nil {
		inMemory.Scan(func(e Entry) bool { return v.sweeps.cover(e.LogOffset, e.Key) || visit(e) })
		return nil
	}
	for i, more := state.Swept, true; more && i < state.Entries; i++ {
		if err = v.load(&r.block, state, i/blockEntries); err != nil {
			break
		}
		if e := r.block.entry(i % blockEntries); !v.sweeps.cover(e.LogOffset, e.Key) {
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

// Due is the earliest timers whose time has come.
type Due struct {
	Entries []Entry
	// Below goes in the Sweep that ends them.
	Below int64
	// Next is when the first of the others is due, or Never. It is set if there are no Entries.
	Next int64
}

// Due returns up to limit timers, in order. It may return a *DamagedError.
func (a *Agenda) Due(now int64, limit int) (Due, error) {
	a.foresee(Never)
	v := a.view()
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
	a.foresee(due.Next)
	return due, nil
}

func (a *Agenda) foresee(nextDue int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nextDue = nextDue
}

// Between returns, in log order, the first run's worth of the pending timers in a
// range of log offsets. It may return a *DamagedError.
func (a *Agenda) Between(from, below int64) (entries []Entry, err error) {
	v := a.view()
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

// IsPending reports whether no sweep has ended an entry yet.
func (a *Agenda) IsPending(e Entry) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.sweeps.cover(e.LogOffset, e.Key)
}
