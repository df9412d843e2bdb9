package flush

import (
	"math"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// minChunks leaves the writer two chunks when readers have pinned their half.
const minChunks = 4

// A chunk holds a stretch of the log: first as a write buffer, then as a cache.
type chunk struct {
	buffer *disk.Buffer
	bytes  []byte
	// base is the log offset of bytes[0]. The chunk holds the frames in [first, held).
	base, first, held int64
	// used is the end of the chunk's last batch, under the pipeline's lock.
	used int64
	pins int
}

func (c *chunk) end() int64 { return c.base + int64(len(c.bytes)) }

func (c *chunk) slice(from, to int64) []byte { return c.bytes[from-c.base : to-c.base : to-c.base] }

// A tailCache is the chunks. Readers may pin half of them, and beyond that get
// copies, so no reader can ever hold up a writer.
type tailCache struct {
	chunkSize int

	mu     sync.Mutex
	unused []*chunk
	live   []*chunk // oldest first
	pinned int
	closed bool
}

func newTailCache(size, chunkSize int) (*tailCache, error) {
	t := &tailCache{chunkSize: chunkSize}
	for range max(size/chunkSize, minChunks) {
		buffer, err := disk.NewBuffer(chunkSize)
		if err != nil {
			t.close()
			return nil, err
		}
		t.unused = append(t.unused, &chunk{buffer: buffer, bytes: buffer.Bytes})
	}
	return t, nil
}

// next returns a chunk for the log from offset on. If none is free yet, it
// says how far applied must advance to free one.
func (t *tailCache) next(offset, applied int64) (c *chunk, needApplied int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.unused); n > 0 {
		c, t.unused = t.unused[n-1], t.unused[:n-1]
	} else {
		i := slices.IndexFunc(t.live, func(c *chunk) bool { return c.pins == 0 })
		if c = t.live[i]; c.used > applied {
			return nil, c.used
		}
		t.live = slices.Delete(t.live, i, i+1)
	}
	if n := len(t.live); n > 0 {
		t.live[n-1].held = offset
	}
	c.base, c.first, c.used, c.held = disk.AlignDown(offset), offset, 0, math.MaxInt64
	t.live = append(t.live, c)
	return c, 0
}

func (t *tailCache) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range slices.Concat(t.unused, t.live) {
		if c.pins == 0 {
			c.buffer.Free()
		}
	}
	t.unused, t.live, t.closed = nil, nil, true
}

// Pins keep views of the tail valid. The zero value is ready.
type Pins struct {
	cache  *tailCache
	chunks []*chunk
}

// Release invalidates the views.
func (p *Pins) Release() {
	if len(p.chunks) == 0 {
		return
	}
	t := p.cache
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range p.chunks {
		if c.pins--; c.pins == 0 {
			if t.pinned--; t.closed {
				c.buffer.Free()
			}
		}
	}
	p.chunks = p.chunks[:0]
}

// Fill finds, among slots that are applied and in log order, the newest ones
// in the write buffers. It returns how many at the start it did not find.
func (p *Pipeline) Fill(slots []segment.Slot, pins *Pins, lease *segment.Lease) (missing int) {
	t := p.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	pins.cache, missing = t, len(slots)
	for i := len(t.live) - 1; i >= 0 && missing > 0; i-- {
		c, end := t.live[i], missing
		for missing > 0 && c.holds(&slots[missing-1]) {
			missing--
		}
		if missing == end {
			continue
		}
		size := 0
		for j := missing; j < end; j++ {
			s := &slots[j]
			s.Frame = c.slice(s.Offset, s.Offset+int64(s.Size))
			size += s.Size
		}
		if !t.pin(c, pins) {
			copyOut(slots[missing:end], lease.Scratch(size))
		}
	}
	return missing
}

func (c *chunk) holds(s *segment.Slot) bool {
	return s.Size >= segment.FrameHeaderSize && s.Offset >= c.first && s.Offset+int64(s.Size) <= min(c.held, c.end())
}

func (t *tailCache) pin(c *chunk, pins *Pins) bool {
	if c.pins == 0 {
		if t.pinned >= (len(t.live)+len(t.unused))/2 {
			return false
		}
		t.pinned++
	}
	c.pins++
	pins.chunks = append(pins.chunks, c)
	return true
}

func copyOut(slots []segment.Slot, into []byte) {
	for i := range slots {
		n := copy(into, slots[i].Frame)
		slots[i].Frame, into = into[:n:n], into[n:]
	}
}
