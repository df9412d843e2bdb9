package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// The bounds of a segment's size, which is also a multiple of disk.BlockSize.
const (
	MinSize = 64 << 10
	MaxSize = 64 << 30
)

// DirName is the directory of the segments, inside the store's.
const DirName = "commitlog"

// maxMappings bounds the page tables that readers of a backlog keep alive.
const maxMappings = 32

// ErrNoStore means that a directory holds no store.
var ErrNoStore = errors.New("no uringmq store")

// A file is one segment.
type file struct {
	start, end int64
	path       string
	// size is the file's. Once a packed one is sealed, it is trimmed.
	size   atomic.Int64
	packed bool
	// A packed file has no chunk beyond position stored, nor beyond storedOffset.
	stored, storedOffset atomic.Int64

	// readers counts views into the mapped file. It is reused or cut only once
	// it has expired and has none.
	readers atomic.Int32
	expired atomic.Bool
	// These hold, for each stretch, the second when it was last asked for, and when it was last mapped in whole.
	readAhead, prefaulted []atomic.Int64
}

func (f *file) span() int64 { return f.end - f.start }

func (f *file) noteStored(offset, position int64) {
	f.stored.Store(position)
	f.storedOffset.Store(offset)
}

// A Log is the segments of one store. Reading is safe from any goroutine.
// Prepare, Trim, Expire and Shed are for one goroutine, and a Writer for another.
type Log struct {
	// SearchToLimit makes Replay search all the prepared space for a witness, however wide the gap.
	SearchToLimit bool
	// Compression, unless it is Off, also has Prepare make packed segments. It is set before Resume.
	Compression Compression

	disk         *disk.Disk
	dir          string
	segmentSize  int64
	id           identity
	mappings     *mapped.Cache
	tiles        tileCache
	places       places
	unpackers    sync.Pool
	pacer        pacer
	headerDamage []Damage
	patches      patches
	// mendMu orders the writes below the log's end.
	mendMu wait.SlowLock

	manifestPath string
	manifestMu   wait.SlowLock
	manifest     manifest

	files atomic.Pointer[[]*file]
	// limit is the end of the last prepared segment.
	limit wait.Watermark
	// demand is the offset up to which segments are wanted.
	demand   wait.Watermark
	demanded wait.Signal
	heldBack atomic.Int64
	// durable is how far the writer has synced; segments below it are sealed.
	durable atomic.Int64
	spares  []*spare
	strays  []string
}

// Open reads the manifest and checks every segment's header. It changes
// nothing, except that with create it starts a log in a directory that has
// none. New segments will have segmentSize bytes.
func Open(d *disk.Disk, storeDir string, segmentSize int64, create bool) (*Log, error) {
	l := newLog(d, storeDir, segmentSize)
	names, err := d.List(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l.manifest, l.headerDamage, err = readManifest(d, l.manifestPath)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
	case len(names) > 0:
		err = fmt.Errorf("%w: %s has files, but %s is missing: this is another program's store, or one that lost its manifest and needs `uringmq rebuild`",
			ErrIncompatible, l.dir, l.manifestPath)
	case !create:
		err = fmt.Errorf("%w in %s", ErrNoStore, storeDir)
	default:
		l.manifest, err = createManifest(d, l.manifestPath)
	}
	if err != nil {
		return nil, err
	}
	l.id = l.manifest.Identity
	if err := l.load(names); err != nil {
		return nil, err
	}
	if err := l.loadPatches(); err != nil {
		return nil, err
	}
	return l, nil
}

func newLog(d *disk.Disk, storeDir string, segmentSize int64) *Log {
	return &Log{
		Compression:  Off,
		disk:         d,
		dir:          filepath.Join(storeDir, DirName),
		manifestPath: filepath.Join(storeDir, ManifestName),
		segmentSize:  segmentSize,
		mappings:     mapped.NewCache(d, maxMappings),
		pacer:        pacer{opened: time.Now()},
		demanded:     wait.NewSignal(),
	}
}

// load finds the unbroken row of segments that the manifest promises.
func (l *Log) load(names []string) error {
	if m := &l.manifest; m.Start < 0 || m.Start > m.Limit || m.Durable < 0 || m.Durable > m.Limit {
		return fmt.Errorf("%w: the offsets in %s contradict one another", ErrCorrupt, l.manifestPath)
	}
	var starts []int64
	for _, name := range names {
		if start, ok := disk.ParseNumberedName(name); ok && l.manifest.Start <= start && start < l.manifest.Limit {
			starts = append(starts, start)
		} else {
			l.strays = append(l.strays, name)
		}
	}
	var files []*file
	for next := l.manifest.Start; next < l.manifest.Limit; {
		i := len(files)
		if i == len(starts) || starts[i] != next {
			return fmt.Errorf("%w: segment %s is missing", ErrCorrupt, l.path(next))
		}
		room := l.manifest.Limit - next
		if i+1 < len(starts) {
			room = starts[i+1] - next
		}
		f, err := l.checkSegment(next, room)
		if err != nil {
			return err
		}
		files, next = append(files, f), f.end
	}
	l.files.Store(&files)
	l.limit.Advance(l.manifest.Limit)
	l.durable.Store(l.manifest.Durable)
	return nil
}

// readHeader returns the size of the segment's file, and its first block.
func (l *Log) readHeader(start int64) (size int64, block []byte, err error) {
	err = disk.With(l.disk, l.path(start), 0, func(f disk.File) (err error) {
		size, err = f.Size()
		return err
	})
	if block = disk.Aligned(HeaderSize); err == nil && size >= HeaderSize {
		err = l.disk.ReadBatch(l.path(start), []disk.Op{{Buf: block}})
	}
	return size, block, err
}

// checkSegment returns the segment at start, which has room log offsets before the next.
func (l *Log) checkSegment(start, room int64) (*file, error) {
	path := l.path(start)
	size, block, err := l.readHeader(start)
	if err != nil {
		return nil, err
	}
	header, err := decodeSheet[segmentHeader](block, segmentMagic)
	switch {
	case errors.Is(err, errBadSheet):
		// The frames still prove whose they are, by their checksums.
		l.headerDamage = append(l.headerDamage, Damage{File: path, Length: sheetSize})
		header.Span = room
		if header.Size, err = l.guessSize(start, room, size); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case header.Identity.StoreID != l.id.StoreID:
		return nil, fmt.Errorf("%w: %s belongs to another store", ErrIncompatible, path)
	case header.Start != start || header.Span > room || header.Size != header.Span && header.Size != capacity(header.Span):
		return nil, fmt.Errorf("%w: %s holds the segment of %d bytes at %d", ErrCorrupt, path, header.Span, header.Start)
	}
	packed := header.Size != header.Span
	if size < header.Size && (!packed || size%disk.BlockSize != 0) {
		return nil, cutShort(path, size, header.Size)
	} else if size > header.Size || header.Span < MinSize || header.Span > MaxSize || header.Span%disk.BlockSize != 0 {
		return nil, fmt.Errorf("%w: %s has %d bytes instead of %d", ErrCorrupt, path, size, header.Size)
	}
	return l.newFile(start, header.Span, size, packed), nil
}

// guessSize returns the Size that a damaged header had: a file with a chunk near its start is packed.
func (l *Log) guessSize(start, span, size int64) (int64, error) {
	u := l.newUnpacker(nil)
	defer u.release()
	u.turnTo(l.newFile(start, min(span, MaxSize), disk.AlignDown(size), true))
	if _, _, found := u.next(HeaderSize, MaxBatchSize, MaxBatchSize); found || size == capacity(span) {
		return capacity(span), u.err
	}
	return span, u.err
}

func (l *Log) path(start int64) string { return filepath.Join(l.dir, disk.NumberedName(start)) }

func (l *Log) newFile(start, span, size int64, packed bool) *file {
	f := &file{start: start, end: start + span, path: l.path(start), packed: packed}
	if f.size.Store(size); packed {
		f.noteStored(f.end, size)
	} else {
		f.readAhead, f.prefaulted = make([]atomic.Int64, span/readAheadStretch+1), make([]atomic.Int64, span/readAheadStretch+1)
	}
	return f
}

// find returns the segment that holds offset, or nil.
func (l *Log) find(offset int64) *file {
	files := *l.files.Load()
	i := sort.Search(len(files), func(i int) bool { return files[i].end > offset })
	if i == len(files) || offset < files[i].start {
		return nil
	}
	return files[i]
}

// StoreID is the random number that tells this store from every other.
func (l *Log) StoreID() [16]byte { return l.id.StoreID }

// Secrets seal this log's frames.
func (l *Log) Secrets() Secrets { return l.id.Secrets }

// SegmentSize is the size of new segments.
func (l *Log) SegmentSize() int64 { return l.segmentSize }

// Start is the offset of the oldest segment.
func (l *Log) Start() int64 {
	if files := *l.files.Load(); len(files) > 0 {
		return files[0].start
	}
	return l.Limit()
}

// Limit is the end of the last prepared segment.
func (l *Log) Limit() int64 { return l.limit.Load() }

// Bounds returns the log offsets that enclose the segment holding offset.
func (l *Log) Bounds(offset int64) (start, end int64, ok bool) {
	if f := l.find(offset); f != nil {
		return f.start, f.end, true
	}
	return 0, 0, false
}

// HeaderDamage lists the segment headers and manifest copies that Open found damaged.
func (l *Log) HeaderDamage() []Damage { return slices.Clone(l.headerDamage) }

// Close lets go of the mappings and the cache. Views in use stay valid until released.
func (l *Log) Close() {
	l.tiles.close()
	l.mappings.Close()
}

// Damage is a stretch of a file that fails its checksum.
type Damage struct {
	File string
	// Position and Length are in bytes of the file or, if it is Packed, of what it unpacks to.
	Position, Length int64
	Packed           bool
}

func (d Damage) String() string {
	if d.Length == 0 {
		return d.File + ": the whole file, from offset 0"
	}
	text := fmt.Sprintf("%s: %d bytes at offset %d", d.File, d.Length, d.Position)
	if d.Packed {
		text += ", before compression"
	}
	return text
}

// Locate describes the length bytes at a log offset as Damage.
func (l *Log) Locate(offset, length int64) Damage {
	if f := l.find(offset); f != nil {
		return Damage{File: f.path, Position: offset - f.start, Length: length, Packed: f.packed}
	}
	return Damage{File: l.dir, Position: offset, Length: length}
}
