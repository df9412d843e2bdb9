package segment

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// maxLead is the most room that is kept prepared ahead of the writer.
const maxLead = 512 << 20

// ErrFull means that the disk has no room for another segment.
var ErrFull = errors.New("the disk is full")

// HoldBack sets how much room, beyond the usual, is kept prepared for a snapshot.
func (l *Log) HoldBack(bytes int64) { l.heldBack.Store(bytes) }

// HeldBack is what HoldBack set.
func (l *Log) HeldBack() int64 { return l.heldBack.Load() }

// Demand asks for segments up to offset, and well beyond.
func (l *Log) Demand(offset int64) {
	if offset += max(min(l.segmentSize, maxLead), 2*l.HeldBack()); offset > l.Limit() {
		l.demand.Advance(offset)
		l.demanded.Raise()
	}
}

// Demanded signals that NeedsSegment may have become true.
func (l *Log) Demanded() <-chan struct{} { return l.demanded }

// NeedsSegment reports whether Prepare is due.
func (l *Log) NeedsSegment() bool { return l.demand.Load() > l.Limit() }

// AwaitLimit waits until segments are prepared up to offset. While Prepare
// keeps failing it returns that error instead.
func (l *Log) AwaitLimit(ctx context.Context, offset int64) error {
	l.demand.Advance(offset)
	l.demanded.Raise()
	return l.limit.Wait(ctx, offset)
}

// RefuseWaits makes AwaitLimit fail from now on, for when nobody prepares any more.
func (l *Log) RefuseWaits(err error) { l.limit.Fail(err) }

// Prepare adds a segment to the end of the log, from an expired one if it can.
// The file gets its name only when it is whole, and takes data only once the
// manifest lists it, so that rollover is a mere handover.
func (l *Log) Prepare() error {
	next := l.newFile(l.Limit(), l.segmentSize, l.fileSize(), l.Compression != Off)
	next.noteStored(next.start+HeaderSize, HeaderSize)
	err := l.makeFile(next)
	if err == nil {
		// If this fails the manifest may list the file all the same, so the file stays.
		err = l.updateManifest(func(m *manifest) { m.Limit = next.end })
	}
	if disk.IsFull(err) {
		err = fmt.Errorf("%w: no room for another segment of %s: %w", ErrFull, humanize.IBytes(uint64(l.segmentSize)), err)
	}
	if l.limit.Fail(err); err != nil {
		return err
	}
	files := append(slices.Clip(*l.files.Load()), next)
	l.files.Store(&files)
	l.limit.Advance(next.end)
	return nil
}

// fileSize is that of new segments.
func (l *Log) fileSize() int64 {
	if l.Compression != Off {
		return capacity(l.segmentSize)
	}
	return l.segmentSize
}

func (l *Log) makeFile(f *file) error {
	path, mode := f.path+disk.TempSuffix, disk.Create
	if reused := l.takeSpare(); reused != "" {
		path, mode = reused, disk.Writable
	}
	header := segmentHeader{Identity: l.id, Start: f.start, Size: l.fileSize(), Span: l.segmentSize}
	header.Identity.Magic = segmentMagic
	err := disk.With(l.disk, path, mode|disk.Direct, func(file disk.File) error {
		if err := file.Allocate(header.Size); err != nil {
			return err
		}
		if _, err := file.WriteAt(encodeSheet(header), 0); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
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

// tidy deals with the files that a crash left half made or half expired.
func (l *Log) tidy() error {
	if err := l.disk.MkdirAll(l.dir); err != nil {
		return err
	}
	for _, name := range l.strays {
		path := filepath.Join(l.dir, name)
		start, numbered := disk.ParseNumberedName(strings.TrimSuffix(name, spareSuffix))
		var err error
		switch {
		// After Seed the log may come to a spare's old offsets again, where what it holds would pass its checksums.
		case filepath.Ext(name) == disk.TempSuffix, numbered && start >= l.Start():
			err = l.disk.RemoveAll(path)
		case numbered:
			err = l.addSpare(path, nil)
		}
		if err != nil {
			return err
		}
	}
	l.strays = nil
	return l.disk.SyncDir(filepath.Dir(l.dir))
}
