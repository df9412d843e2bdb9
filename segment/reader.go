package segment

import (
	"slices"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// denseGap is the widest mean distance between frames at which it pays to
	// read everything between them too, for the readers of other queues.
	denseGap = 64 << 10
	// mergeGap is the widest gap that one direct read spans.
	mergeGap = disk.BlockSize
	// maxMappings bounds the page tables that readers of a backlog keep alive.
	maxMappings = 32
)

// A Reader reads what has been written in full. It is safe for concurrent use.
type Reader struct {
	log      *Log
	mappings *mapped.Cache
	loaders  [maxLoaders]loader
	cache    blockCache
	throttle throttle
	// readAheads counts the goroutines that are loading a window or a block.
	readAheads sync.WaitGroup
}

func newReader(l *Log) *Reader {
	return &Reader{log: l, mappings: mapped.NewCache(l.disk, maxMappings, windowSize), throttle: throttle{created: time.Now()}}
}

// SetCacheSize gives the read cache size bytes, which take up memory only once used. Call it once, before any read.
func (r *Reader) SetCacheSize(size int64) error { return r.cache.allocate(size) }

// SetColdRate sets how many bytes a second throttled reads may fetch, or with 0 no limit. Call it before any read.
func (r *Reader) SetColdRate(bytesPerSecond int64) { r.throttle.setRate(bytesPerSecond) }

// NoteCommit takes the time of an fsync or a durable write that has just ended. Throttled reads yield to commits that they slow down.
func (r *Reader) NoteCommit(took time.Duration) { r.throttle.noteCommit(took) }

func (r *Reader) close() {
	r.readAheads.Wait()
	r.cache.close()
	r.mappings.Close()
}

func (r *Reader) throttleOf(lease *Lease) *throttle {
	if lease.Throttled {
		return &r.throttle
	}
	return nil
}

// A Slot asks for one frame.
type Slot struct {
	Offset int64
	Size   int
	// Frame is nil until the frame is found.
	Frame Frame
}

func (s *Slot) end() int64 { return s.Offset + int64(s.Size) }

// fitsIn reports whether a frame of the slot's size could end in f.
func (s *Slot) fitsIn(f *file) bool {
	return s.Size >= FrameHeaderSize && s.Size <= MaxBatchSize && s.end() <= f.end
}

// isDense is true of two or more slots whose mean distance is within gap.
func isDense(run []Slot, gap int64) bool {
	gaps := int64(0)
	for i := 1; i < len(run); i++ {
		gaps += run[i].Offset - run[i-1].end()
	}
	return len(run) > 1 && gaps/int64(len(run)-1) <= gap
}

// ReadCounts says how many frames each path served.
type ReadCounts struct{ Mapped, Cached, Direct int }

// Fill reads the frames of slots, which are in log order. It leaves nil those that
// have expired or fail their checksum. There are three paths:
//
//	close together, in a sealed plain segment   views of the page cache, through a mapping
//	close together, in any other segment        views of the read cache
//	scattered                                   direct reads, in one batch for each segment
//
// The active segment is written around the page cache, so it is never read through it.
// Beside a busy writer, the first readers of a cold sealed segment get the read cache too.
func (r *Reader) Fill(slots []Slot, lease *Lease) (ReadCounts, error) {
	var counts ReadCounts
	for len(slots) > 0 {
		f := r.log.find(slots[0].Offset)
		n := 0
		for f != nil && n < len(slots) && slots[n].fitsIn(f) && (n == 0 || slots[n].Offset >= slots[n-1].end()) {
			n++
		}
		if n == 0 {
			slots = slots[1:]
			continue
		}
		run := slots[:n]
		mappable := r.isMappable(f)
		var found int
		var err error
		if !mappable || r.triesCache(f, run, lease) {
			found, err = r.fillCached(f, run, lease)
			counts.Cached += found
		}
		if rest := run[found:]; mappable && err == nil && (len(rest) == 1 || isDense(rest, denseGap)) {
			found, err = r.fillMapped(f, rest, lease)
			counts.Mapped += found
		}
		if err != nil {
			return counts, err
		}
		// A frame that failed its checksum in a cache is also read again from the device.
		found, err = r.fillDirect(f, run, lease)
		if err != nil && (lease.NoWait || !f.expired.Load()) {
			return counts, err
		}
		counts.Direct += found
		slots = slots[n:]
	}
	return counts, nil
}

// isMappable is true of a sealed plain segment.
func (r *Reader) isMappable(f *file) bool { return !f.compressed && f.end <= r.log.durable.Load() }

// prefersCache reports whether the read cache should load a mappable segment from an offset on, and not the page cache.
// Its reads are small and cost next to no CPU time, so they suit a busy writer. But it is small too,
// so what it has loaded once and lost is left to the page cache, which all later readers then share.
func (r *Reader) prefersCache(f *file, offset int64, throttle *throttle) bool {
	return len(r.cache.all) > 0 && offset >= f.cachedEnd.Load() && throttle.writerIsBusy()
}

// triesCache reports whether the read cache may have a run of a mappable segment, or should load it.
func (r *Reader) triesCache(f *file, run []Slot, lease *Lease) bool {
	offset := run[0].Offset
	if r.prefersCache(f, offset, r.throttleOf(lease)) {
		return isDense(run, denseGap) && !r.isInPageCache(f, offset, lease)
	}
	return offset < f.cachedEnd.Load()
}

// verify returns how many of the run's first frames are valid, and empties the other slots. A fault in a mapping counts as damage.
func (r *Reader) verify(run []Slot) (valid int) {
	_ = mapped.Guard(func() {
		for valid < len(run) && r.log.id.Secrets.valid(run[valid].Frame, run[valid].Offset) {
			valid++
		}
	})
	for i := valid; i < len(run); i++ {
		run[i].Frame = nil
	}
	return valid
}

// fillDirect reads the run from the device, from its first empty slot on.
func (r *Reader) fillDirect(f *file, run []Slot, lease *Lease) (found int, err error) {
	first := slices.IndexFunc(run, func(s Slot) bool { return s.Frame == nil })
	if first < 0 {
		return 0, nil
	}
	if lease.NoWait {
		return 0, wait.ErrWouldBlock
	}
	run = run[first:]
	l, throttle := r.log, r.throttleOf(lease)
	if err := throttle.admit(lease); err != nil {
		return 0, err
	}
	reads, size := planReads(f, run, lease)
	defer clear(reads)
	if f.compressed || l.patches.overlap(f, run[0].Offset, run[len(run)-1].end()) {
		reader := l.newFileReader(throttle)
		defer reader.release()
		for i := 0; i < len(reads) && err == nil; i++ {
			err = reader.read(f, reads[i].Buf, f.start+reads[i].Offset)
		}
	} else {
		err = throttle.read(size, func() error { return l.disk.ReadBatch(f.path, reads) })
	}
	for i := range run {
		if s := &run[i]; err == nil && l.id.Secrets.valid(s.Frame, s.Offset) {
			found++
		} else {
			s.Frame = nil
		}
	}
	return found, err
}

// planReads merges neighbouring slots into aligned reads, and points each slot at the memory that will hold its frame.
func planReads(f *file, run []Slot, lease *Lease) (reads []disk.Op, size int) {
	lease.reads = lease.reads[:0]
	for len(run) > 0 {
		n := 1
		for n < len(run) && run[n].Offset-run[n-1].end() <= mergeGap {
			n++
		}
		from := disk.AlignDown(run[0].Offset)
		blocks := lease.Scratch(int(disk.AlignUp(run[n-1].end()) - from))
		lease.reads = append(lease.reads, disk.Op{Buf: blocks, Offset: from - f.start})
		for i := range n {
			s := &run[i]
			s.Frame = blocks[s.Offset-from:][:s.Size:s.Size]
		}
		run, size = run[n:], size+len(blocks)
	}
	return lease.reads, size
}

// SizeAt returns the size that the frame at offset announces, or 0 if no frame
// seems to start there. Only Fill can confirm it.
func (r *Reader) SizeAt(offset int64, lease *Lease) (int, error) {
	f := r.log.find(offset)
	if f == nil || offset+FrameHeaderSize > f.end {
		return 0, nil
	}
	from := disk.AlignDown(offset)
	blocks := lease.Scratch(int(disk.AlignUp(offset+FrameHeaderSize) - from))
	if err := r.log.readAt(f, blocks, from, nil); err != nil && !f.expired.Load() {
		return 0, err
	}
	if header := blocks[offset-from:]; r.log.id.Secrets.hasMarker(header) {
		return Frame(header).Size(), nil
	}
	return 0, nil
}

// ReadRaw returns the durable bytes of a range as they are, valid or not. It stops
// at the segment's end, and after MaxBatchSize bytes.
func (r *Reader) ReadRaw(wanted Range) ([]byte, error) {
	f := r.log.find(wanted.From)
	if f == nil {
		return nil, ErrExpired
	}
	base, end := disk.AlignDown(wanted.From), min(wanted.To, f.end, wanted.From+MaxBatchSize)
	if end <= wanted.From {
		return nil, nil
	}
	blocks := disk.Aligned(int(disk.AlignUp(end) - base))
	err := r.log.readAt(f, blocks, base, nil)
	if f.expired.Load() {
		return nil, ErrExpired
	}
	return blocks[wanted.From-base : end-base], err
}
