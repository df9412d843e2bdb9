package segment

import (
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	tileSize   = 512 << 10
	tilesAhead = 4
	// tileGrace keeps a tile that was read ahead for its reader, who may be slow.
	tileGrace = time.Second
	// tileGap is denseGap for the active segment, whose tiles stay for less long than a page cache's pages.
	tileGap = 16 << 10
)

// A tile is durable bytes of one segment, as a plain file holds them.
type tile struct {
	bytes []byte
	start int64
	// loaded is closed once bytes and sound are set.
	loaded chan struct{}
	sound  bool

	pins     int
	idleFrom time.Time
}

// A tileCache is to the active segment, and to packed ones, what the page cache is to the rest: it
// lets the readers of all queues share large reads. Whoever finds all tiles in use reads for itself.
type tileCache struct {
	mu      sync.Mutex
	buffer  *disk.Buffer
	all     []*tile
	byStart map[int64]*tile
	pins    int
	closed  bool
	loads   sync.WaitGroup
}

// CacheReads gives Fill size bytes for a cache, which take up memory once used. It comes before any Fill.
func (l *Log) CacheReads(size int64) (err error) {
	c := &l.tiles
	if size < tileSize {
		return nil
	}
	if c.buffer, err = disk.NewBuffer(int(size)); err != nil {
		return err
	}
	c.byStart = map[int64]*tile{}
	for rest := c.buffer.Bytes; len(rest) >= tileSize; rest = rest[tileSize:] {
		c.all = append(c.all, &tile{bytes: rest[:0:tileSize], start: -1})
	}
	return nil
}

// pin returns the tile at start, or nil. With mayAdd it may return a fresh one, which the caller must load.
func (c *tileCache) pin(start int64, mayAdd, ahead bool) (t *tile, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t = c.byStart[start]
	if t != nil && ahead || t == nil && !mayAdd || c.closed {
		return nil, false
	}
	now := time.Now()
	if fresh = t == nil; fresh {
		for _, old := range c.all {
			if old.pins == 0 && !old.idleFrom.After(now) && (t == nil || old.idleFrom.Before(t.idleFrom)) {
				t = old
			}
		}
		if t == nil {
			return nil, false
		}
		delete(c.byStart, t.start)
		c.byStart[start], t.start, t.loaded = t, start, make(chan struct{})
	}
	if t.idleFrom = now; ahead {
		t.idleFrom = now.Add(tileGrace)
	}
	t.pins++
	c.pins++
	return t, fresh
}

func (c *tileCache) release(tiles ...*tile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range tiles {
		if t.pins--; t.pins == 0 && !t.sound {
			delete(c.byStart, t.start)
			t.start, t.idleFrom = -1, time.Time{}
		}
	}
	c.pins -= len(tiles)
	c.freeIfUnused()
}

func (c *tileCache) close() {
	c.loads.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.freeIfUnused()
}

func (c *tileCache) freeIfUnused() {
	if c.closed && c.pins == 0 && c.buffer != nil {
		c.buffer.Free()
		c.buffer = nil
	}
}

func (f *file) tileAt(offset int64) (start, end int64) {
	start = offset - (offset-f.start)%tileSize
	return start, min(start+tileSize, f.end)
}

func (l *Log) loadTile(t *tile, f *file, pacer *pacer) {
	u := l.newUnpacker(pacer)
	defer u.release()
	start, end := f.tileAt(t.start)
	t.bytes = t.bytes[:end-start]
	t.sound = u.read(f, t.bytes, start) == nil // after a failure each reader tries for itself, and gets the error
	close(t.loaded)
}

// tileFor returns the loaded tile that holds offset, pinned for the lease, or nil.
func (l *Log) tileFor(f *file, offset int64, mayLoad bool, lease *Lease) (*tile, error) {
	start, end := f.tileAt(offset)
	if n := len(lease.tiles); n > 0 && lease.tiles[n-1].start == start && lease.tiles[n-1].sound {
		return lease.tiles[n-1], nil
	}
	t, fresh := l.tiles.pin(start, false, false)
	if t == nil && mayLoad && end <= l.durable.Load() {
		if err := l.admit(lease); err != nil {
			return nil, err
		}
		t, fresh = l.tiles.pin(start, true, false)
	}
	if t == nil {
		return nil, nil
	}
	if lease.cache, lease.tiles = &l.tiles, append(lease.tiles, t); fresh {
		l.loadTile(t, f, l.pacerOf(lease))
	}
	if <-t.loaded; !t.sound {
		return nil, nil
	}
	return t, nil
}

// fillTiled finds as many of the run's first frames as it can in tiles.
func (l *Log) fillTiled(f *file, run []Slot, lease *Lease) (found int, err error) {
	gap := int64(tileGap)
	if f.packed {
		gap = denseGap
	}
	dense := len(run) > 1 && meanGap(run) <= gap
	for ; found < len(run); found++ {
		s := &run[found]
		var frame []byte
		for len(frame) < s.Size {
			at := s.Offset + int64(len(frame))
			t, err := l.tileFor(f, at, dense, lease)
			if t == nil {
				return found, err
			}
			switch part := t.bytes[at-t.start:]; {
			case frame == nil && len(part) >= s.Size:
				frame = part[:s.Size:s.Size]
			case frame == nil:
				frame = lease.Scratch(s.Size)[:len(part):s.Size]
				copy(frame, part)
			default:
				frame = append(frame, part[:min(len(part), s.Size-len(frame))]...)
			}
		}
		if !l.id.Secrets.valid(frame, s.Offset) {
			return found, nil
		}
		s.Frame = frame
	}
	if dense {
		l.loadAhead(f, run[len(run)-1].end()-1, l.pacerOf(lease))
	}
	return found, nil
}

func (l *Log) loadAhead(f *file, offset int64, pacer *pacer) {
	_, next := f.tileAt(offset)
	for n := 0; n < tilesAhead && next < f.end && pacer.debt() == 0; n++ {
		start, end := f.tileAt(next)
		if next = end; end > l.durable.Load() {
			return
		}
		if t, _ := l.tiles.pin(start, true, true); t != nil {
			l.tiles.loads.Go(func() {
				l.loadTile(t, f, pacer)
				l.tiles.release(t)
			})
		}
	}
}
