package segment

import (
	"path/filepath"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// The bounds of a segment's size, which is also a multiple of disk.BlockSize.
const (
	MinSize = 64 << 10
	MaxSize = 64 << 30
)

// DirName is the directory of the segments, inside the store's.
const DirName = "commitlog"

// A Log is the segments of one store. Its own methods are safe for concurrent use.
type Log struct {
	Manifest  *Manifest
	Recovery  *Recovery
	Reader    *Reader
	Allocator *Allocator
	Repairer  *Repairer

	// SearchToLimit makes Replay search all preallocated space for later batches, however wide the gap.
	SearchToLimit bool
	// Compression is the codec of new batches. Unless it is Off, new segments
	// have the compressed layout. It must be set before Resume.
	Compression Compression

	disk        *disk.Disk
	dir         string
	segmentSize int64
	id          identity

	// files is in log order, without gaps. The slice is replaced, never changed.
	files atomic.Pointer[[]*file]
	// limit is the end of the last segment. The Allocator advances it.
	limit wait.Watermark
	// durable is how far the Writer has synced. A segment that ends at or below it is sealed.
	durable atomic.Int64

	// All fileReaders share these.
	patches     *patchSet
	seekIndex   seekIndex
	fileReaders sync.Pool
}

func newLog(d *disk.Disk, storeDir string, segmentSize int64) *Log {
	l := &Log{Compression: Off, disk: d, dir: filepath.Join(storeDir, DirName), segmentSize: segmentSize}
	l.Manifest = &Manifest{fs: d, path: filepath.Join(storeDir, ManifestName)}
	l.Recovery = &Recovery{log: l}
	l.Reader = newReader(l)
	l.Allocator = &Allocator{log: l, demanded: wait.NewSignal()}
	l.Repairer = &Repairer{log: l}
	return l
}

func (l *Log) storeDir() string { return filepath.Dir(l.dir) }

func (l *Log) path(start int64) string { return filepath.Join(l.dir, disk.NumberedName(start)) }

func (l *Log) segments() []*file { return *l.files.Load() }

// find returns the segment that holds offset, or nil.
func (l *Log) find(offset int64) *file {
	files := l.segments()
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

// Origin is the identity that a replica takes over from its leader.
type Origin struct {
	StoreID [16]byte
	Secrets Secrets
}

// Origin returns the identity that this log shares with its replicas.
func (l *Log) Origin() Origin { return Origin{l.id.StoreID, l.id.Secrets} }

// Disk is where the log is.
func (l *Log) Disk() *disk.Disk { return l.disk }

// SegmentSize is the size of new segments.
func (l *Log) SegmentSize() int64 { return l.segmentSize }

// Start is the offset of the oldest segment.
func (l *Log) Start() int64 {
	if files := l.segments(); len(files) > 0 {
		return files[0].start
	}
	return l.Limit()
}

// Limit is the end of the last preallocated segment.
func (l *Log) Limit() int64 { return l.limit.Load() }

// Bounds returns the log offsets that enclose the segment holding offset.
func (l *Log) Bounds(offset int64) (start, end int64, ok bool) {
	if f := l.find(offset); f != nil {
		return f.start, f.end, true
	}
	return 0, 0, false
}

// IsCompressed reports whether the segment that holds offset has the compressed layout.
func (l *Log) IsCompressed(offset int64) bool {
	f := l.find(offset)
	return f != nil && f.compressed
}

// SizeFrom is the disk space of the segments from start on. A compressed
// segment never counts for more than a plain one would.
func (l *Log) SizeFrom(start int64) (size int64) {
	for _, f := range l.segments() {
		if f.start >= start {
			size += min(f.size.Load(), f.span())
		}
	}
	return size
}

// Close frees the mappings and the read cache. Views in use stay valid until they are released.
func (l *Log) Close() { l.Reader.close() }
