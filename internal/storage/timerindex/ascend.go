package timerindex

import (
	"cmp"
	"slices"
	"sort"
)

// A cursor walks one run. It has its own block, so it disturbs no other reader.
type cursor struct {
	at   Entry
	next func() (e Entry, ok bool, err error)
}

// Ascend visits the pending timers in order, from a key on, until visit returns false. Getting to the key takes
// a binary search of each run. Any number of callers may use it at once. It may return a *runfile.DamagedError.
func (x *Index) Ascend(from Key, visit func(Entry) bool) error {
	v := x.version()
	var cursors []*cursor // the earliest last
	advance := func(c *cursor) (err error) {
		for ok := true; ok; {
			if c.at, ok, err = c.next(); ok && !v.watermarks.cover(c.at.LogOffset, c.at.Key) {
				i, _ := slices.BinarySearchFunc(cursors, c, func(a, b *cursor) int { return b.at.compare(a.at.Key) })
				cursors = slices.Insert(cursors, i, c)
				break
			}
		}
		return err
	}
	for _, r := range v.runs {
		c, err := v.seek(r, from)
		if c != nil && err == nil {
			err = advance(c)
		}
		if err != nil {
			return err
		}
	}
	last := Last
	for len(cursors) > 0 {
		c := cursors[len(cursors)-1]
		cursors = cursors[:len(cursors)-1]
		// A timer that is being relocated is in the index twice for a moment.
		if c.at.Key != last && !visit(c.at) {
			return nil
		}
		last = c.at.Key
		if err := advance(c); err != nil {
			return err
		}
	}
	return nil
}

// seek returns a cursor that starts at a key, or nil for a run that has been relocated.
func (v version) seek(r *run, from Key) (c *cursor, err error) {
	v.mu.Lock()
	inMemory, state := r.tree, r.RunState
	v.mu.Unlock()
	if v.watermarks.cover(state.LastOffset, Last) {
		return nil, nil
	}
	if inMemory != nil {
		return seekInTree(inMemory, from), nil
	}
	var b block
	read := func(i int) (Entry, error) {
		if err := v.load(&b, state, i/blockEntries); err != nil {
			return Entry{}, err
		}
		return b.entry(i % blockEntries), nil
	}
	i := state.Swept + sort.Search(state.Entries-state.Swept, func(n int) bool {
		e, failure := read(state.Swept + n)
		err = cmp.Or(err, failure)
		return err != nil || e.compare(from) >= 0
	})
	return &cursor{next: func() (Entry, bool, error) {
		if i == state.Entries {
			return Entry{}, false, nil
		}
		e, err := read(i)
		i++
		return e, err == nil, err
	}}, err
}

func seekInTree(t *tree, from Key) *cursor {
	entries := t.Iter() // A tree without locks needs no release.
	ok := entries.Seek(Entry{Key: from})
	return &cursor{next: func() (Entry, bool, error) {
		if !ok {
			return Entry{}, false, nil
		}
		e := entries.Item()
		ok = entries.Next()
		return e, true, nil
	}}
}
