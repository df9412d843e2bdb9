package store

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// The defaults of Options.
const (
	DefaultFlushInterval = 200 * time.Millisecond
	DefaultSegmentSize   = 1 << 30
	defaultBufferSize    = 64 << 20
	DefaultMemory        = 128 << 20
)

// maxCommitWait keeps a send well inside the 3 s after which clients give up.
const maxCommitWait = time.Second

// MinMemory holds four write buffers of the largest batch, and a small read cache.
const MinMemory = 48 << 20

const (
	// defaultCheckpointBytes bounds what a restart replays to a fraction of a second's reading.
	defaultCheckpointBytes = 256 << 20
	// minRetainedSegments are the one being written, the one prepared and one to read.
	minRetainedSegments = 3
)

// Options are those of engine.Options, which documents them, and some more for the broker and for tests.
type Options struct {
	Flush         flush.Mode
	FlushInterval time.Duration
	CommitWait    time.Duration
	IO            disk.Backend
	Compression   segment.Compression
	SegmentSize   int64
	BufferSize    int64
	RetentionAge  time.Duration
	RetentionSize int64
	Logger        *slog.Logger
	Replication
	// LiveRetention, if set, stands for RetentionAge and RetentionSize, and may change while the store is open.
	LiveRetention *atomic.Pointer[RetentionLimits]
	// StrictRetention has RetentionAge delete messages that a group has yet to read, and dead letters.
	StrictRetention bool
	// Memory is what the write buffers and the read cache take together, outside Go's heap.
	// Below its default, the derived structures' buffers in the heap shrink in proportion.
	Memory int64
	// ColdReadRate is how many bytes a second reads may fetch from the disk. With 0 there is no limit.
	ColdReadRate int64
	// ScrubRate is how many bytes a second are read in the background to find damage. With 0 none are.
	ScrubRate int64
	// Damage, if set, takes the counts of all the Opens that share it.
	Damage *DamageCounts
	flush.Observer

	// Disk replaces the real one. The store closes it.
	Disk *disk.Disk
	// Clock and Space replace the machine's. With a Disk and no Space, only a failure shows that it is full.
	Clock clock.Host
	Space func() disk.Space
	// These shrink the derived structures and the pauses, so that a short test reaches every path.
	QueueLimits     queue.Limits
	IndexRunKeys    int
	TimerRunSize    int
	CheckpointBytes int64
	ReadCacheSize   int64
	ScrubPause      time.Duration
}

// RetentionLimits are a RetentionAge and a RetentionSize that Options.Check has accepted.
type RetentionLimits struct {
	Age  time.Duration
	Size int64
}

// Retention returns the limits that are in force.
func (o *Options) Retention() RetentionLimits {
	if o.LiveRetention != nil {
		return *o.LiveRetention.Load()
	}
	return RetentionLimits{o.RetentionAge, o.RetentionSize}
}

// An Observer hears of the writes and fsyncs of the log.
type Observer = flush.Observer

// Check reports what Open would reject.
func (o Options) Check() error {
	_, err := o.complete()
	return err
}

// complete fills in the defaults and checks the result.
func (o Options) complete() (_ Options, err error) {
	o.FlushInterval = cmp.Or(o.FlushInterval, DefaultFlushInterval)
	o.SegmentSize = cmp.Or(o.SegmentSize, DefaultSegmentSize)
	o.Memory = cmp.Or(o.Memory, DefaultMemory)
	share := func(usual int64) int64 { return usual * min(o.Memory, DefaultMemory) / DefaultMemory }
	o.BufferSize = cmp.Or(o.BufferSize, share(defaultBufferSize))
	limits := o.Retention()
	o.RetentionAge, o.RetentionSize = max(limits.Age, 0), limits.Size
	o.Clock = cmp.Or(o.Clock, clock.System)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.QueueLimits == (queue.Limits{}) {
		o.QueueLimits = queue.DefaultLimits
		o.QueueLimits.Memory = share(o.QueueLimits.Memory)
	}
	o.IndexRunKeys = cmp.Or(o.IndexRunKeys, int(share(index.DefaultRunKeys)))
	o.TimerRunSize = cmp.Or(o.TimerRunSize, timerindex.DefaultRunTimers)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, defaultCheckpointBytes)
	o.ScrubPause = cmp.Or(o.ScrubPause, defaultScrubPause)
	o.Damage = cmp.Or(o.Damage, new(DamageCounts))
	if o.Follows { // a follower must tell its leader what is durable, without delay
		o.Flush, o.CommitWait = flush.Sync, 0
	}
	if o.Realign != nil {
		o.SegmentSize = cmp.Or(o.Realign.SegmentSize, o.SegmentSize)
	}
	if o.Flush, err = flush.ParseMode(string(cmp.Or(o.Flush, flush.Sync))); err != nil {
		return o, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if o.IO, err = disk.ParseBackend(string(cmp.Or(o.IO, disk.Auto))); err != nil {
		return o, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if o.Compression, err = segment.ParseCompression(string(cmp.Or(o.Compression, segment.Off))); err != nil {
		return o, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	switch {
	case o.FlushInterval < 0:
		return o, invalid("the flush interval %v is negative", o.FlushInterval)
	case o.WaitsForReplicas && !o.Flush.Durable():
		return o, invalid("a node that waits for its replicas needs the flush mode sync, not %s", o.Flush)
	case o.CommitWait < 0 || o.CommitWait > maxCommitWait:
		return o, invalid("the commit wait is %v: it must be from 0 to %v", o.CommitWait, maxCommitWait)
	case o.CommitWait > 0 && o.Flush != flush.Sync:
		return o, invalid("a commit wait goes only with the flush mode sync, not %s", o.Flush)
	case o.SegmentSize < segment.MinSize || o.SegmentSize > segment.MaxSize || o.SegmentSize%disk.BlockSize != 0:
		return o, invalid("the segment size of %d bytes is not a multiple of 4 KiB between %s and %s",
			o.SegmentSize, humanize.IBytes(segment.MinSize), humanize.IBytes(segment.MaxSize))
	case o.Memory < MinMemory:
		return o, invalid("the store needs %s of memory, not %d bytes", humanize.IBytes(MinMemory), o.Memory)
	case o.ColdReadRate < 0:
		return o, invalid("the cold read rate %d is negative", o.ColdReadRate)
	case o.ScrubRate < 0:
		return o, invalid("the scrub rate %d is negative", o.ScrubRate)
	case o.BufferSize < 0:
		return o, invalid("the buffer size %d is negative", o.BufferSize)
	case o.RetentionSize != 0 && !o.Follows && o.RetentionSize < minRetainedSegments*o.SegmentSize:
		return o, invalid("the retention size of %d bytes is less than %d segments of %s: raise it, or lower the segment size",
			o.RetentionSize, minRetainedSegments, humanize.IBytes(uint64(o.SegmentSize)))
	}
	return o, nil
}

// readCacheSize is the memory that is left by the write buffers, which hold at least four of the largest batch, and by the writer's own buffer.
func (o Options) readCacheSize() int64 {
	if o.ReadCacheSize != 0 {
		return o.ReadCacheSize
	}
	return o.Memory - max(min(o.BufferSize, defaultBufferSize), 4*segment.MaxBatchSize) - segment.MaxBatchSize
}
