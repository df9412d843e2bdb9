package segment

import (
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	cacheBlockSize = 512 << 10
	// A reader's blocks ahead take an eighth of the cache, within these bounds. One read starts no more than the lower.
	minBlocksAhead, maxBlocksAhead = 4, 12
	// readAheadGrace protects a block that was read ahead from eviction, since its reader may be slow.
	readAheadGrace = time.Second
	// activeDenseGap is denseGap for the active segment. It is smaller because the read cache is smaller than the page cache.
	activeDenseGap = 16 << 10
)

// A cacheBlock is durable bytes of one segment, as a plain file would hold them.
type cacheBlock struct {
	bytes []byte
	start int64 // a log offset, or -1
	// loaded is closed once bytes and ok are set.
	loaded chan struct{}
	ok     bool

	pins int
	// lastUsed orders eviction. After a read-ahead it lies in the future.
	lastUsed time.Time
}

func (b *cacheBlock) isLoaded() bool {
	select {
	case <-b.loaded:
		return true
	default:
		return false
	}
}

// A blockCache is the read cache. It does for the active segment, for compressed ones and for a backlog beside a busy writer what the
// page cache does otherwise: it lets the readers of all queues share large reads. A reader that finds all blocks pinned reads for itself.
type blockCache struct {
	mu      sync.Mutex
	buffer  *disk.Buffer
	all     []*cacheBlock
	byStart map[int64]*cacheBlock
	pins    int
	closed  bool
}

func (c *blockCache) allocate(size int64) (err error) {
	if size < cacheBlockSize {
		return nil
	}
	if c.buffer, err = disk.NewBuffer(int(size)); err != nil {
		return err
	}
	c.byStart = map[int64]*cacheBlock{}
	for rest := c.buffer.Bytes; len(rest) >= cacheBlockSize; rest = rest[cacheBlockSize:] {
		c.all = append(c.all, &cacheBlock{bytes: rest[:0:cacheBlockSize], start: -1})
	}
	return nil
}

// A pinMode says which blocks pin may return.
type pinMode int

const (
	pinCached    pinMode = iota // only one that is in the cache
	pinAny                      // that, or else a fresh one
	pinReadAhead                // only a fresh one
)

// pin returns the block at start, or nil. The caller must load a fresh block, and release any.
func (c *blockCache) pin(start int64, mode pinMode) (b *cacheBlock, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b = c.byStart[start]
	fresh = b == nil
	if c.closed || fresh && mode == pinCached || !fresh && mode == pinReadAhead {
		return nil, false
	}
	now := time.Now()
	if fresh {
		if b = c.leastRecentlyUsed(now); b == nil {
			return nil, false
		}
		delete(c.byStart, b.start)
		c.byStart[start], b.start, b.loaded = b, start, make(chan struct{})
	}
	b.lastUsed = now
	if mode == pinReadAhead {
		b.lastUsed = now.Add(readAheadGrace)
	}
	b.pins++
	c.pins++
	return b, fresh
}

func (c *blockCache) leastRecentlyUsed(now time.Time) (oldest *cacheBlock) {
	for _, b := range c.all {
		if b.pins == 0 && !b.lastUsed.After(now) && (oldest == nil || b.lastUsed.Before(oldest.lastUsed)) {
			oldest = b
		}
	}
	return oldest
}

func (c *blockCache) release(blocks ...*cacheBlock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range blocks {
		b.pins--
		if b.pins == 0 && !b.ok {
			delete(c.byStart, b.start)
			b.start, b.lastUsed = -1, time.Time{}
		}
	}
	c.pins -= len(blocks)
	c.freeIfUnused()
}

func (c *blockCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.freeIfUnused()
}

func (c *blockCache) freeIfUnused() {
	if c.closed && c.pins == 0 && c.buffer != nil {
		c.buffer.Free()
		c.buffer = nil
	}
}

// cacheBlockAt returns the log offsets of the cache block that holds offset.
func cacheBlockAt(f *file, offset int64) (start, end int64) {
	start = f.alignDown(offset, cacheBlockSize)
	return start, min(start+cacheBlockSize, f.end)
}

// fillCached finds as many of the run's first frames as it can in the read cache. It loads blocks only for a dense run.
func (r *Reader) fillCached(f *file, run []Slot, lease *Lease) (found int, err error) {
	gap := int64(activeDenseGap)
	if f.compressed || r.isMappable(f) {
		gap = denseGap
	}
	dense := isDense(run, gap)
	var located int
	for ; located < len(run); located++ {
		s := &run[located]
		if s.Frame, err = r.cachedFrame(f, s, dense, lease); s.Frame == nil {
			break
		}
	}
	found = r.verify(run[:located])
	if dense && found == len(run) {
		r.loadAhead(f, run[len(run)-1].end()-1, r.throttleOf(lease))
	}
	return found, err
}

// cachedFrame returns the bytes that the read cache has for a slot, unchecked, or nil.
func (r *Reader) cachedFrame(f *file, s *Slot, mayLoad bool, lease *Lease) (frame []byte, err error) {
	for len(frame) < s.Size {
		at := s.Offset + int64(len(frame))
		b, err := r.blockFor(f, at, mayLoad, lease)
		if b == nil {
			return nil, err
		}
		switch part := b.bytes[at-b.start:]; {
		case frame == nil && len(part) >= s.Size:
			frame = part[:s.Size:s.Size]
		case frame == nil: // a frame that spans blocks has to be copied
			frame = lease.Scratch(s.Size)[:0:s.Size]
			fallthrough
		default:
			frame = append(frame, part[:min(len(part), s.Size-len(frame))]...)
		}
	}
	return frame, nil
}

// blockFor returns the loaded block that holds offset, pinned for the lease, or nil.
func (r *Reader) blockFor(f *file, offset int64, mayLoad bool, lease *Lease) (*cacheBlock, error) {
	start, end := cacheBlockAt(f, offset)
	if n := len(lease.blocks); n > 0 && lease.blocks[n-1].start == start && lease.blocks[n-1].ok {
		return lease.blocks[n-1], nil
	}
	// This comes first, so that a block which another reader has just begun to load is either found or still wanted.
	mayLoad = mayLoad && !lease.NoWait && r.isLoadable(f, start, end, r.throttleOf(lease))
	b, fresh := r.cache.pin(start, pinCached)
	if b == nil && mayLoad {
		if err := r.throttleOf(lease).admit(lease); err != nil {
			return nil, err
		}
		b, fresh = r.cache.pin(start, pinAny)
	}
	if b == nil {
		return nil, nil
	}
	if lease.NoWait && !b.isLoaded() {
		r.cache.release(b)
		return nil, wait.ErrWouldBlock
	}
	lease.cache, lease.blocks = &r.cache, append(lease.blocks, b)
	if fresh {
		f.raiseCachedEnd(end)
		r.load(b, f, r.throttleOf(lease))
	}
	<-b.loaded
	if !b.ok {
		return nil, nil
	}
	return b, nil
}

func (r *Reader) isLoadable(f *file, start, end int64, throttle *throttle) bool {
	if r.isMappable(f) {
		return r.prefersCache(f, start, throttle)
	}
	return end <= r.log.durable.Load()
}

func (r *Reader) load(b *cacheBlock, f *file, throttle *throttle) {
	start, end := cacheBlockAt(f, b.start)
	b.bytes = b.bytes[:end-start]
	b.ok = r.log.readAt(f, b.bytes, start, throttle) == nil // after a failure each reader tries for itself, and gets the error
	close(b.loaded)
}

// loadAhead loads the durable blocks after the one that holds offset, in the background.
func (r *Reader) loadAhead(f *file, offset int64, throttle *throttle) {
	_, next := cacheBlockAt(f, offset)
	ahead, started := min(max(len(r.cache.all)/8, minBlocksAhead), maxBlocksAhead), 0
	for n := 0; n < ahead && started < minBlocksAhead && next < f.end; n++ {
		start, end := cacheBlockAt(f, next)
		next = end
		if !r.isLoadable(f, start, end, throttle) {
			continue
		}
		if throttle.debt() > 0 {
			return
		}
		if b, _ := r.cache.pin(start, pinReadAhead); b != nil {
			started++
			f.raiseCachedEnd(end)
			r.readAheads.Go(func() {
				r.load(b, f, throttle)
				r.cache.release(b)
			})
		}
	}
}
