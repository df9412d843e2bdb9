package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// PatchDirName is the directory of the patches, inside the store's.
const PatchDirName = "patches"

const patchSize = 1 << 20

// A patchSet holds the repaired bytes that cannot be written in place: in a compressed file they may
// need more room than the damage took, and the block that the writer is topping up is the writer's.
//
// A patch is a file that stands in for the first bytes of one MiB of a segment's log offsets.
// It is replaced atomically, and counts only below the manifest's durable watermark.
// Reads are safe for concurrent use. Changes are made under the Repairer's lock.
type patchSet struct {
	fs  disk.FS
	dir string
	// suffix names the store, so that the patches of an earlier store in the same directory do not count.
	suffix string
	// lengths maps the log offset of each patch to its length. The map is replaced, never changed.
	lengths atomic.Pointer[map[int64]int64]
}

func newPatchSet(fs disk.FS, storeDir string, id identity) *patchSet {
	p := &patchSet{fs: fs, dir: filepath.Join(storeDir, PatchDirName), suffix: fmt.Sprintf("-%x", id.StoreID[:8])}
	p.lengths.Store(&map[int64]int64{})
	return p
}

func (p *patchSet) all() map[int64]int64 { return *p.lengths.Load() }

func (p *patchSet) path(start int64) string {
	return filepath.Join(p.dir, disk.NumberedName(start)+p.suffix)
}

func (p *patchSet) parseName(name string) (start int64, ok bool) {
	number, own := strings.CutSuffix(name, p.suffix)
	start, numbered := disk.ParseNumberedName(number)
	return start, own && numbered
}

func (p *patchSet) listFiles() ([]string, error) {
	names, err := p.fs.List(p.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// load finds the patches that count under a manifest.
func (p *patchSet) load(m manifestState) error {
	names, err := p.listFiles()
	if err != nil {
		return err
	}
	lengths := map[int64]int64{}
	for _, name := range names {
		start, ok := p.parseName(name)
		if !ok || start < m.Start || start >= m.Durable {
			continue
		}
		size, err := disk.Size(p.fs, p.path(start))
		if err != nil {
			return err
		}
		lengths[start] = min(size, patchSize, m.Durable-start)
	}
	p.lengths.Store(&lengths)
	return nil
}

// prune removes the patches that have expired, and the files and bytes that load left out.
// It must run before the durable watermark rises over those, or they would count after the next start.
func (p *patchSet) prune(logStart, durable int64) error {
	names, err := p.listFiles()
	if err != nil || len(names) == 0 {
		return err
	}
	lengths := maps.Clone(p.all())
	maps.DeleteFunc(lengths, func(start, _ int64) bool { return start < logStart })
	p.lengths.Store(&lengths)
	for _, name := range names {
		path := filepath.Join(p.dir, name)
		if start, ok := p.parseName(name); !ok || lengths[start] == 0 {
			err = p.fs.RemoveAll(path)
		} else if start+patchSize > durable {
			err = disk.With(p.fs, path, disk.Writable, func(f disk.File) error {
				return errors.Join(f.Truncate(lengths[start]), f.Sync())
			})
		}
		if err != nil {
			return err
		}
	}
	return p.fs.SyncDir(p.dir)
}

// put durably adds or replaces the patch at start.
func (p *patchSet) put(start int64, content []byte) error {
	if err := p.fs.MkdirAll(p.dir); err != nil {
		return err
	}
	if err := p.fs.SyncDir(filepath.Dir(p.dir)); err != nil {
		return err
	}
	if err := disk.ReplaceWith(p.fs, p.path(start), content); err != nil {
		return err
	}
	lengths := maps.Clone(p.all())
	lengths[start] = int64(len(content))
	p.lengths.Store(&lengths)
	return nil
}

// overlap reports whether a patch may cover some of f's offsets in [from, to).
func (p *patchSet) overlap(f *file, from, to int64) bool {
	lengths := p.all()
	for start := f.alignDown(from, patchSize); len(lengths) > 0 && start < to; start += patchSize {
		if lengths[start] > 0 {
			return true
		}
	}
	return false
}

// overlay puts the patches over b, which holds f's bytes from a log offset on.
func (p *patchSet) overlay(f *file, b []byte, offset int64) error {
	lengths, end := p.all(), offset+int64(len(b))
	for start := f.alignDown(offset, patchSize); len(lengths) > 0 && start < min(end, f.end); start += patchSize {
		from, to := max(start, offset), min(start+lengths[start], end)
		if from >= to {
			continue
		}
		err := disk.With(p.fs, p.path(start), 0, func(patch disk.File) error {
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
