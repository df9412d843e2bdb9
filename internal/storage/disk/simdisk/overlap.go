package simdisk

import "slices"

// pageSize is that of the page cache. It is larger than a block, as with large folios or on some CPUs.
const pageSize = 16 << 10

// A span is a range of a file.
type span struct{ from, to int }

func (s span) pages() span {
	return span{s.from &^ (pageSize - 1), (s.to + pageSize - 1) &^ (pageSize - 1)}
}

func (s span) meets(other span) bool { return s.from < other.to && other.from < s.to }

// A flight is a write between its call and its effect.
type flight struct {
	span
	direct bool
	// stale are the pages that a buffered write has read meanwhile. Their write-back undoes this direct one.
	stale []span
}

func (f *flight) isUndoneAt(offset int) bool {
	return slices.ContainsFunc(f.stale, span{offset, offset + 1}.meets)
}

func (d *Device) beginWrite(n *inode, at span, direct bool) *flight {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := &flight{span: at, direct: direct}
	for _, other := range n.flights {
		d.counts.Overlapped++
		if direct && !other.direct {
			w.stale = append(w.stale, other.pages())
		} else if !direct && other.direct {
			other.stale = append(other.stale, at.pages())
		}
	}
	if last := n.lastWrite; last != nil && last.direct != direct && last.meets(at) {
		d.counts.Mixed++
	}
	n.flights, n.lastWrite = append(n.flights, w), w
	return w
}

func (d *Device) endWrite(n *inode, w *flight) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(n.flights, w)
	if i > 0 {
		d.counts.Reordered++
	}
	n.flights = slices.Delete(n.flights, i, i+1)
}
