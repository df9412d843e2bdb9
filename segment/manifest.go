package segment

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// ManifestName is the file whose presence makes a directory a store.
const ManifestName = "MANIFEST"

// manifest is what must be known before the log can be read. The file holds
// two copies, a block each, and an update writes one after the other: a crash
// can spoil only one, and damage to either does not bring back an older state.
type manifest struct {
	Identity identity
	Sequence uint64
	// Epoch counts the times the log was opened for writing. From Durable on,
	// a batch of any other epoch is a leftover from before a crash.
	Epoch uint64
	// Start and Limit enclose the segments, those prepared ahead included.
	Start, Limit int64
	// Durable is a batch boundary below which everything is durable.
	Durable int64
	// Incarnation and WholeFrom are what the Log's methods of those names return.
	Incarnation uint64
	WholeFrom   int64
}

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return be.Uint64(b[:])
}

func createManifest(fs disk.FS, path string) (manifest, error) {
	var random [24]byte
	_, _ = rand.Read(random[:]) // never fails
	m := manifest{Incarnation: random64(), Identity: identity{
		Magic:   manifestMagic,
		Version: formatVersion,
		StoreID: [16]byte(random[:]),
		// The mark's first byte is never zero, so a search for it passes quickly over padding.
		Secrets: Secrets{Mark: be.Uint32(random[16:]) | 1<<31, Seed: be.Uint32(random[20:])},
	}}
	return m, disk.ReplaceWith(fs, path, slices.Repeat(encodeSheet(m), 2))
}

// readManifest returns the newer of the sound copies, and where the unsound one is, if any.
func readManifest(fs disk.FS, path string) (m manifest, damage []Damage, err error) {
	data, err := disk.ReadFile(fs, path, 2*disk.BlockSize)
	if err != nil {
		return m, nil, err
	}
	for _, at := range []int{0, disk.BlockSize} {
		candidate, err := decodeSheet[manifest](data[min(at, len(data)):], manifestMagic)
		switch {
		case errors.Is(err, errBadSheet):
			damage = append(damage, Damage{File: path, Position: int64(at), Length: sheetSize})
		case err != nil:
			return m, nil, fmt.Errorf("%s: %w", path, err)
		case candidate.Sequence >= m.Sequence:
			m = candidate
		}
	}
	if len(damage) == 2 {
		return m, nil, fmt.Errorf("%w: both copies in %s are damaged; `uringmq rebuild` makes it anew", ErrCorrupt, path)
	}
	return m, damage, nil
}

// updateManifest returns once the change is durable. After a failure either
// state may be on disk, so each change must be safe on its own.
func (l *Log) updateManifest(change func(*manifest)) error {
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	l.manifest.Sequence++
	next := l.manifest
	change(&next)
	block := encodeSheet(next)
	err := disk.With(l.disk, l.manifestPath, disk.Writable, func(f disk.File) error {
		for _, at := range []int64{0, disk.BlockSize} {
			if _, err := f.WriteAt(block, at); err != nil {
				return err
			}
			if err := f.Sync(); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		l.manifest = next
	}
	return err
}

func (l *Log) currentManifest() manifest {
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	return l.manifest
}

// Witness records that the log is durable up to the batch boundary at offset.
func (l *Log) Witness(offset int64) error {
	return l.updateManifest(func(m *manifest) { m.Durable = max(m.Durable, offset) })
}

// Witnessed is the highest offset that the manifest knows to be durable.
func (l *Log) Witnessed() int64 { return l.currentManifest().Durable }
