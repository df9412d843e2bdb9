package flush

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// minBuffers leaves the writer two buffers when readers have pinned their half.
const minBuffers = 4

// A writeBuffer holds a range of the log: first for the writer, then for readers until it is reused.
type writeBuffer struct {
	memory *disk.Buffer
	bytes  []byte
	// base is the log offset of bytes[0]. The buffer's frames begin at first. They end
	// before successor, where the next buffer's begin, which is MaxInt64 for the newest.
	base, first, successor int64
	// used is the end of the buffer's last batch. The batcher's lock guards it.
	used int64
	pins int
}

func (b *writeBuffer) end() int64 { return b.base + int64(len(b.bytes)) }

func (b *writeBuffer) framesEnd() int64 { return min(b.successor, b.end()) }

func (b *writeBuffer) slice(from, to int64) []byte {
	return b.bytes[from-b.base : to-b.base : to-b.base]
}

func (b *writeBuffer) holds(s *segment.Slot) bool {
	return s.Size >= segment.FrameHeaderSize && s.Offset >= b.first && s.Offset+int64(s.Size) <= b.framesEnd()
}

// A TailCache owns the write buffers, and serves reads from them. Readers may pin half
// of the buffers and get copies beyond that, so no reader can ever hold up the writer.
type TailCache struct {
	bufferSize int
	// start is where the oldest buffer's frames begin. It lets the readers of a backlog pass without the lock.
	start atomic.Int64

	mu     sync.Mutex
	unused []*writeBuffer
	live   []*writeBuffer // oldest first
	pinned int            // buffers that have pins
	closed bool
}

func newTailCache(size, bufferSize int) (*TailCache, error) {
	t := &TailCache{bufferSize: bufferSize}
	for range max(size/bufferSize, minBuffers) {
		memory, err := disk.NewBuffer(bufferSize)
		if err != nil {
			t.close()
			return nil, err
		}
		t.unused = append(t.unused, &writeBuffer{memory: memory, bytes: memory.Bytes})
	}
	return t, nil
}

// nextBuffer returns a buffer for the log from offset on, and evicts the oldest unpinned one for it.
// If that one is still needed for a write, it returns nil, and how far applied must advance to free it.
func (t *TailCache) nextBuffer(offset, applied int64) (b *writeBuffer, needApplied int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.unused); n > 0 {
		b, t.unused = t.unused[n-1], t.unused[:n-1]
	} else {
		i := slices.IndexFunc(t.live, func(b *writeBuffer) bool { return b.pins == 0 })
		b = t.live[i]
		if b.used > applied {
			return nil, b.used
		}
		t.live = slices.Delete(t.live, i, i+1)
	}
	if n := len(t.live); n > 0 {
		t.live[n-1].successor = offset
	}
	b.base, b.first, b.used, b.successor = disk.AlignDown(offset), offset, 0, math.MaxInt64
	t.live = append(t.live, b)
	t.start.Store(t.live[0].first)
	return b, 0
}

// close frees the buffers. The last Release frees one that is pinned.
func (t *TailCache) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range slices.Concat(t.unused, t.live) {
		if b.pins == 0 {
			b.memory.Free()
		}
	}
	t.unused, t.live, t.closed = nil, nil, true
}

// Fill takes slots that are applied and in log order, and fills the newest ones
// from the write buffers. It returns how many at the start it did not find.
func (t *TailCache) Fill(slots []segment.Slot, pins *Pins, lease *segment.Lease) (missing int) {
	missing = len(slots)
	if missing == 0 || slots[missing-1].Offset < t.start.Load() {
		return missing
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := len(t.live) - 1; i >= 0 && missing > 0; i-- {
		b, end, size := t.live[i], missing, 0
		for ; missing > 0 && b.holds(&slots[missing-1]); missing-- {
			s := &slots[missing-1]
			s.Frame = b.slice(s.Offset, s.Offset+int64(s.Size))
			size += s.Size
		}
		if missing < end && !t.pin(b, pins) {
			copyOut(slots[missing:end], lease.Scratch(size))
		}
	}
	return missing
}

func copyOut(slots []segment.Slot, into []byte) {
	for i := range slots {
		n := copy(into, slots[i].Frame)
		slots[i].Frame, into = into[:n:n], into[n:]
	}
}

// CopyBatches fills a range from the write buffers, up to limit, which is a batch boundary that has been
// submitted. It reports whether they still had the range's start. Into has segment.MaxBatchSize bytes.
func (t *TailCache) CopyBatches(s *segment.BatchRange, limit int64, into []byte) bool {
	var pins Pins
	defer pins.Release()
	t.mu.Lock()
	i := slices.IndexFunc(t.live, func(b *writeBuffer) bool { return b.first <= s.Offset && s.Offset < b.framesEnd() })
	if i < 0 {
		t.mu.Unlock()
		return false
	}
	b := t.live[i]
	batches := b.slice(s.Offset, min(limit, s.SegmentEnd, b.framesEnd()))
	// Without a pin, only the lock keeps the buffer from being reused during the copy.
	if t.pin(b, &pins) {
		t.mu.Unlock()
	} else {
		defer t.mu.Unlock()
	}
	s.Bytes = into[:copy(into, batches)]
	return true
}

// pin fails if half of the buffers are pinned already, and b is not among them.
func (t *TailCache) pin(b *writeBuffer, pins *Pins) bool {
	if b.pins == 0 {
		if t.pinned >= (len(t.live)+len(t.unused))/2 {
			return false
		}
		t.pinned++
	}
	b.pins++
	pins.cache, pins.buffers = t, append(pins.buffers, b)
	return true
}

// Pins keep views of the tail valid. The zero value is ready.
type Pins struct {
	cache   *TailCache
	buffers []*writeBuffer
}

// Release invalidates the views.
func (p *Pins) Release() {
	if len(p.buffers) == 0 {
		return
	}
	t := p.cache
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range p.buffers {
		b.pins--
		if b.pins > 0 {
			continue
		}
		t.pinned--
		if t.closed {
			b.memory.Free()
		}
	}
	p.buffers = p.buffers[:0]
}
