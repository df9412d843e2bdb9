package segment

import "sync/atomic"

const (
	// seekSlotBits gives room for the pages of 16 GiB of log, in 2 MiB.
	seekSlotBits = 18
	positionBits = 37
)

// A seekPoint is a log offset in a compressed segment, and the file position of the first chunk from there on.
type seekPoint struct{ offset, position int64 }

// maxPosition bounds where the chunks below a later offset end, even if none of them shrank.
func (p seekPoint) maxPosition(offset int64) int64 {
	distance := max(offset-p.offset, 0)
	return p.position + distance + (distance/pageSize+2)*pageOverhead
}

// interpolate guesses the position of an offset between two seek points.
func interpolate(low, high seekPoint, offset int64) int64 {
	return low.position + int64(float64(high.position-low.position)*float64(offset-low.offset)/float64(high.offset-low.offset))
}

// A seekIndex caches the file positions at which pages of compressed segments begin, to shorten the search for them.
// Pages that are a multiple of 16 GiB apart share a slot, so a slot holds a tag above the position.
type seekIndex struct {
	slots atomic.Pointer[[1 << seekSlotBits]atomic.Uint64]
}

func seekSlot(offset int64) (slot, tag uint64) {
	page := uint64(offset / pageSize)
	return page % (1 << seekSlotBits), page >> seekSlotBits << positionBits
}

// add records a chunk's position, if the chunk begins a page.
func (x *seekIndex) add(f *file, c chunk, position int64) {
	if f.alignDown(c.offset, pageSize) != c.offset {
		return
	}
	if x.slots.Load() == nil {
		x.slots.CompareAndSwap(nil, new([1 << seekSlotBits]atomic.Uint64))
	}
	slot, tag := seekSlot(c.offset)
	x.slots.Load()[slot].Store(tag | uint64(position))
}

// clear must not run beside a read.
func (x *seekIndex) clear() { x.slots.Store(nil) }

// nearest looks for a known page, from the one at offset on, in ever larger multiples of step.
func (x *seekIndex) nearest(f *file, offset, step int64) (seekPoint, bool) {
	slots := x.slots.Load()
	for n := int64(0); slots != nil && f.start < offset+n*step && offset+n*step < f.end; n += n/4 + 1 {
		slot, tag := seekSlot(offset + n*step)
		if position := slots[slot].Load() ^ tag; 0 < position && position < 1<<positionBits {
			return seekPoint{offset + n*step, int64(position)}, true
		}
	}
	return seekPoint{}, false
}

// atOrBefore returns a known point that is not beyond offset. At worst that is the file's first chunk.
func (x *seekIndex) atOrBefore(f *file, offset int64) seekPoint {
	if known, ok := x.nearest(f, f.alignDown(offset, pageSize), -pageSize); ok {
		return known
	}
	return seekPoint{f.firstBatch(), HeaderSize}
}

// after returns a known point beyond offset, or else a guess at the file's end.
func (x *seekIndex) after(f *file, offset int64) seekPoint {
	if known, ok := x.nearest(f, f.alignDown(offset, pageSize)+pageSize, pageSize); ok {
		return known
	}
	return seekPoint{max(f.storedOffset.Load(), offset+1), f.stored.Load()}
}
