package segment

import (
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
)

const (
	// denseGap is the widest mean distance between frames at which reading
	// everything between them, for the other queues' readers, pays.
	denseGap = 64 << 10
	// mergeGap is the widest gap that one direct read spans.
	mergeGap = disk.BlockSize

	readAheadStretch   = 2 << 20
	readAheadStretches = 4
	// readAheadSeconds is how long a stretch is assumed to stay in the page cache.
	readAheadSeconds = 10
)

// A Slot asks for one frame.
type Slot struct {
	Offset int64
	Size   int
	// Frame is nil until the frame is found.
	Frame Frame
}

func (s *Slot) end() int64 { return s.Offset + int64(s.Size) }

// A Lease keeps the frames that Fill found valid. The zero value is ready, and
// reusing one saves allocations.
type Lease struct {
	// Paced makes Fill keep to the limit on cold reads, and make way for the writer. Release clears it.
	Paced    bool
	admitted bool

	views   []view
	cache   *tileCache
	tiles   []*tile
	scratch []byte
	used    int
	reads   []disk.Op
}

type view struct {
	file    *file
	mapping *mapped.File
}

// maxKeptScratch bounds the memory that a released Lease holds on to.
const maxKeptScratch = 1 << 20

// Release invalidates the frames.
func (l *Lease) Release() {
	for _, v := range l.views {
		v.mapping.Release()
		v.file.readers.Add(-1)
	}
	if len(l.tiles) > 0 {
		l.cache.release(l.tiles...)
		l.tiles = l.tiles[:0]
	}
	clear(l.views)
	l.views, l.used, l.Paced, l.admitted = l.views[:0], 0, false, false
	if len(l.scratch) > maxKeptScratch {
		l.scratch = nil
	}
}

// Scratch returns size bytes, aligned for direct I/O, that last until Release.
func (l *Lease) Scratch(size int) []byte {
	whole := int(disk.AlignUp(int64(size)))
	if l.used+whole > len(l.scratch) {
		l.scratch, l.used = disk.Aligned(max(whole, min(2*len(l.scratch), maxKeptScratch))), 0
	}
	l.used += whole
	return l.scratch[l.used-whole:][:size]
}

// ReadCounts says how many frames each path served.
type ReadCounts struct{ Mapped, Cached, Direct int }

// Fill reads the frames of slots, which are in log order and were written in
// full. It leaves nil those that have expired or fail their checksum.
//
// Frames that lie close together are views: of the page cache for a plain segment that is sealed,
// and else of tiles. The active segment is written around the page cache, so it is never
// read through it. The rest are read from the device, in one batch for each segment.
func (l *Log) Fill(slots []Slot, lease *Lease) (counts ReadCounts, err error) {
	for len(slots) > 0 {
		f := l.find(slots[0].Offset)
		n := 0
		for f != nil && n < len(slots) && f.holds(&slots[n]) && (n == 0 || slots[n].Offset >= slots[n-1].end()) {
			n++
		}
		if n == 0 {
			slots = slots[1:]
			continue
		}
		run := slots[:n]
		var found int
		if f.packed || f.end > l.durable.Load() {
			found, err = l.fillTiled(f, run, lease)
			counts.Cached += found
		} else if f.worthMapping(run) {
			found, err = l.fillMapped(f, run, lease)
			counts.Mapped += found
		}
		if err != nil {
			return counts, err
		}
		// What failed through a cache gets a second opinion from the device.
		direct, err := l.fillDirect(f, run, lease)
		if err != nil && !f.expired.Load() {
			return counts, err
		}
		counts.Direct += direct
		slots = slots[n:]
	}
	return counts, nil
}

func (f *file) holds(s *Slot) bool {
	return s.Size >= FrameHeaderSize && s.Size <= MaxBatchSize && s.end() <= f.end
}

func (f *file) worthMapping(run []Slot) bool {
	if len(run) == 1 {
		return isRecent(f.readAhead[(run[0].Offset-f.start)/readAheadStretch].Load(), time.Now().Unix())
	}
	return meanGap(run) <= denseGap
}

func meanGap(run []Slot) int64 {
	gaps := int64(0)
	for i := 1; i < len(run); i++ {
		gaps += run[i].Offset - run[i-1].end()
	}
	return gaps / int64(len(run)-1)
}

func isRecent(then, now int64) bool { return now-then < readAheadSeconds }

func (l *Log) fillMapped(f *file, run []Slot, lease *Lease) (found int, err error) {
	f.readers.Add(1)
	mapping, err := l.mappings.Acquire(f.path, int(f.end-f.start))
	if err != nil {
		f.readers.Add(-1)
		return 0, nil
	}
	lease.views = append(lease.views, view{f, mapping})
	if f.expired.Load() {
		l.mappings.Forget(f.path)
		return 0, nil
	}
	from, to := int(run[0].Offset-f.start), int(run[len(run)-1].end()-f.start)
	if len(run) > 1 {
		if err := l.keepAhead(f, mapping, from, to, lease); err != nil {
			return 0, err
		}
	}
	if f.prefault(mapping, from, to) != nil {
		return 0, nil
	}
	_ = mapped.Guard(func() { // after a fault the remaining slots stay nil
		for i := range run {
			s := &run[i]
			if b := mapping.Bytes()[s.Offset-f.start:][:s.Size:s.Size]; l.id.Secrets.valid(b, s.Offset) {
				s.Frame = b
				found++
			}
		}
	})
	return found, nil
}

// prefault takes the page faults in a system call, where they stall no Go processor. A stretch
// that is in memory is taken whole, which spares the readers of the other queues that call.
func (f *file) prefault(region disk.Region, from, to int) error {
	now := time.Now().Unix()
	for i := from / readAheadStretch; i*readAheadStretch < to; i++ {
		start, end := i*readAheadStretch, min((i+1)*readAheadStretch, len(region.Bytes()))
		if now-f.prefaulted[i].Load() <= 1 {
			continue
		}
		whole := to-from > denseGap && region.Resident(start, end-start)
		if !whole {
			start, end = max(start, from), min(end, to)
		}
		if err := region.Prefault(start, end-start); err != nil {
			return err
		} else if whole {
			f.prefaulted[i].Store(now)
		}
	}
	return nil
}

// keepAhead has the kernel read what follows, once for all the readers of a backlog.
func (l *Log) keepAhead(f *file, region disk.Region, from, to int, lease *Lease) error {
	now, size, pacer := time.Now().Unix(), len(region.Bytes()), l.pacerOf(lease)
	for i := from / readAheadStretch; i < to/readAheadStretch+readAheadStretches && i*readAheadStretch < size; i++ {
		then, start, end := f.readAhead[i].Load(), i*readAheadStretch, min((i+1)*readAheadStretch, size)
		if isRecent(then, now) {
			continue
		}
		cold := !region.Resident(start, end-start)
		if cold && start >= to && pacer.debt() > 0 {
			break
		} else if cold && start < to {
			if err := l.admit(lease); err != nil {
				return err
			}
		}
		if !f.readAhead[i].CompareAndSwap(then, now) || !cold {
			continue
		}
		for at := start; at < end; at += coldPiece {
			_ = pacer.read(min(coldPiece, end-at), func() error { // whoever needs these bytes meets the error again
				if region.ReadAhead(at, min(coldPiece, end-at)); pacer.besideWriter() {
					return region.Prefault(at, min(coldPiece, end-at))
				}
				return nil
			})
		}
	}
	return nil
}

func (l *Log) fillDirect(f *file, run []Slot, lease *Lease) (found int, err error) {
	first := slices.IndexFunc(run, func(s Slot) bool { return s.Frame == nil })
	if first < 0 {
		return 0, nil
	}
	run = run[first:]
	if err := l.admit(lease); err != nil {
		return 0, err
	}
	reads, size := lease.reads[:0], 0
	for first := 0; first < len(run); {
		from, last := disk.AlignDown(run[first].Offset), first
		for last+1 < len(run) && run[last+1].Offset-run[last].end() <= mergeGap {
			last++
		}
		blocks := lease.Scratch(int(disk.AlignUp(run[last].end()) - from))
		reads = append(reads, disk.Op{Buf: blocks, Offset: from - f.start})
		for size += len(blocks); first <= last; first++ {
			s := &run[first]
			s.Frame = blocks[s.Offset-from:][:s.Size:s.Size]
		}
	}
	if f.packed || l.patches.touch(f, run[0].Offset, run[len(run)-1].end()) {
		u := l.newUnpacker(l.pacerOf(lease))
		defer u.release()
		for i := 0; i < len(reads) && err == nil; i++ {
			err = u.read(f, reads[i].Buf, f.start+reads[i].Offset)
		}
	} else {
		err = l.pacerOf(lease).read(size, func() error { return l.disk.ReadBatch(f.path, reads) })
	}
	clear(reads)
	lease.reads = reads
	for i := range run {
		if s := &run[i]; err == nil && l.id.Secrets.valid(s.Frame, s.Offset) {
			found++
		} else {
			s.Frame = nil
		}
	}
	return found, err
}

// readPlain fills b with the file's own bytes, from the position that offset has in a plain segment.
func (l *Log) readPlain(f *file, b []byte, offset int64, pacer *pacer) error {
	var reads []disk.Op
	for piece := range slices.Chunk(b, coldPiece) {
		reads, offset = append(reads, disk.Op{Buf: piece, Offset: offset - f.start}), offset+int64(len(piece))
	}
	together := len(reads)
	if pacer.besideWriter() {
		together = 1
	}
	for ops := range slices.Chunk(reads, max(together, 1)) {
		size := (len(ops)-1)*coldPiece + len(ops[len(ops)-1].Buf)
		if err := pacer.read(size, func() error { return l.disk.ReadBatch(f.path, ops) }); err != nil {
			return err
		}
	}
	return nil
}

// SizeAt returns the size that the frame at offset announces, or 0 if no frame
// seems to start there. Only Fill can confirm it.
func (l *Log) SizeAt(offset int64, lease *Lease) (int, error) {
	f := l.find(offset)
	if f == nil || offset+FrameHeaderSize > f.end {
		return 0, nil
	}
	from := disk.AlignDown(offset)
	blocks := lease.Scratch(int(disk.AlignUp(offset+FrameHeaderSize) - from))
	u := l.newUnpacker(nil)
	defer u.release()
	if err := u.read(f, blocks, from); err != nil && !f.expired.Load() {
		return 0, err
	}
	if header := blocks[offset-from:]; l.id.Secrets.marks(header) {
		return Frame(header).Size(), nil
	}
	return 0, nil
}
