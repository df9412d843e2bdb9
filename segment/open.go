package segment

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// ErrNoStore means that a directory holds no store.
var ErrNoStore = errors.New("no uringmq store")

// Open reads the manifest and checks every segment's header. It changes
// nothing, except that with create it starts a log in a directory that has
// none. New segments will have segmentSize bytes.
func Open(d *disk.Disk, storeDir string, segmentSize int64, create bool) (*Log, error) {
	l := newLog(d, storeDir, segmentSize)
	names, err := d.List(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	m, damage, err := l.Manifest.read()
	switch {
	case !errors.Is(err, fs.ErrNotExist):
	case len(names) > 0:
		err = fmt.Errorf("%w: %s has files, but %s is missing: this is another program's store, or one that lost its manifest and needs `uringmq rebuild`",
			ErrIncompatible, l.dir, l.Manifest.path)
	case !create:
		err = fmt.Errorf("%w in %s", ErrNoStore, storeDir)
	default:
		m = newManifestState()
		err = l.Manifest.replace(m)
	}
	if err != nil {
		return nil, err
	}
	l.Recovery.headerDamage = damage
	if err := l.load(m, names); err != nil {
		return nil, err
	}
	if err := l.patches.load(m); err != nil {
		return nil, err
	}
	return l, nil
}

// load checks that the segments among names cover the manifest's extent without a gap, and adopts them.
func (l *Log) load(m manifestState, names []string) error {
	if m.Start < 0 || m.Start > m.Limit || m.Durable < 0 || m.Durable > m.Limit {
		return fmt.Errorf("%w: the offsets in %s contradict one another", ErrCorrupt, l.Manifest.path)
	}
	l.Manifest.state, l.id = m, m.Identity
	l.patches = newPatchSet(l.disk, l.storeDir(), m.Identity)
	var starts []int64
	for _, name := range names {
		if start, ok := disk.ParseNumberedName(name); ok && m.lists(start) {
			starts = append(starts, start)
		} else {
			l.Recovery.unlisted = append(l.Recovery.unlisted, name)
		}
	}
	var files []*file
	for next := m.Start; next < m.Limit; {
		i := len(files)
		if i == len(starts) || starts[i] != next {
			return fmt.Errorf("%w: segment %s is missing", ErrCorrupt, l.path(next))
		}
		room := m.Limit - next
		if i+1 < len(starts) {
			room = starts[i+1] - next
		}
		f, err := l.openSegment(next, room)
		if err != nil {
			return err
		}
		files, next = append(files, f), f.end
	}
	l.files.Store(&files)
	l.limit.Advance(m.Limit)
	l.durable.Store(m.Durable)
	return nil
}

// openSegment checks the segment at start, which has room log offsets before the next.
func (l *Log) openSegment(start, room int64) (*file, error) {
	path := l.path(start)
	size, block, err := readFirstBlock(l.disk, path)
	if err != nil {
		return nil, err
	}
	header, err := decodeHeaderBlock[segmentHeader](block, segmentMagic)
	switch {
	case errors.Is(err, errBadHeader):
		// The segment stays usable, because the frames' checksums prove that they belong here.
		l.Recovery.headerDamage = append(l.Recovery.headerDamage, Damage{File: path, Length: sectorSize})
		compressed, err := l.looksCompressed(start, room, size)
		if err != nil {
			return nil, err
		}
		header.Span, header.Size = room, fileSize(room, compressed)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case header.Identity.StoreID != l.id.StoreID:
		return nil, fmt.Errorf("%w: %s belongs to another store", ErrIncompatible, path)
	case header.Start != start || header.Span > room || header.Size != fileSize(header.Span, header.compressed()):
		return nil, fmt.Errorf("%w: %s holds the segment of %d bytes at %d", ErrCorrupt, path, header.Span, header.Start)
	}
	switch {
	case size < header.Size && (!header.compressed() || size%disk.BlockSize != 0):
		return nil, errCutShort(path, size, header.Size)
	case size > header.Size || header.Span < MinSize || header.Span > MaxSize || header.Span%disk.BlockSize != 0:
		return nil, fmt.Errorf("%w: %s has %d bytes instead of %d", ErrCorrupt, path, size, header.Size)
	}
	return newFile(path, start, header.Span, size, header.compressed()), nil
}

// looksCompressed guesses the layout of a segment whose header is damaged, from its size or a chunk near its start.
func (l *Log) looksCompressed(start, span, size int64) (bool, error) {
	r := l.newFileReader(nil)
	defer r.release()
	r.switchTo(newFile(l.path(start), start, min(span, MaxSize), disk.AlignDown(size), true))
	_, _, found := r.nextChunk(HeaderSize, MaxBatchSize, MaxBatchSize)
	return found || size == fileSize(span, true), r.err
}

// readFirstBlock also returns the size of the file. The block is zeros if the file is too short for one.
func readFirstBlock(d *disk.Disk, path string) (size int64, block []byte, err error) {
	block = disk.Aligned(HeaderSize)
	size, err = disk.Size(d, path)
	if err == nil && size >= HeaderSize {
		err = d.ReadBatch(path, []disk.Op{{Buf: block}})
	}
	return size, block, err
}

func errCutShort(path string, size, prepared int64) error {
	return fmt.Errorf("%w: %s is cut short at %d bytes; it was prepared with %d", ErrCorrupt, path, size, prepared)
}
