package timerindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	entrySize    = 32
	blockEntries = 128
	sumSize      = 4
	blockSize    = blockEntries*entrySize + sumSize
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A DamagedError names a run that has to be repaired.
type DamagedError struct{ Run RunState }

func (*DamagedError) Error() string { return "a file of timers is damaged" }

func (e Entry) appendTo(b []byte) []byte {
	b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, uint64(e.Due)), uint64(e.Handle)), uint64(e.LogOffset))
	return be.AppendUint32(be.AppendUint32(b, uint32(e.Size)), e.Topic)
}

func decodeEntry(b []byte) Entry {
	return Entry{Key{int64(be.Uint64(b)), int64(be.Uint64(b[8:]))}, int64(be.Uint64(b[16:])), int32(be.Uint32(b[24:])), be.Uint32(b[28:])}
}

func encodeTree(t *tree) []byte {
	b := make([]byte, 0, t.Len()*entrySize)
	t.Scan(func(e Entry) bool {
		b = e.appendTo(b)
		return true
	})
	return b
}

// A block is some entries of a file, which have passed their checksum.
type block struct {
	number int
	bytes  []byte
}

func (b *block) entry(i int) Entry { return decodeEntry(b.bytes[i*entrySize:]) }

// sum differs for every store, run and block.
func (a *Agenda) sum(r RunState, number int, entries []byte) uint32 {
	place := be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(r.FirstOffset)), uint64(r.Entries)), uint64(number))
	return crc32.Update(crc32.Update(a.seed, castagnoli, place), castagnoli, entries)
}

// Path is where the run's file is.
func (a *Agenda) Path(r RunState) string {
	return filepath.Join(a.dir, disk.NumberedName(r.FirstOffset))
}

func (a *Agenda) write(r RunState, t *tree) error {
	if err := a.fs.MkdirAll(a.dir); err != nil {
		return err
	}
	image := make([]byte, 0, (r.Entries/blockEntries+1)*blockSize)
	for entries := range slices.Chunk(encodeTree(t), blockEntries*entrySize) {
		image = be.AppendUint32(append(image, entries...), a.sum(r, len(image)/blockSize, entries))
	}
	return disk.ReplaceWith(a.fs, a.Path(r), image)
}

// load counts a file that is missing, short or unreadable as damaged.
func (a *Agenda) load(b *block, r RunState, number int) error {
	if b.bytes != nil && b.number == number {
		return nil
	}
	size := min(r.Entries-number*blockEntries, blockEntries) * entrySize
	bytes := make([]byte, size+sumSize)
	err := disk.With(a.fs, a.Path(r), 0, func(f disk.File) error {
		_, err := f.ReadAt(bytes, int64(number)*blockSize)
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF), errors.Is(err, syscall.EIO),
		err == nil && a.sum(r, number, bytes[:size]) != be.Uint32(bytes[size:]):
		return &DamagedError{r}
	case err == nil:
		*b = block{number, bytes}
	}
	return err
}

// Check reads all that is still needed of the files, and returns the runs that are damaged.
func (a *Agenda) Check(logStart int64) (damaged []RunState, err error) {
	v := a.view()
	for _, r := range v.runs {
		if r.LastOffset < logStart {
			continue
		}
		if err := v.scan(r, func(Entry) bool { return true }); errors.As(err, new(*DamagedError)) {
			damaged = append(damaged, r.RunState)
		} else if err != nil {
			return nil, err
		}
	}
	return damaged, nil
}

// Repair makes a damaged run again from what scan finds in its stretch of the
// log. It is for the goroutine that met the damage, and leaves the writing to Spill.
func (a *Agenda) Repair(damaged RunState, scan func(add func(Entry)) error) error {
	v, t := a.view(), newTree()
	err := scan(func(e Entry) {
		if !v.sweeps.cover(e.LogOffset, e.Key) {
			t.Set(e)
		}
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.closed, func(r *run) bool { return r.FirstOffset == damaged.FirstOffset }); i >= 0 {
		r := a.closed[i]
		r.tree, r.Entries, r.Swept, r.block = t, t.Len(), 0, block{}
		a.unwritten.Add(1)
		a.spillDue.Raise()
	}
	return nil
}
