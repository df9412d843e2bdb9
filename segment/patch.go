package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// Mended bytes cannot go back into a packed file, where they may need more room than the
// damage took, nor into the block that the writer is topping up. They go into a patch: a
// file that stands in for the first bytes of one MiB of a segment's log offsets. A patch
// is replaced atomically, and counts only below the manifest's durable offset.

// PatchDirName is the directory of the patches, inside the store's.
const PatchDirName = "patches"

const patchSize = 1 << 20

// patches maps the log offset of each patch to its length. The map is replaced, never changed.
type patches struct {
	lengths atomic.Pointer[map[int64]int64]
}

func (p *patches) all() map[int64]int64 {
	if lengths := p.lengths.Load(); lengths != nil {
		return *lengths
	}
	return nil
}

// touch reports whether a patch may cover some of f's offsets in [from, to).
func (p *patches) touch(f *file, from, to int64) bool {
	lengths := p.all()
	for start := f.patchAt(from); len(lengths) > 0 && start < to; start += patchSize {
		if lengths[start] > 0 {
			return true
		}
	}
	return false
}

func (f *file) patchAt(offset int64) int64 { return offset - (offset-f.start)%patchSize }

func (l *Log) patchDir() string { return filepath.Join(filepath.Dir(l.dir), PatchDirName) }

// patchSuffix keeps the patches of a store that the directory held before from being used.
func (l *Log) patchSuffix() string { return fmt.Sprintf("-%x", l.id.StoreID[:8]) }

func (l *Log) patchPath(start int64) string {
	return filepath.Join(l.patchDir(), disk.NumberedName(start)+l.patchSuffix())
}

func (l *Log) listPatches() ([]string, error) {
	names, err := l.disk.List(l.patchDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

func (l *Log) parsePatchName(name string) (start int64, ok bool) {
	number, own := strings.CutSuffix(name, l.patchSuffix())
	start, numbered := disk.ParseNumberedName(number)
	return start, own && numbered
}

func (l *Log) loadPatches() error {
	names, err := l.listPatches()
	if err != nil {
		return err
	}
	lengths := map[int64]int64{}
	for _, name := range names {
		start, ok := l.parsePatchName(name)
		if !ok || start < l.manifest.Start || start >= l.manifest.Durable {
			continue
		}
		err := disk.With(l.disk, l.patchPath(start), 0, func(f disk.File) error {
			size, err := f.Size()
			lengths[start] = min(size, patchSize, l.manifest.Durable-start)
			return err
		})
		if err != nil {
			return err
		}
	}
	l.patches.lengths.Store(&lengths)
	return nil
}

// tidyPatches removes what does not count, before the durable offset can rise over it.
func (l *Log) tidyPatches() error {
	l.mendMu.Lock()
	defer l.mendMu.Unlock()
	names, err := l.listPatches()
	if err != nil || len(names) == 0 {
		return err
	}
	lengths := maps.Clone(l.patches.all())
	maps.DeleteFunc(lengths, func(start, _ int64) bool { return start < l.Start() })
	l.patches.lengths.Store(&lengths)
	for _, name := range names {
		path := filepath.Join(l.patchDir(), name)
		if start, ok := l.parsePatchName(name); !ok || lengths[start] == 0 {
			err = l.disk.RemoveAll(path)
		} else if start+patchSize > l.Witnessed() {
			err = disk.With(l.disk, path, disk.Writable, func(f disk.File) error {
				return errors.Join(f.Truncate(lengths[start]), f.Sync())
			})
		}
		if err != nil {
			return err
		}
	}
	return l.disk.SyncDir(l.patchDir())
}

// overlay puts the patches over b, which holds f's bytes from a log offset on.
func (l *Log) overlay(f *file, b []byte, offset int64) error {
	lengths := l.patches.all()
	if len(lengths) == 0 {
		return nil
	}
	end := offset + int64(len(b))
	for start := f.patchAt(offset); start < min(end, f.end); start += patchSize {
		from, to := max(start, offset), min(start+lengths[start], end)
		if from >= to {
			continue
		}
		err := disk.With(l.disk, l.patchPath(start), 0, func(patch disk.File) error {
			_, err := patch.ReadAt(b[from-offset:to-offset], from-start)
			return err
		})
		// Without its patch the range is damaged again, which the checksums show.
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// writePatch takes bytes that lie in one patch. The caller holds mendMu.
func (l *Log) writePatch(f *file, b []byte, offset int64) error {
	start := f.patchAt(offset)
	length := max(l.patches.all()[start], offset+int64(len(b))-start)
	content := disk.Aligned(int(disk.AlignUp(length)))
	u := l.newUnpacker(nil)
	defer u.release()
	if err := u.read(f, content, start); err != nil {
		return err
	}
	copy(content[offset-start:], b)
	if err := l.makePatchDir(); err != nil {
		return err
	}
	if err := disk.ReplaceWith(l.disk, l.patchPath(start), content[:length]); err != nil {
		return err
	}
	lengths := map[int64]int64{}
	maps.Copy(lengths, l.patches.all())
	lengths[start] = length
	l.patches.lengths.Store(&lengths)
	return nil
}

func (l *Log) makePatchDir() error {
	if err := l.disk.MkdirAll(l.patchDir()); err != nil {
		return err
	}
	return l.disk.SyncDir(filepath.Dir(l.dir))
}

// copyPatches gives a backup the patches that the source has now.
func (b *Backup) copyPatches(m manifest) error {
	b.source.id, b.target.id, b.source.manifest = m.Identity, m.Identity, m
	if err := b.source.loadPatches(); err != nil {
		return err
	}
	for _, start := range slices.Sorted(maps.Keys(b.source.patches.all())) {
		content, err := disk.ReadFile(b.From, b.source.patchPath(start), patchSize)
		if errors.Is(err, fs.ErrNotExist) { // its segment has just expired; the check of the copy reports the damage
			continue
		}
		if err == nil {
			err = b.target.makePatchDir()
		}
		if err == nil {
			content = content[:min(int64(len(content)), m.Durable-start)]
			err = disk.ReplaceWith(b.To, b.target.patchPath(start), content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
