// Package lease has the state of one group in one queue under POP, and the changes by which the log records it.
//
// A window is the ranges of offsets that the group is not done with. Its last range, the tail, has no end:
// those messages have never been given out. Every other range is leased to a consumer until a deadline.
//
//	done      leased    done   leased        tail
//	········[=========]······[========][-------------->
//
// A change says what a range is from now on, whatever it was. So a change can be repeated, a snapshot is just
// more changes, and one that is lost to damage makes messages come again instead of hiding them.
package lease

import (
	"iter"
	"math"

	"github.com/tidwall/btree"
)

// End is where the tail ends.
const End = math.MaxInt64

// A Lease hides messages from their group. The zero value hides nothing.
type Lease struct {
	// LeasedAt tells this lease from every other of the same messages. Both times are in Unix milliseconds.
	LeasedAt, Deadline int64
	// Attempts counts how often the messages have been given out.
	Attempts int32
	// Holder is the broker's number for a client whose leases it renews. It is not stored.
	Holder uint32
}

// A Range is the offsets From up to To, which share a lease.
type Range struct {
	From, To int64
	Lease
}

// Len counts the offsets.
func (r Range) Len() int64 { return r.To - r.From }

// IsTail reports whether the range has no end.
func (r Range) IsTail() bool { return r.To == End }

// A Window always has a tail. It is not safe for concurrent use.
type Window struct{ ranges *btree.BTreeG[Range] }

// NewWindow returns the window of a group that has had no message.
func NewWindow() Window {
	w := Window{btree.NewBTreeGOptions(func(a, b Range) bool { return a.To < b.To }, btree.Options{NoLocks: true, Degree: 16})}
	w.ranges.Set(Range{To: End})
	return w
}

// Copy takes constant time. It counts as a change of w, though others may go on reading w.
func (w Window) Copy() Window { return Window{w.ranges.Copy()} }

// Len counts the ranges.
func (w Window) Len() int { return w.ranges.Len() }

// First is the range with the lowest offset that is not done.
func (w Window) First() Range {
	r, _ := w.ranges.Min()
	return r
}

// Tail is the last range.
func (w Window) Tail() Range {
	r, _ := w.ranges.Max()
	return r
}

// From returns the range that has an offset below End or, if that offset is done, the next.
func (w Window) From(offset int64) (next Range) {
	w.ranges.Ascend(Range{To: offset + 1}, func(r Range) bool {
		next = r
		return false
	})
	return next
}

// All yields the ranges in order. The window must not change meanwhile.
func (w Window) All() iter.Seq[Range] { return w.ranges.Scan }

// An Index hears of each range that enters or leaves a window.
type Index interface {
	Add(Range)
	Remove(Range)
}

// Apply makes a change, and tells index unless that is nil.
func (w Window) Apply(c Change, index Index) {
	if c.Op == Drop {
		c = Restart(0)[0]
	}
	put := func(r Range) {
		if r.From < r.To {
			w.ranges.Set(r)
			if index != nil {
				index.Add(r)
			}
		}
	}
	for at := c.From; at < c.To; {
		old := w.From(at)
		if old.From >= c.To {
			break
		}
		w.ranges.Delete(old)
		if index != nil {
			index.Remove(old)
		}
		put(Range{old.From, c.From, old.Lease})
		put(Range{c.To, old.To, old.Lease})
		at = old.To
	}
	if c.Op == Set {
		put(c.Range)
	}
}

// Changes returns those that turn any window into this one. Applied to this one, no prefix of them changes it.
func (w Window) Changes() []Change {
	changes, done := make([]Change, 0, w.Len()+1), int64(0)
	for r := range w.All() {
		if done < r.From {
			changes = append(changes, Finish(done, r.From))
		}
		changes, done = append(changes, Change{Set, r}), r.To
	}
	return changes
}
