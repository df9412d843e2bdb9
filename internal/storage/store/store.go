package store

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A Store is safe for concurrent use.
type Store struct {
	*core
	files        *SideFiles
	damage       *damageTracker
	clock        *storeClock
	derived      *derivedSet
	checkpointer *checkpointer
	appender     *appender
	reader       *Reader
	catalog      *Catalog
	leases       *Leases
	snapshotter  *snapshotter
	timers       *Timers
	transactions *Transactions
	retention    *retention
	replicator   *Replicator
	repairer     *Repairer

	dirLock io.Closer
	// fallback says why the store does not use the best I/O backend.
	fallback string
	recovery Recovery

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing atomic.Bool
}

// Catalog changes topics and the broker's state.
func (s *Store) Catalog() *Catalog { return s.catalog }

// Leases records the state of POP.
func (s *Store) Leases() *Leases { return s.leases }

// Reader finds messages without their queue.
func (s *Store) Reader() *Reader { return s.reader }

// Timers delivers the messages that Queue.Schedule has stored.
func (s *Store) Timers() *Timers { return s.timers }

// Transactions settles the messages that Queue.Prepare has stored.
func (s *Store) Transactions() *Transactions { return s.transactions }

// Replication is the store's side of leading and following.
func (s *Store) Replication() *Replicator { return s.replicator }

// Repair exchanges sound bytes for damaged ones with the replicas.
func (s *Store) Repair() *Repairer { return s.repairer }

// Files keeps small files beside the log.
func (s *Store) Files() *SideFiles { return s.files }

// Topic returns the named topic.
func (s *Store) Topic(name string) (*Topic, error) { return s.derived.catalog.topic(name) }

// Topics returns all the topics, sorted by name.
func (s *Store) Topics() []*Topic { return s.derived.catalog.topics() }

// Await returns once the receipt's append, and every earlier one, is acknowledged.
func (s *Store) Await(ctx context.Context, r Receipt) error { return s.pipeline.Await(ctx, r.end) }

// Acknowledged reports whether Await would succeed at once.
func (s *Store) Acknowledged(r Receipt) bool { return s.pipeline.Acknowledged(r.end) }

// NotifyAcknowledged has w woken once Await would return, and reports false if that is so already.
func (s *Store) NotifyAcknowledged(w *wait.Watcher, r Receipt) bool {
	return s.pipeline.NotifyAcknowledged(w, r.end)
}

// StopNotifying undoes NotifyAcknowledged.
func (s *Store) StopNotifying(w *wait.Watcher) { s.pipeline.StopNotifying(w) }

// NewLane lets an event loop write the log itself. The lane must be idle before Close.
func (s *Store) NewLane(submit func(op disk.Op, tag int) error) *flush.Lane {
	return s.pipeline.NewLane(submit)
}

// WaitsForPageCache is that of flush.Pipeline.
func (s *Store) WaitsForPageCache() bool { return s.pipeline.WaitsForPageCache() }

// Sync returns once all that was submitted before it is durable.
func (s *Store) Sync(ctx context.Context) error { return s.syncAll(ctx) }

// Now is the time by which the store dates messages. Timers must go by it too.
func (s *Store) Now() time.Time { return s.clock.Now() }

// Err returns the failed write or fsync that stopped appends, if one has.
func (s *Store) Err() error { return s.pipeline.Err() }

// Failed is closed once Err is not nil.
func (s *Store) Failed() <-chan struct{} { return s.pipeline.Failed() }

// Close makes all that was accepted durable and frees the store. It returns
// nil only if that succeeded.
func (s *Store) Close() error {
	if s.closing.Swap(true) {
		return ErrClosed
	}
	s.stop()
	if s.options.WaitsForReplicas {
		s.pipeline.Abandon(ErrClosed)
	}
	s.workers.Wait()
	s.log.Allocator.FailWaits(ErrClosed)
	s.checkpointer.progress.Fail(ErrClosed)
	// A last snapshot gives every topic and queue end a second copy. Nothing depends on it, so it
	// uses no emergency space. Derived structures that may be incomplete must not get into the log.
	if s.pipeline.Reserved() > s.recovery.End && !s.damage.derivedIncomplete.Load() {
		_ = s.snapshotter.write(priorityLocked)
	}
	err := s.pipeline.Drain()
	for _, t := range s.Topics() {
		t.failWaits(ErrClosed)
	}
	s.closeGates()
	if err == nil {
		// The log is complete without these. The next start would only replay more of it.
		if err := errors.Join(s.log.Manifest.AdvanceDurable(s.pipeline.Committer.Durable()), s.checkpointer.round(true)); err != nil {
			s.logger.Warn("the last checkpoint failed; the next start will replay the log", "error", err)
		}
	}
	return errors.Join(err, s.pipeline.Close(), s.release())
}

// release frees whatever has been opened so far.
func (s *Store) release() error {
	s.stop()
	var err error
	if s.derived != nil {
		s.derived.queues.set.Close()
	}
	if s.log != nil {
		s.log.Close()
	}
	if s.disk != nil {
		err = s.disk.Close()
	}
	if s.dirLock != nil {
		err = errors.Join(err, s.dirLock.Close())
	}
	return err
}
