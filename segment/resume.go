package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	tornDirName = "torn"
	// maxTornCopies and maxTornCopySize bound what the copies of torn tails take up.
	maxTornCopies   = 4
	maxTornCopySize = 16 << 20
)

// Settle comes before a Replay that Resume will follow. It waits for the
// writes of a killed process, and makes what survived durable and what is read
// come from the device: a page cache can hold data whose write-back failed.
func (l *Log) Settle() error {
	// The manifest that Open read may itself be unsynced, and a new epoch builds on it.
	if err := disk.With(l.disk, l.manifestPath, disk.Writable, disk.File.Sync); err != nil {
		return err
	}
	witnessed := l.Witnessed()
	for _, f := range *l.files.Load() {
		if f.end <= witnessed {
			continue
		}
		err := disk.With(l.disk, f.path, disk.Writable, func(file disk.File) error {
			if err := file.Lock(); err != nil {
				return err
			}
			if err := file.Sync(); err != nil {
				return err
			}
			return file.DropCache()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// KeepTorn saves the start of a torn tail for a post-mortem, and returns the file's path.
func (l *Log) KeepTorn(tail Tail) (string, error) {
	dir := filepath.Join(filepath.Dir(l.dir), tornDirName)
	if err := l.disk.MkdirAll(dir); err != nil {
		return "", err
	}
	names, err := l.disk.List(dir)
	for ; err == nil && len(names) >= maxTornCopies; names = names[1:] {
		err = l.disk.RemoveAll(filepath.Join(dir, names[0]))
	}
	if err != nil {
		return "", err
	}
	s, err := l.newScanner(context.Background())
	if err != nil {
		return "", err
	}
	defer s.close()
	path := filepath.Join(dir, fmt.Sprintf("%s-%d", disk.NumberedName(tail.End), l.currentManifest().Epoch))
	return path, disk.Replace(l.disk, path, func(w io.Writer) error {
		return l.inPieces(tail.End, tail.End+min(tail.Torn, maxTornCopySize), func(_ *file, from, to int64) error {
			_, err := w.Write(s.read(from, int(to-from)))
			return errors.Join(s.err, err)
		})
	})
}

// inPieces cuts [from, to) into pieces that hold no segment header.
func (l *Log) inPieces(from, to int64, use func(f *file, from, to int64) error) error {
	for from < to {
		f := l.find(from)
		from = max(from, f.start+HeaderSize)
		end := min(disk.AlignDown(from)+scanPieceSize, f.end, to)
		if from < end {
			if err := use(f, from, end); err != nil {
				return err
			}
		}
		from = max(from, end)
	}
	return nil
}

// Resume makes tail the log's end for good: it erases the torn frames and
// starts a new epoch. It returns the writer, and the bytes that the last
// partial block already holds, with which the first batch must begin.
func (l *Log) Resume(tail Tail) (*Writer, []byte, error) {
	if err := l.tidyPatches(); err != nil {
		return nil, nil, err
	}
	partial, err := l.partialBlock(tail.End)
	if err != nil {
		return nil, nil, err
	}
	if err := l.erase(tail, partial); err != nil {
		return nil, nil, err
	}
	w := &Writer{log: l, tenure: random64(), zstd: sync.OnceValue(newZstdEncoder)}
	for _, f := range slices.Backward(*l.files.Load()) {
		if f.packed && f.end > tail.End {
			if l.Witnessed() < tail.End { // see checkUncut
				if err := l.Witness(tail.End); err != nil {
					return nil, nil, err
				}
			}
			if w.position, w.partial, err = l.resumePacked(f, tail.End); err != nil {
				return nil, nil, err
			}
		}
	}
	l.places.forget()
	err = l.updateManifest(func(m *manifest) { m.Epoch, m.Durable = m.Epoch+1, tail.End })
	if err != nil {
		return nil, nil, err
	}
	if err := l.tidy(); err != nil {
		return nil, nil, err
	}
	if w.staging, err = disk.NewBuffer(int(capacity(MaxBatchSize)) + disk.BlockSize); err != nil {
		return nil, nil, err
	}
	l.durable.Store(tail.End)
	l.Demand(tail.End)
	w.epoch = l.currentManifest().Epoch
	return w, partial, nil
}

func (l *Log) partialBlock(end int64) ([]byte, error) {
	if end%disk.BlockSize == 0 {
		return nil, nil
	}
	block, u := disk.Aligned(disk.BlockSize), l.newUnpacker(nil)
	defer u.release()
	return block[:end%disk.BlockSize], u.read(l.find(end), block, disk.AlignDown(end))
}

func (l *Log) erase(tail Tail, partial []byte) error {
	if tail.Torn == 0 {
		return nil
	}
	zeros := disk.Aligned(scanPieceSize)
	return l.inPieces(tail.End, disk.AlignUp(tail.End+tail.Torn), func(f *file, from, to int64) error {
		if f.packed {
			return nil
		}
		blocks := zeros[:to-disk.AlignDown(from)]
		defer clear(blocks[:copy(blocks, partial[:from%disk.BlockSize])])
		return disk.With(l.disk, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
			return l.disk.Writes.Do([]disk.Op{{Kind: disk.WriteDurable, File: file, Buf: blocks, Offset: disk.AlignDown(from) - f.start}})
		})
	})
}
