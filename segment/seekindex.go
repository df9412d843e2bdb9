package segment

import "sync/atomic"

const (
	// placeBits gives room for the pages of 16 GiB of log, in 2 MiB.
	placeBits    = 18
	positionBits = 37
)

// places remembers where the pages of packed segments begin in their files. Each
// page has one slot, which it shares with the pages that are a multiple of 16 GiB away.
type places struct {
	slots atomic.Pointer[[1 << placeBits]atomic.Uint64]
}

func slotOf(offset int64) (slot, tag uint64) {
	page := uint64(offset / pageSize)
	return page % (1 << placeBits), page >> placeBits << positionBits
}

func (p *places) note(f *file, c chunk, position int64) {
	if (c.offset-f.start)%pageSize != 0 {
		return
	}
	if p.slots.Load() == nil {
		p.slots.CompareAndSwap(nil, new([1 << placeBits]atomic.Uint64))
	}
	slot, tag := slotOf(c.offset)
	p.slots.Load()[slot].Store(tag | uint64(position))
}

// forget is for when nobody is reading.
func (p *places) forget() { p.slots.Store(nil) }

// nearest looks for a known page, from the one at offset on, in ever longer steps.
func (p *places) nearest(f *file, offset, step int64) (place, bool) {
	slots := p.slots.Load()
	for n := int64(0); slots != nil && f.start < offset+n*step && offset+n*step < f.end; n += n/4 + 1 {
		slot, tag := slotOf(offset + n*step)
		if position := slots[slot].Load() ^ tag; 0 < position && position < 1<<positionBits {
			return place{offset + n*step, int64(position)}, true
		}
	}
	return place{}, false
}

// atOrBefore returns a known place from which a walk comes by offset.
func (p *places) atOrBefore(f *file, offset int64) place {
	if known, ok := p.nearest(f, offset-(offset-f.start)%pageSize, -pageSize); ok {
		return known
	}
	return place{f.start + HeaderSize, HeaderSize}
}

// after returns a known place beyond offset, or else a guess at the file's end.
func (p *places) after(f *file, offset int64) place {
	if known, ok := p.nearest(f, offset-(offset-f.start)%pageSize+pageSize, pageSize); ok {
		return known
	}
	return place{max(f.storedOffset.Load(), offset+1), f.stored.Load()}
}
