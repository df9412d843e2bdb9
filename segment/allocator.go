package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// maxLead bounds the lead of one segment that the Allocator keeps ahead of the writer.
const maxLead = 512 << 20

// ErrFull means that the disk has no room for another segment.
var ErrFull = errors.New("the disk is full")

// An Allocator adds segments to the log's end and takes them from its start. It works ahead of
// the writer, so that a rollover waits for nothing and a full disk is found before the space is needed.
//
// It has no goroutine of its own. One goroutine of the caller's runs Preallocate,
// Expire, Shrink, FreeSpares and SpareSize. The other methods are safe for concurrent use.
type Allocator struct {
	log *Log
	// demand is the offset up to which segments are wanted.
	demand   wait.Watermark
	demanded wait.Signal
	headroom atomic.Int64
	spares   []*spare
}

// SetHeadroom sets how much extra space stays preallocated, for the snapshot that retention writes before it can free any.
func (a *Allocator) SetHeadroom(bytes int64) {
	// It is set for every batch and seldom changes. A store would take its cache line from the appends that read it.
	if a.headroom.Load() != bytes {
		a.headroom.Store(bytes)
	}
}

// Headroom is what SetHeadroom set.
func (a *Allocator) Headroom() int64 { return a.headroom.Load() }

// keepAheadOf asks for segments up to well beyond the writer's offset.
func (a *Allocator) keepAheadOf(offset int64) {
	lead := max(min(a.log.segmentSize, maxLead), 2*a.Headroom())
	if offset+lead > a.log.Limit() {
		a.demand.Advance(offset + lead)
		a.demanded.Raise()
	}
}

// Demanded signals that NeedsSegment may have become true.
func (a *Allocator) Demanded() <-chan struct{} { return a.demanded }

// NeedsSegment reports whether Preallocate is due.
func (a *Allocator) NeedsSegment() bool { return a.demand.Load() > a.log.Limit() }

// AwaitLimit waits until segments are preallocated up to offset. While
// Preallocate keeps failing, it returns that error instead.
func (a *Allocator) AwaitLimit(ctx context.Context, offset int64) error {
	a.demand.Advance(offset)
	a.demanded.Raise()
	return a.log.limit.Wait(ctx, offset)
}

// FailWaits makes AwaitLimit return err. Call it once no goroutine runs Preallocate any more.
func (a *Allocator) FailWaits(err error) { a.log.limit.Fail(err) }

// Preallocate adds a segment to the end of the log, and reuses a spare file for it if it can.
// The file gets its name only when it is complete, and takes data only once the manifest lists it.
func (a *Allocator) Preallocate() error {
	l := a.log
	next := newFile(l.path(l.Limit()), l.Limit(), l.segmentSize, a.fileSize(), l.Compression != Off)
	next.setStored(next.firstBatch(), HeaderSize)
	err := a.create(next)
	if err == nil {
		// If this fails the manifest may list the file all the same, so the file stays.
		err = l.Manifest.update(func(m *manifestState) { m.Limit = next.end })
	}
	if disk.IsFull(err) {
		err = fmt.Errorf("%w: no room for another segment of %s: %w", ErrFull, humanize.IBytes(uint64(l.segmentSize)), err)
	}
	l.limit.Fail(err) // nil clears an earlier failure
	if err != nil {
		return err
	}
	files := append(slices.Clip(l.segments()), next)
	l.files.Store(&files)
	l.limit.Advance(next.end)
	return nil
}

// fileSize is the size of a new segment's file.
func (a *Allocator) fileSize() int64 { return fileSize(a.log.segmentSize, a.log.Compression != Off) }

func (a *Allocator) create(f *file) error {
	l := a.log
	path, mode := f.path+disk.TempSuffix, disk.Create
	if reused := a.takeSpare(); reused != "" {
		path, mode = reused, disk.Writable
	}
	err := disk.With(l.disk, path, mode|disk.Direct, func(file disk.File) error {
		if err := file.Allocate(f.size.Load()); err != nil {
			return err
		}
		if err := writeAndSync(file, f.header(l.id), 0); err != nil {
			return err
		}
		return file.DropCache()
	})
	if err == nil {
		err = l.disk.Rename(path, f.path)
	}
	if err != nil {
		// A failed fallocate may keep all the space that it got.
		return errors.Join(err, l.disk.RemoveAll(path))
	}
	return l.disk.SyncDir(l.dir)
}

// Shrink truncates the sealed compressed segments to the space that they use.
func (a *Allocator) Shrink() error {
	l := a.log
	r := l.newFileReader(nil)
	defer r.release()
	for _, f := range l.segments() {
		full := fileSize(f.span(), true)
		durable := l.durable.Load()
		if !f.compressed || f.size.Load() < full || f.end > durable {
			continue
		}
		// Without a watermark beyond it, damage to the file's last batch would look as if the file had been cut short.
		if l.Manifest.Durable() < f.end {
			if err := l.Manifest.AdvanceDurable(durable); err != nil {
				return err
			}
		}
		// If an earlier process filled the file, the end of its chunks has to be looked up.
		last, _, err := r.endOfChunks(f, f.end)
		if err != nil {
			return err
		}
		f.stored.Store(min(f.stored.Load(), last.maxPosition(f.end), full-disk.BlockSize))
		size := disk.AlignUp(f.stored.Load())
		if err := truncate(l.disk, f.path, size); err != nil {
			return err
		}
		f.size.Store(size)
	}
	return nil
}

func truncate(fs disk.FS, path string, size int64) error {
	return disk.With(fs, path, disk.Writable, func(f disk.File) error { return f.Truncate(size) })
}
