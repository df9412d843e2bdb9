package segment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/disk"
)

// A backup reads another process's log without its help, and makes of it what a
// crash could have left. It takes the files for plain bytes, and relies on two rules:
//
//   - Retention moves the manifest's start before it touches a file, and only once
//     the log repeats what it needs of that file. So a file is whole if the start has not
//     passed it after it was read. If it has, the copy needs a later end.
//   - A batch says only of earlier bytes that they are durable. So the files that are
//     still being written are read backwards, and the copy has all that it claims to have.

// maxBackupRounds bounds how often retention may overtake a backup.
const maxBackupRounds = 16

// A Backup copies the log of a store that may be running. It changes nothing there, and takes no lock.
type Backup struct {
	From, To       *disk.Disk
	FromDir, ToDir string
	// Pace is called after each read, with its size. It may wait.
	Pace func(ctx context.Context, bytes int) error
	// Progress is told what fraction of the log has been copied.
	Progress func(fraction float64)

	source, target *Log
	first          manifest
	// The sealed segments from start to next have been copied.
	start, next  int64
	piece, again []byte
}

// An extent is the log offsets of one segment.
type extent struct{ start, end int64 }

// Run returns how much of the log's start expired before it could be copied.
// The copy has the source's identity, but an Incarnation of its own.
func (b *Backup) Run(ctx context.Context) (expired int64, err error) {
	b.source, b.target = newLog(b.From, b.FromDir, 0), newLog(b.To, b.ToDir, 0)
	b.piece, b.again = disk.Aligned(copyPieceSize), disk.Aligned(copyPieceSize)
	if b.first, _, err = readManifest(b.From, b.source.manifestPath); err != nil {
		return 0, err
	}
	if err := b.To.MkdirAll(b.target.dir); err != nil {
		return 0, err
	}
	b.start, b.next = b.first.Start, b.first.Start
	// The first round saves the oldest segments from retention, and leaves the end to the second.
	for round := range maxBackupRounds {
		m, whole, err := b.round(ctx, round > 0)
		if err != nil {
			return 0, err
		}
		if whole && round > 0 {
			m.Start, m.Incarnation = b.start, random64()
			return b.start - b.first.Start, errors.Join(b.To.SyncDir(b.target.dir), disk.ReplaceWith(b.To, b.target.manifestPath, slices.Repeat(encodeSheet(m), 2)))
		}
	}
	return 0, fmt.Errorf("retention overtook the copy %d times: let it read faster, or let the broker keep more", maxBackupRounds)
}

// round copies what the manifest now lists, and reports whether none of that expired meanwhile.
func (b *Backup) round(ctx context.Context, withEnd bool) (m manifest, whole bool, err error) {
	m, extents, err := b.list(ctx)
	if err != nil {
		return m, false, err
	}
	if m.Start > b.next {
		if err := b.startAt(m.Start); err != nil {
			return m, false, err
		}
	}
	extents = slices.DeleteFunc(extents, func(e extent) bool { return e.start < b.next })
	sealed := len(extents)
	if i := slices.IndexFunc(extents, func(e extent) bool { return e.end > m.Durable }); i >= 0 {
		sealed = i
	}
	if withEnd {
		for _, e := range slices.Backward(extents[sealed:]) {
			if kept, err := b.copy(ctx, e, true); !kept {
				return m, false, err
			}
		}
	}
	whole = true
	for _, e := range extents[:sealed] {
		kept, err := b.copy(ctx, e, false)
		if b.next = e.end; !kept && err == nil {
			whole, err = false, b.startAt(e.end)
		}
		if err != nil {
			return m, false, err
		}
		b.Progress(float64(b.next-b.first.Start) / float64(m.Limit-b.first.Start))
	}
	return m, whole, nil
}

// manifest reads the source's anew.
func (b *Backup) manifest() (manifest, error) {
	m, _, err := readManifest(b.From, b.source.manifestPath)
	// A start may cut the log's end, and write something else there.
	if err == nil && (m.Epoch != b.first.Epoch || m.Incarnation != b.first.Incarnation) {
		err = errors.New("the broker started, or changed its role, during the backup: run it again")
	}
	return m, err
}

// list returns a manifest and its segments.
func (b *Backup) list(ctx context.Context) (m manifest, extents []extent, err error) {
	var names []string
	for after := (manifest{Start: -1}); after.Start != m.Start; {
		if m, err = b.manifest(); err == nil {
			names, err = b.From.List(b.source.dir)
		}
		if err == nil {
			after, err = b.manifest()
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return m, nil, err
		}
	}
	end := m.Limit
	for _, name := range slices.Backward(names) {
		if start, ok := disk.ParseNumberedName(name); ok && m.Start <= start && start < end {
			extents, end = append(extents, extent{start, end}), start
		}
	}
	if slices.Reverse(extents); end != m.Start {
		return m, nil, fmt.Errorf("%w: segment %s is missing", ErrCorrupt, b.source.path(m.Start))
	}
	return m, extents, nil
}

// startAt gives up the copies below a segment that has been lost to retention.
func (b *Backup) startAt(start int64) error {
	b.start, b.next = start, start
	return b.target.removeOutside(start, math.MaxInt64)
}

func (l *Log) removeOutside(start, limit int64) error {
	names, err := l.disk.List(l.dir)
	for _, name := range names {
		if at, _ := disk.ParseNumberedName(name); at < start || at >= limit {
			err = errors.Join(err, l.disk.RemoveAll(filepath.Join(l.dir, name)))
		}
	}
	return err
}

// copy reports whether the segment was still the log's once it had been read.
func (b *Backup) copy(ctx context.Context, e extent, growing bool) (kept bool, err error) {
	copyErr := b.copyFile(ctx, b.source.path(e.start), b.target.path(e.start), growing)
	if m, err := b.manifest(); err != nil || m.Start > e.start {
		return false, err
	}
	return copyErr == nil, copyErr
}

func (b *Backup) copyFile(ctx context.Context, from, to string, growing bool) error {
	var size int64
	err := disk.With(b.From, from, 0, func(f disk.File) (err error) {
		size, err = f.Size()
		return err
	})
	if err != nil {
		return err
	} else if size == 0 || size%disk.BlockSize != 0 {
		return fmt.Errorf("%w: %s has %d bytes, which no segment has", ErrCorrupt, from, size)
	}
	return disk.With(b.To, to, disk.Create|disk.Direct, func(f disk.File) error {
		if err := f.Allocate(size); err != nil {
			return err
		}
		for done := int64(0); done < size; done += copyPieceSize {
			n := min(size-done, copyPieceSize)
			at := done
			if growing {
				at = size - done - n
			}
			piece, err := b.read(ctx, from, at, int(n), growing)
			if err == nil && !isZero(piece) {
				_, err = f.WriteAt(piece, at)
			}
			if err != nil {
				return err
			}
		}
		return f.Sync()
	})
}

// read goes around the page cache, as the writer does. One read has no order within
// it, so a piece that may be growing is read until it stays the same, as it does once it is full.
func (b *Backup) read(ctx context.Context, path string, at int64, size int, growing bool) ([]byte, error) {
	for repeated := false; ; repeated = true {
		b.piece, b.again = b.again, b.piece
		piece := b.piece[:size]
		if err := b.From.ReadBatch(path, []disk.Op{{Buf: piece, Offset: at}}); err != nil {
			return nil, err
		}
		if isZero(piece) { // it claims nothing, and was most likely never on the device
			return piece, ctx.Err()
		}
		if err := b.Pace(ctx, size); err != nil || !growing || repeated && bytes.Equal(piece, b.again[:size]) {
			return piece, err
		}
	}
}

// EndBackup ends a backup's log where a Replay did. Damage to its last batch can
// then not pass for a torn write, and the segments that were only prepared take no room.
func (l *Log) EndBackup(tail Tail) error {
	if err := l.Witness(tail.End); err != nil {
		return err
	}
	if err := l.Cut(tail.End); err != nil {
		return err
	}
	m := l.currentManifest()
	return errors.Join(l.removeOutside(m.Start, m.Limit), l.disk.SyncDir(l.dir))
}
