// Package store is the message store: it joins the log, the group commit, the
// queues and the key index. Package engine is its public face; the broker uses
// it directly, for the parts that are not offered.
//
// The log is the only truth. Messages, timers, topics and the broker's state are
// all frames in it, and everything else is a view that applying those frames, in
// order, builds. The same code applies a batch that was just written and one
// that recovery reads, so the two cannot disagree.
//
// A queue has three counts, which never pass one another:
//
//	next      offsets handed out      Submit, under the pipeline's lock
//	applied   entries added           the pipeline's writer
//	visible   entries now committed   whichever goroutine committed them
//
// Readers see only visible entries, so no crash takes back an offset that one
// of them has seen. A reader that wants acknowledged entries beyond those has
// them synced first.
//
// Two goroutines work in the background. The keeper prepares and expires
// segments. The filer moves the views from memory to files and checkpoints
// them. If either falls behind, appends wait; if it fails, they are refused.
// Two more are optional: the scrubber looks for damage, and the mender replaces it with a replica's bytes.
package store

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// The store's own errors. Others come from the packages below it.
var (
	ErrNotFound   = errors.New("not found")
	ErrInvalid    = errors.New("invalid argument")
	ErrOutOfRange = errors.New("the offset is outside the queue")
)

// A Store is safe for concurrent use.
type Store struct {
	dir      string
	options  Options
	logger   *slog.Logger
	disk     *disk.Disk
	stepDown string
	lock     io.Closer
	log      *segment.Log
	pipeline *flush.Pipeline
	queues   *queue.Set
	index    *index.Index
	agenda   *timerindex.Agenda
	catalog  catalog
	views    views
	recovery Recovery

	clock *clock.Clock
	// lastStoreTime is raised under the pipeline's lock, and lowered by the keeper.
	lastStoreTime, clockIgnored atomic.Int64
	// controlMu orders changes of topics and of state, and snapshots.
	controlMu wait.SlowLock
	// timersMu and halvesMu keep a held message from being released twice, or carried forward after its release.
	timersMu, halvesMu wait.SlowLock
	repairMu           wait.SlowLock
	damage             damageLog
	flaws              flawList
	// rollbacksPruned is the log's start when the marks of expired transactions were last deleted.
	rollbacksPruned atomic.Int64

	filer       filer
	keeper      keeper
	retention   retention
	replication replication
	// background ends when the store starts to close.
	background context.Context
	stop       context.CancelFunc
	workers    sync.WaitGroup
	// readers is shared by the calls that need the disk, so Close can wait for them.
	readers sync.RWMutex
	closed  bool
	closing atomic.Bool

	tailReads, cachedReads, mappedReads, directReads atomic.Int64
}

func newStore(ctx context.Context, dir string, options Options) *Store {
	s := &Store{dir: dir, options: options, logger: options.Logger, catalog: newCatalog()}
	s.views.store, s.filer.wake = s, wait.NewSignal()
	s.flaws.wake, s.flaws.stale = wait.NewSignal(), make(chan struct{})
	s.background, s.stop = context.WithCancel(ctx)
	return s
}

// Backend says how the store does its I/O and, if that is not the best way, why.
func (s *Store) Backend() (backend disk.Backend, stepDown string) {
	return s.disk.Backend(), s.stepDown
}

// Recovery says what Open found.
func (s *Store) Recovery() Recovery { return s.recovery }

// Err returns the failed write or sync that stopped appends, if one has.
func (s *Store) Err() error { return s.pipeline.Err() }

// Failed is closed once Err is not nil.
func (s *Store) Failed() <-chan struct{} { return s.pipeline.Failed() }

// HasSpace reports whether a new file of 1 MiB can be written and synced beside the log.
func (s *Store) HasSpace() bool {
	path := filepath.Join(s.dir, "probe")
	return errors.Join(disk.ReplaceWith(s.disk, path, make([]byte, 1<<20)), s.disk.RemoveAll(path)) == nil
}

// LastStoreTime is the store time of the newest message that has been written.
func (s *Store) LastStoreTime() (storeTime int64) {
	s.pipeline.Frozen(func(int64) { storeTime = s.views.storeTime })
	return storeTime
}

// Stats are a store's present figures, and its totals since Open.
type Stats struct {
	flush.Counters
	// LogStart and LogEnd enclose the durable log.
	LogStart, LogEnd int64
	// UnsyncedBytes have been accepted but are not durable yet.
	UnsyncedBytes int64
	Messages      int64
	// The number of records that each read path has served.
	TailReads, CachedReads, MappedReads, DirectReads int64
	// Damaged counts the stretches of the log that were found damaged, and are not mended.
	Damaged int
	// ExpiredUnread counts the messages that retention has deleted unread, once for each group.
	ExpiredUnread int64
	// ClockIgnored is how far the system clock is ahead of the store's, or 0 while they agree.
	ClockIgnored time.Duration
}

// Stats returns the figures.
func (s *Store) Stats() Stats {
	durable := s.pipeline.Committed()
	return Stats{
		Counters: s.pipeline.Counters(),
		LogStart: s.log.Start(), LogEnd: durable,
		UnsyncedBytes: max(0, s.pipeline.Claimed()-durable),
		Messages:      s.views.messages.Load(),
		TailReads:     s.tailReads.Load(), CachedReads: s.cachedReads.Load(), MappedReads: s.mappedReads.Load(), DirectReads: s.directReads.Load(),
		Damaged: s.damage.count(), ExpiredUnread: s.retention.expiredUnread.Load(), ClockIgnored: time.Duration(s.clockIgnored.Load()),
	}
}

// enter admits a call that reads the disk. On success the caller calls leave.
func (s *Store) enter() error {
	if s.readers.RLock(); s.closed {
		s.readers.RUnlock()
		return flush.ErrClosed
	}
	return nil
}

func (s *Store) leave() { s.readers.RUnlock() }

// Close makes all that was accepted durable and frees the store. It returns
// nil only if that succeeded.
func (s *Store) Close() error {
	if s.closing.Swap(true) {
		return flush.ErrClosed
	}
	if s.stop(); s.options.Gated {
		s.Abandon(flush.ErrClosed)
	}
	s.workers.Wait()
	s.log.RefuseWaits(flush.ErrClosed)
	s.filer.rounds.Fail(flush.ErrClosed)
	// A last snapshot gives every topic and queue end a second copy. Nothing
	// depends on it, so it stays out of the reserve. Views in doubt must not get into the log.
	if s.pipeline.Claimed() > s.recovery.End && !s.flaws.viewsInDoubt.Load() {
		_ = s.snapshot(flush.Message)
	}
	err := s.pipeline.Drain()
	for _, t := range s.Topics() {
		t.failWaits(flush.ErrClosed)
	}
	s.readers.Lock()
	defer s.readers.Unlock()
	s.closed = true
	if err == nil {
		// The log is whole without these; the next start would only replay more of it.
		if err := errors.Join(s.log.Witness(s.pipeline.Durable()), s.file(true)); err != nil {
			s.logger.Warn("the last checkpoint failed; the next start will replay the log", "error", err)
		}
	}
	return errors.Join(err, s.pipeline.Close(), s.release())
}

// release frees whatever has been opened so far.
func (s *Store) release() error {
	s.stop()
	var err error
	if s.queues != nil {
		s.queues.Close()
	}
	if s.log != nil {
		s.log.Close()
	}
	if s.disk != nil {
		err = s.disk.Close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
