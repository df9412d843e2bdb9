package lease

import (
	"math/rand/v2"
	"slices"
	"testing"
)

const modelSize = 40

// A model has the lease of each offset, or nil if it is done.
type model [modelSize]*Lease

func modelOf(w Window) (m model) {
	for r := range w.All() {
		for offset := r.From; offset < min(r.To, modelSize); offset++ {
			m[offset] = &r.Lease
		}
	}
	return m
}

func (m model) equal(other model) bool {
	return slices.EqualFunc(m[:], other[:], func(a, b *Lease) bool { return a == b || a != nil && b != nil && *a == *b })
}

type rangeSet map[Range]bool

func (s rangeSet) Add(r Range)    { s[r] = true }
func (s rangeSet) Remove(r Range) { delete(s, r) }

func randomChange(random *rand.Rand) Change {
	from := random.Int64N(modelSize - 8)
	r := Range{From: from, To: from + 1 + random.Int64N(7)}
	switch roll := random.IntN(40); {
	case roll == 0:
		return Change{Op: Drop}
	case roll == 1:
		return Restart(from)[0]
	case roll < 20:
		return Change{Done, r}
	}
	r.Lease = Lease{LeasedAt: random.Int64N(9), Deadline: random.Int64(), Attempts: random.Int32N(3)}
	return Change{Set, r}
}

func TestAWindowDoesWhatAnArrayWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	w, index := NewWindow(), rangeSet{{To: End}: true}
	want := modelOf(w)
	for range 5000 {
		c := randomChange(random)
		if parsed, rest, err := Parse(c.AppendTo(nil)); parsed != c || len(rest) > 0 || err != nil {
			t.Fatalf("%v came back from the log as %v (%v)", c, parsed, err)
		}
		earlier, wantEarlier := w.Copy(), want
		w.Apply(c, index)
		for offset := range int64(modelSize) {
			if inside := c.From <= offset && offset < c.To; c.Op == Drop || inside && c.Op == Set {
				want[offset] = &c.Lease
			} else if inside {
				want[offset] = nil
			}
		}
		if !modelOf(w).equal(want) || !w.Tail().IsTail() || !modelOf(earlier).equal(wantEarlier) {
			t.Fatalf("after %v the window is %v, and its copy %v", c, w.Changes(), earlier.Changes())
		}
		if len(index) != w.Len() || slices.ContainsFunc(slices.Collect(w.All()), func(r Range) bool { return !index[r] }) {
			t.Fatalf("after %v the index has %v, and the window %v", c, index, w.Changes())
		}
	}
}

func TestASnapshotRebuildsAnyWindowAndMayBeCutOff(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		w, other := NewWindow(), NewWindow()
		for range 20 {
			w.Apply(randomChange(random), nil)
			other.Apply(randomChange(random), nil)
		}
		want := slices.Collect(w.All())
		for _, c := range w.Changes() {
			w.Apply(c, nil)
			other.Apply(c, nil)
			if got := slices.Collect(w.All()); !slices.Equal(got, want) {
				t.Fatalf("a part of its own snapshot turned %v into %v", want, got)
			}
		}
		if got := slices.Collect(other.All()); !slices.Equal(got, want) {
			t.Fatalf("the snapshot of %v gave %v", want, got)
		}
	}
}

func TestParseRejectsWhatWouldBreakAWindow(t *testing.T) {
	for name, b := range map[string][]byte{
		"no tail":       Finish(0, End).AppendTo(nil),
		"a leased tail": Change{Set, Range{0, End, Lease{Attempts: 1}}}.AppendTo(nil),
		"empty":         Finish(3, 3).AppendTo(nil),
		"negative":      Finish(-1, 3).AppendTo(nil),
		"cut short":     Restart(1)[0].AppendTo(nil)[:MaxSize-1],
		"unknown":       {9},
	} {
		if c, _, err := Parse(b); err == nil {
			t.Errorf("%s: got %v", name, c)
		}
	}
}
