package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

const (
	tornDirName = "torn"
	// maxTornCopies and maxTornCopySize bound the space that saved torn tails take.
	maxTornCopies   = 4
	maxTornCopySize = 16 << 20
)

// SyncTail comes before a Replay that Resume will follow. It waits for the writes of a
// killed process, and makes what survived durable. It also drops the page cache,
// which can hold data whose write-back failed, so that the replay reads the device.
func (r *Recovery) SyncTail() error {
	l := r.log
	// The manifest that Open read may itself be unsynced, and a new epoch builds on it.
	if err := disk.With(l.disk, l.Manifest.path, disk.Writable, disk.File.Sync); err != nil {
		return err
	}
	durable := l.Manifest.Durable()
	for _, f := range l.segments() {
		if f.end <= durable {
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

// SaveTorn saves the start of a torn tail for a post-mortem, and returns the file's path.
func (r *Recovery) SaveTorn(tail Tail) (string, error) {
	l := r.log
	dir := filepath.Join(l.storeDir(), tornDirName)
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
	s, err := newScanner(context.Background(), l)
	if err != nil {
		return "", err
	}
	defer s.close()
	path := filepath.Join(dir, fmt.Sprintf("%s-%d", disk.NumberedName(tail.End), l.Manifest.current().Epoch))
	return path, disk.Replace(l.disk, path, func(w io.Writer) error {
		return r.inPieces(tail.End, tail.End+min(tail.Torn, maxTornCopySize), func(_ *file, from, to int64) error {
			_, err := w.Write(s.read(from, int(to-from)))
			return errors.Join(s.err, err)
		})
	})
}

// inPieces cuts [from, to) into pieces that hold no segment header.
func (r *Recovery) inPieces(from, to int64, use func(f *file, from, to int64) error) error {
	for from < to {
		f := r.log.find(from)
		from = max(from, f.firstBatch())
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
func (r *Recovery) Resume(tail Tail) (w *Writer, partial []byte, err error) {
	l := r.log
	if err := l.Repairer.prunePatches(); err != nil {
		return nil, nil, err
	}
	if partial, err = r.partialBlock(tail.End); err != nil {
		return nil, nil, err
	}
	if err := r.eraseTorn(tail, partial); err != nil {
		return nil, nil, err
	}
	w = &Writer{log: l, epochID: random64(), compressor: newCompressor(l.Compression)}
	// The loop goes backwards, so that the writer is left with the position in the segment of the log's end.
	for _, f := range slices.Backward(l.segments()) {
		if f.compressed && f.end > tail.End {
			w.position, w.partial, err = r.resumeCompressed(f, tail.End)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	l.seekIndex.clear()
	if err := l.Manifest.beginEpoch(func(m *manifestState) { m.Durable = tail.End }); err != nil {
		return nil, nil, err
	}
	if err := r.cleanUpUnlisted(); err != nil {
		return nil, nil, err
	}
	if w.staging, err = disk.NewBuffer(int(fileSize(MaxBatchSize, true)) + disk.BlockSize); err != nil {
		return nil, nil, err
	}
	l.durable.Store(tail.End)
	l.Allocator.keepAheadOf(tail.End)
	w.epoch = l.Manifest.current().Epoch
	return w, partial, nil
}

func (r *Recovery) partialBlock(end int64) ([]byte, error) {
	if end%disk.BlockSize == 0 {
		return nil, nil
	}
	block := disk.Aligned(disk.BlockSize)
	return block[:end%disk.BlockSize], r.log.readAt(r.log.find(end), block, disk.AlignDown(end), nil)
}

// eraseTorn writes zeros over the torn frames in plain segments. Their first block keeps the bytes of partial.
func (r *Recovery) eraseTorn(tail Tail, partial []byte) error {
	if tail.Torn == 0 {
		return nil
	}
	d, buffer := r.log.disk, disk.Aligned(scanPieceSize)
	return r.inPieces(tail.End, disk.AlignUp(tail.End+tail.Torn), func(f *file, from, to int64) error {
		if f.compressed {
			return nil
		}
		blocks := buffer[:to-disk.AlignDown(from)]
		clear(blocks)
		copy(blocks, partial[:from%disk.BlockSize])
		return disk.With(d, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
			return d.Writes.Do([]disk.Op{{Kind: disk.WriteDurable, File: file, Buf: blocks, Offset: disk.AlignDown(from) - f.start}})
		})
	})
}

// resumeCompressed removes a segment's chunks from the log's end on, and preallocates the rest
// of it again. It returns where the next chunk goes, and the bytes before that in the same block.
func (r *Recovery) resumeCompressed(f *file, end int64) (position int64, partial []byte, err error) {
	l := r.log
	// A crash may leave the file truncated, which checkNotCutShort accepts only with the watermark at the end.
	if l.Manifest.Durable() < end {
		if err := l.Manifest.AdvanceDurable(end); err != nil {
			return 0, nil, err
		}
	}
	position, block := HeaderSize, disk.Aligned(disk.BlockSize)
	if end > f.firstBatch() {
		reader := l.newFileReader(nil)
		defer reader.release()
		last, next, err := reader.endOfChunks(f, end)
		if err != nil {
			return 0, nil, err
		}
		// Between the last chunk and the end lies padding, or damage that is left as it is.
		position = last.position + end - last.offset
		if next != 0 {
			position = min(position, next)
		}
		if disk.AlignDown(position) < f.size.Load() {
			if err := readBlocks(l.disk, f, block, disk.AlignDown(position), nil); err != nil {
				return 0, nil, err
			}
		}
	}
	partial = block[:position%disk.BlockSize]
	size := fileSize(f.span(), true)
	err = disk.With(l.disk, f.path, disk.Writable|disk.Direct, func(file disk.File) error {
		if len(partial) > 0 {
			if _, err := file.WriteAt(padToBlock(partial), disk.AlignDown(position)); err != nil {
				return err
			}
		}
		return zeroFrom(file, disk.AlignUp(position), size)
	})
	f.size.Store(size)
	f.setStored(max(end, f.firstBatch()), position)
	return position, partial, err
}

// zeroFrom durably empties a file from position on, by truncating it and growing it to size again.
func zeroFrom(file disk.File, position, size int64) error {
	// The truncation is durable before the file grows, so that no crash brings back what it held.
	if err := errors.Join(file.Truncate(position), file.Sync()); err != nil {
		return err
	}
	// If another program has taken the space meanwhile, the store opens all the same, and a write may fail.
	err := file.Allocate(size)
	if disk.IsFull(err) {
		err = file.Truncate(size)
	}
	if err != nil {
		return err
	}
	return file.Sync()
}

// cleanUpUnlisted removes the files that a crash left half made, and keeps the expired ones as spares.
func (r *Recovery) cleanUpUnlisted() error {
	l := r.log
	if err := l.disk.MkdirAll(l.dir); err != nil {
		return err
	}
	for _, name := range r.unlisted {
		path := filepath.Join(l.dir, name)
		start, numbered := disk.ParseNumberedName(strings.TrimSuffix(name, spareSuffix))
		var err error
		switch {
		// After Reset the log may reach a spare's old offsets again, where its old frames would pass their checksums.
		case filepath.Ext(name) == disk.TempSuffix, numbered && start >= l.Start():
			err = l.disk.RemoveAll(path)
		case numbered:
			err = l.Allocator.addSpare(path, nil)
		}
		if err != nil {
			return err
		}
	}
	r.unlisted = nil
	return l.disk.SyncDir(l.storeDir())
}
