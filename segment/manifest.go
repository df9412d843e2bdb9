package segment

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// ManifestName is the file whose presence makes a directory a store.
const ManifestName = "MANIFEST"

// A Manifest is the file with all that must be known before the log can be read. It is safe for concurrent use.
//
// The file holds two copies, a block each, and an update writes one after the other. So a
// crash can spoil only one, and damage to either does not bring back an older state.
type Manifest struct {
	fs   disk.FS
	path string

	mu    wait.SlowLock
	state manifestState
}

// manifestState is the content of each copy, in the order of its bytes.
type manifestState struct {
	Identity identity
	// Sequence tells which copy is newer.
	Sequence uint64
	// Epoch counts the times the log was opened for writing. From Durable on,
	// a batch of any other epoch is a leftover from before a crash.
	Epoch uint64
	// Start and Limit enclose the segments, including the preallocated ones.
	Start, Limit int64
	// The Manifest's methods of the same names describe these three.
	Durable      int64
	Incarnation  uint64
	CompleteFrom int64
}

func newManifestState() manifestState {
	id := identity{Magic: manifestMagic, Version: formatVersion}
	_, _ = rand.Read(id.StoreID[:]) // it never fails
	// The marker's first byte is never zero, so a search for it passes quickly over padding.
	id.Secrets = Secrets{SyncMarker: uint32(random64()) | 1<<31, Seed: uint32(random64())}
	return manifestState{Identity: id, Incarnation: random64()}
}

// lists reports whether the segment that begins at start is part of the log.
func (s manifestState) lists(start int64) bool { return s.Start <= start && start < s.Limit }

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return be.Uint64(b[:])
}

// read returns the newer of the valid copies on disk, and lists the other if it is damaged.
func (m *Manifest) read() (state manifestState, damage []Damage, err error) {
	data, err := disk.ReadFile(m.fs, m.path, 2*disk.BlockSize)
	if err != nil {
		return state, nil, err
	}
	for _, at := range []int{0, disk.BlockSize} {
		candidate, err := decodeHeaderBlock[manifestState](data[min(at, len(data)):], manifestMagic)
		switch {
		case errors.Is(err, errBadHeader):
			damage = append(damage, Damage{File: m.path, Position: int64(at), Length: sectorSize})
		case err != nil:
			return state, nil, fmt.Errorf("%s: %w", m.path, err)
		case candidate.Sequence >= state.Sequence:
			state = candidate
		}
	}
	if len(damage) == 2 {
		return state, nil, fmt.Errorf("%w: both copies in %s are damaged; `uringmq rebuild` makes it anew", ErrCorrupt, m.path)
	}
	return state, damage, nil
}

// replace atomically writes a new file.
func (m *Manifest) replace(state manifestState) error {
	return disk.ReplaceWith(m.fs, m.path, slices.Repeat(encodeHeaderBlock(state), 2))
}

// update returns once the change is durable. After a failure either
// state may be on disk, so each change must be safe on its own.
func (m *Manifest) update(change func(*manifestState)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.Sequence++
	next := m.state
	change(&next)
	block := encodeHeaderBlock(next)
	err := disk.With(m.fs, m.path, disk.Writable, func(f disk.File) error {
		if err := writeAndSync(f, block, 0); err != nil {
			return err
		}
		return writeAndSync(f, block, disk.BlockSize)
	})
	if err == nil {
		m.state = next
	}
	return err
}

// beginEpoch is an update that also advances the epoch. Batches beyond the durable watermark then no longer count.
func (m *Manifest) beginEpoch(change func(*manifestState)) error {
	return m.update(func(s *manifestState) {
		change(s)
		s.Epoch++
	})
}

func (m *Manifest) current() manifestState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// Durable is the recorded durable watermark: a batch boundary below which the log is
// known to be durable. It trails the writer, and lets recovery trust the log up to there.
func (m *Manifest) Durable() int64 { return m.current().Durable }

// AdvanceDurable records that the log is durable up to the batch boundary at offset.
func (m *Manifest) AdvanceDurable(offset int64) error {
	return m.update(func(s *manifestState) { s.Durable = max(s.Durable, offset) })
}

// Incarnation is a random number that tells this replica of the log from every other. Recovery.Reset draws a new one.
func (m *Manifest) Incarnation() uint64 { return m.current().Incarnation }

// CompleteFrom matters to a replica that began after the log's start. Once its log
// reaches this offset, it has received a snapshot of all the state that it missed.
func (m *Manifest) CompleteFrom() int64 { return m.current().CompleteFrom }

// IsExtended reports whether Extend has been called, now or before.
func (m *Manifest) IsExtended() bool { return m.current().Identity.Features&featureExtended != 0 }

// Extend sets the feature bit by which the first release refuses the store, untouched.
func (m *Manifest) Extend() error {
	return m.update(func(s *manifestState) { s.Identity.Features |= featureExtended })
}

func writeAndSync(f disk.File, b []byte, position int64) error {
	if _, err := f.WriteAt(b, position); err != nil {
		return err
	}
	return f.Sync()
}
