package segment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A backup reads another process's log without its help, and makes of it what a
// crash could have left. It takes the files for plain bytes, and relies on two rules:
//
//   - A file loses its segment's name before it is reused or cut, and one that is pinned
//     is then only unlinked. So the files that a backup pins at its start stay whole.
//   - A batch says only of earlier bytes that they are durable. So the files that are
//     still being written are read backwards, and the copy has all that it claims to have.

// maxPinAttempts bounds how often the files may change under the few calls that pin them.
const maxPinAttempts = 100

// A Backup copies the log of a store that may be running. It changes nothing there.
type Backup struct {
	From, To       *disk.Disk
	FromDir, ToDir string
	// Pace is told of the bytes that were read. It may wait.
	Pace func(ctx context.Context, bytes int) error
	// Progress is told what fraction of the log has been copied.
	Progress func(fraction float64)

	source, target *Log
	// pinned are the segments that have yet to be copied.
	pinned       []pinnedFile
	done, total  int64
	piece, again []byte
}

type pinnedFile struct {
	disk.File
	start, size int64
	growing     bool
}

// Run gives the copy the source's identity, but an Incarnation of its own.
func (b *Backup) Run(ctx context.Context) (err error) {
	b.source, b.target = newLog(b.From, b.FromDir, 0), newLog(b.To, b.ToDir, 0)
	b.piece, b.again = disk.Aligned(copyPieceSize), disk.Aligned(copyPieceSize)
	defer b.unpin(0)
	m, err := b.pin()
	for attempt := 1; errors.Is(err, fs.ErrNotExist) && attempt < maxPinAttempts; attempt++ {
		m, err = b.pin()
	}
	if err != nil {
		return err
	}
	if err := b.To.MkdirAll(b.target.dir); err != nil {
		return err
	}
	if err := b.copyPatches(m); err != nil {
		return err
	}
	// The end goes first, so that the copy is of this moment. Then the oldest, whose space retention wants soonest.
	if growing := slices.IndexFunc(b.pinned, func(f pinnedFile) bool { return f.growing }); growing >= 0 {
		slices.Reverse(b.pinned[:growing])
	} else {
		slices.Reverse(b.pinned)
	}
	for last := len(b.pinned) - 1; last >= 0; last-- {
		if err := b.copy(ctx, b.pinned[last]); err != nil {
			return err
		}
		b.unpin(last)
	}
	// A start may cut the log's end, and write something else there.
	if now, _, err := readManifest(b.From, b.source.manifestPath); err != nil {
		return err
	} else if now.Epoch != m.Epoch || now.Incarnation != m.Incarnation {
		return errors.New("the broker started, or changed its role, during the backup: run it again")
	}
	m.Incarnation = random64()
	return errors.Join(b.To.SyncDir(b.target.dir), disk.ReplaceWith(b.To, b.target.manifestPath, slices.Repeat(encodeSheet(m), 2)))
}

// pin returns the manifest, with all its segments pinned.
func (b *Backup) pin() (m manifest, err error) {
	b.unpin(0)
	if m, _, err = readManifest(b.From, b.source.manifestPath); err != nil || m.Start == m.Limit {
		return m, err
	}
	names, err := b.From.List(b.source.dir)
	if err != nil {
		return m, err
	}
	b.total = 0
	for _, name := range names {
		start, ok := disk.ParseNumberedName(name)
		if !ok || start < m.Start || start >= m.Limit {
			continue
		}
		f, err := b.From.OpenPinned(b.source.path(start))
		if err != nil {
			return m, err
		}
		size, err := f.Size()
		if last := len(b.pinned) - 1; last >= 0 {
			b.pinned[last].growing = start > m.Durable
		}
		if b.pinned, b.total = append(b.pinned, pinnedFile{f, start, size, m.Limit > m.Durable}), b.total+size; err != nil {
			return m, err
		} else if size%disk.BlockSize != 0 {
			return m, fmt.Errorf("%w: %s has %d bytes, which no segment has", ErrCorrupt, f.Name(), size)
		}
	}
	// A listing may miss a name that changes meanwhile. Any other hole is found when the copy is opened.
	if len(b.pinned) == 0 || b.pinned[0].start != m.Start {
		return m, fmt.Errorf("segment %s: %w", b.source.path(m.Start), fs.ErrNotExist)
	}
	return m, nil
}

func (b *Backup) unpin(from int) {
	for _, f := range b.pinned[from:] {
		_ = f.Close() // it was only read
	}
	b.pinned = b.pinned[:from]
}

func (b *Backup) copy(ctx context.Context, from pinnedFile) error {
	return disk.With(b.To, b.target.path(from.start), disk.Create|disk.Direct, func(to disk.File) error {
		if err := to.Allocate(from.size); err != nil {
			return err
		}
		for done := int64(0); done < from.size; done += copyPieceSize {
			size, at := min(from.size-done, copyPieceSize), done
			if from.growing {
				at = from.size - done - size
			}
			piece, err := b.read(ctx, from, at, int(size))
			if err == nil && piece != nil {
				_, err = to.WriteAt(piece, at)
			}
			if err != nil {
				return err
			}
			b.done += size
			b.Progress(float64(b.done) / float64(b.total))
		}
		return to.Sync()
	})
}

// read returns nil for zeros. It goes around the page cache, as the writer does. One read has no order
// within it, so a piece that may be growing is read until it stays the same, as it does once it is full.
func (b *Backup) read(ctx context.Context, f pinnedFile, at int64, size int) ([]byte, error) {
	for reads := 1; ctx.Err() == nil; reads++ {
		b.piece, b.again = b.again, b.piece
		piece := b.piece[:size]
		if n, err := f.ReadAt(piece, at); errors.Is(err, io.EOF) {
			clear(piece[n:]) // a packed file has lost its unused end
		} else if err != nil {
			return nil, fmt.Errorf("read %s at offset %d: %w", f.Name(), at, err)
		}
		if isZero(piece) { // it claims nothing, and was most likely never on the device
			return nil, nil
		}
		if !f.growing || reads > 1 && bytes.Equal(piece, b.again[:size]) {
			return piece, b.Pace(ctx, reads*size)
		}
	}
	return nil, ctx.Err()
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
	names, err := l.disk.List(l.dir)
	for _, name := range names {
		if start, _ := disk.ParseNumberedName(name); start >= l.currentManifest().Limit {
			err = errors.Join(err, l.disk.RemoveAll(filepath.Join(l.dir, name)))
		}
	}
	return errors.Join(err, l.disk.SyncDir(l.dir))
}
