package engine

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// FlushMode says when an append is acknowledged.
type FlushMode string

const (
	// FlushSync acknowledges what is durable. No crash loses any of it.
	FlushSync FlushMode = "sync"
	// FlushEach promises the same, with a write and a sync for every append
	// instead of one for all that arrive together. It is a baseline to measure against.
	FlushEach FlushMode = "each"
	// FlushAsync acknowledges what is written. A killed process loses nothing,
	// a power cut up to one FlushInterval.
	FlushAsync FlushMode = "async"
	// FlushMemory acknowledges what is copied into the buffer. A killed process
	// loses the buffer, a power cut also up to one FlushInterval.
	FlushMemory FlushMode = "memory"
)

// Backend is a way of doing I/O. All give the same guarantees.
type Backend string

const (
	// BackendAuto takes the first of the others that the host allows.
	BackendAuto Backend = "auto"
	// BackendUring is O_DIRECT through io_uring.
	BackendUring Backend = "uring"
	// BackendDirect is O_DIRECT through plain system calls.
	BackendDirect Backend = "direct"
	// BackendPageCache is plain system calls through the page cache.
	BackendPageCache Backend = "pagecache"
)

// Compression is a way of compressing the log. Readers see the same bytes and offsets with each.
type Compression string

const (
	// CompressOff stores messages as they are.
	CompressOff Compression = "off"
	// CompressS2 takes the least processor time. Where the disk is faster than the
	// processor can compress, it still lowers the rate of appends.
	CompressS2 Compression = "s2"
	// CompressZstd saves more space, for more processor time.
	CompressZstd Compression = "zstd"
)

// Options configure a Store. The zero value of each is its default, and any of
// them may change between one Open and the next.
type Options struct {
	// Flush is FlushSync by default.
	Flush FlushMode
	// FlushInterval is how often FlushAsync and FlushMemory sync: 200 ms by default.
	// They also sync after every 4 MiB.
	FlushInterval time.Duration
	// CommitWait makes FlushSync gather appends for this long, up to a second,
	// before it writes them: fewer syncs, for more latency. By default it does not wait.
	CommitWait time.Duration
	// IO is BackendAuto by default. If the host does not allow a backend that is
	// asked for by name, Open fails.
	IO Backend
	// Compression is CompressOff by default. A change takes effect with the next segment that is made.
	Compression Compression
	// SegmentSize is the size of each file of the log: 1 GiB by default. It is a
	// multiple of 4 KiB from 64 KiB to 64 GiB. One append must fit in a little
	// under half a segment, and under 8 MiB. Even an empty store takes a whole
	// segment of disk, and the next is allocated once the log is within 512 MiB of it.
	SegmentSize int64
	// BufferSize is the memory for messages on their way to disk, which then
	// serves readers of the tail: 64 MiB by default, and at least four times the
	// largest append. While it is full of unwritten messages, appends wait.
	BufferSize int64
	// RetentionAge, if positive, lets messages be deleted once they are this old. Those
	// that a group with a position in their topic has yet to commit stay while the disk
	// has room. Only full segments expire. By default messages are kept for ever.
	RetentionAge time.Duration
	// RetentionSize bounds the log's files, at the cost of the oldest messages,
	// however young, read or not. It is at least three segments. By default there is no bound.
	RetentionSize int64
	// AllowVolatile accepts a directory where a sync is known to make nothing durable,
	// as on tmpfs. By default Open fails there with ErrVolatile.
	AllowVolatile bool
	// Logger hears of damage, repairs and failures in the background. By default
	// the warnings and errors go to slog.Default.
	Logger *slog.Logger
}

func (o Options) internal() store.Options {
	return store.Options{
		Flush: flush.Mode(o.Flush), FlushInterval: o.FlushInterval, CommitWait: o.CommitWait, IO: disk.Backend(o.IO),
		Compression: segment.Compression(o.Compression), SegmentSize: o.SegmentSize, BufferSize: o.BufferSize,
		RetentionAge: o.RetentionAge, RetentionSize: o.RetentionSize, Logger: cmp.Or(o.Logger, defaultLogger()),
	}
}
