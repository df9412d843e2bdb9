package segment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A backup reads another process's log without its help. The result is a log that a crash
// could have left. It copies the files as plain bytes, and relies on two rules:
//
//   - A file loses its segment's name before it is reused or truncated, and one that is pinned
//     is then only unlinked. So the files that a backup pins at its start stay whole.
//   - A batch's durable watermark covers only earlier bytes. So the files that are still being
//     written are read backwards, and the copy has all that any watermark in it covers.

// maxPinAttempts bounds how often the files may change under the few calls that pin them.
const maxPinAttempts = 100

// A Backup copies the log of a store that may be running. It changes nothing there.
type Backup struct {
	From, To       *disk.Disk
	FromDir, ToDir string
	// Throttle is told how many bytes were read, and may wait.
	Throttle func(ctx context.Context, bytes int) error
	// Progress is told what fraction of the log has been copied.
	Progress func(fraction float64)

	source, target *Log
	// pinned are the segments that have yet to be copied.
	pinned      []pinnedFile
	done, total int64
	// piece and previous hold the last two reads.
	piece, previous []byte
}

type pinnedFile struct {
	disk.File
	start, size int64
	// growing says that the source may still be writing to the file.
	growing bool
}

// Run makes the copy. It has the source's identity, but an Incarnation of its own.
func (b *Backup) Run(ctx context.Context) (err error) {
	b.source, b.target = newLog(b.From, b.FromDir, 0), newLog(b.To, b.ToDir, 0)
	b.piece, b.previous = disk.Aligned(coldReadSize), disk.Aligned(coldReadSize)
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
	// The files are copied from the end of the list. The growing ones go first, newest first, so that the
	// backup is of this moment. The sealed ones follow oldest first, since retention wants their space soonest.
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
	// A new epoch may have truncated the log's end, and written something else there.
	now, _, err := b.source.Manifest.read()
	if err != nil {
		return err
	} else if now.Epoch != m.Epoch || now.Incarnation != m.Incarnation {
		return errors.New("the broker started, or changed its role, during the backup: run it again")
	}
	m.Identity.Features, m.Incarnation = now.Identity.Features, random64()
	return errors.Join(b.To.SyncDir(b.target.dir), b.target.Manifest.replace(m))
}

// pin returns the manifest, with all its segments pinned.
func (b *Backup) pin() (m manifestState, err error) {
	b.unpin(0)
	if m, _, err = b.source.Manifest.read(); err != nil || m.Start == m.Limit {
		return m, err
	}
	names, err := b.From.List(b.source.dir)
	if err != nil {
		return m, err
	}
	b.total = 0
	for _, name := range names {
		start, ok := disk.ParseNumberedName(name)
		if !ok || !m.lists(start) {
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
		b.pinned = append(b.pinned, pinnedFile{f, start, size, m.Limit > m.Durable})
		b.total += size
		if err != nil {
			return m, err
		}
		if size%disk.BlockSize != 0 {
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

// copyPatches copies the patches that the source has now.
func (b *Backup) copyPatches(m manifestState) error {
	source, target := newPatchSet(b.From, b.FromDir, m.Identity), newPatchSet(b.To, b.ToDir, m.Identity)
	if err := source.load(m); err != nil {
		return err
	}
	for _, start := range slices.Sorted(maps.Keys(source.all())) {
		content, err := disk.ReadFile(b.From, source.path(start), patchSize)
		if err == nil {
			err = target.put(start, content[:min(int64(len(content)), m.Durable-start)])
		} else if errors.Is(err, fs.ErrNotExist) {
			continue // its segment has just expired; the check of the copy reports the damage
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Backup) copy(ctx context.Context, from pinnedFile) error {
	return disk.With(b.To, b.target.path(from.start), disk.Create|disk.Direct, func(to disk.File) error {
		if err := to.Allocate(from.size); err != nil {
			return err
		}
		for done := int64(0); done < from.size; done += coldReadSize {
			size, at := min(from.size-done, coldReadSize), done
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

// read returns a piece of a file, or nil if it is all zeros. It goes around the page cache, as the writer does.
// The device may read a piece's sectors in any order, so a piece of a growing file is read until two reads agree.
func (b *Backup) read(ctx context.Context, f pinnedFile, at int64, size int) ([]byte, error) {
	for reads := 1; ctx.Err() == nil; reads++ {
		b.piece, b.previous = b.previous, b.piece
		piece := b.piece[:size]
		if n, err := f.ReadAt(piece, at); errors.Is(err, io.EOF) {
			clear(piece[n:]) // Shrink has truncated a compressed file
		} else if err != nil {
			return nil, fmt.Errorf("read %s at offset %d: %w", f.Name(), at, err)
		}
		if isZero(piece) { // it holds no watermark, and most likely cost the device no read
			return nil, nil
		}
		if !f.growing || reads > 1 && bytes.Equal(piece, b.previous[:size]) {
			return piece, b.Throttle(ctx, reads*size)
		}
	}
	return nil, ctx.Err()
}

// FinishBackup ends a backup's log where a Replay did. Damage to its last batch then cannot
// pass for a torn write, and the segments that were only preallocated take no space.
func (r *Recovery) FinishBackup(tail Tail) error {
	l := r.log
	if err := l.Manifest.AdvanceDurable(tail.End); err != nil {
		return err
	}
	if err := r.Truncate(tail.End); err != nil {
		return err
	}
	names, err := l.disk.List(l.dir)
	for _, name := range names {
		if start, _ := disk.ParseNumberedName(name); start >= l.Manifest.current().Limit {
			err = errors.Join(err, l.disk.RemoveAll(filepath.Join(l.dir, name)))
		}
	}
	return errors.Join(err, l.disk.SyncDir(l.dir))
}
