package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/host"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

// A Store is a directory of messages.
type Store struct {
	inner        *store.Store
	damagedReads atomic.Int64
}

// Open opens the store in dir, making it if need be. After a crash it first
// replays the log since the last checkpoint; Recovery says what it found.
// Damage does not fail it, but is logged, and fails the reads that reach it.
func Open(dir string, options Options) (*Store, error) {
	if err := options.internal().Check(); err != nil {
		return nil, err
	}
	if !options.AllowVolatile {
		if err := host.CheckDurable(dir); err != nil {
			return nil, fmt.Errorf("%w: use a directory on a disk, or set Options.AllowVolatile", err)
		}
	}
	inner, err := store.Open(dir, options.internal())
	if err != nil {
		return nil, err
	}
	return &Store{inner: inner}, nil
}

// Close makes everything that was submitted durable, and frees the store.
// Records that are not released yet stay valid until it is opened again.
func (s *Store) Close() error { return s.inner.Close() }

// CreateTopic durably makes a topic with queues numbered from 0. If the topic
// exists it keeps its messages, and gains queues if it has fewer. A name has 1
// to 127 letters, digits and the characters %|_-.
func (s *Store) CreateTopic(ctx context.Context, name string, queues int) (*Topic, error) {
	t, err := s.inner.Catalog().CreateTopic(ctx, name, queues, nil)
	if err == nil && len(t.Queues()) < queues {
		t, err = s.inner.Catalog().PutTopic(ctx, name, queues, t.Settings())
	}
	return s.wrapTopic(t, err)
}

// Topic returns the named topic.
func (s *Store) Topic(name string) (*Topic, error) { return s.wrapTopic(s.inner.Topic(name)) }

// Topics returns all the topics, by name.
func (s *Store) Topics() []*Topic {
	var topics []*Topic
	for _, t := range s.inner.Topics() {
		topics = append(topics, &Topic{t, s})
	}
	return topics
}

// DeleteTopic durably deletes a topic and its messages. Its handles fail with
// ErrNotFound from then on, even if the name is used again.
func (s *Store) DeleteTopic(ctx context.Context, name string) error {
	return s.inner.Catalog().DeleteTopic(ctx, name)
}

// Await returns nil once the ticket's messages, and all that were submitted to
// the store before them, are acknowledged. After an error they may or may not
// turn out to be stored.
func (s *Store) Await(ctx context.Context, t Ticket) error { return s.inner.Await(ctx, t.inner) }

// Acknowledged reports, without waiting, whether Await would return nil at once.
func (s *Store) Acknowledged(t Ticket) bool { return s.inner.Acknowledged(t.inner) }

// Sync returns once all that was submitted before it is durable, in any FlushMode.
func (s *Store) Sync(ctx context.Context) error { return s.inner.Sync(ctx) }

// ReadAt reads the one message whose LogOffset is given. A number that points
// into damage gives ErrDamaged, and any other ErrNotFound.
func (s *Store) ReadAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.countDamage(s.inner.Reader().ReadAt(ctx, logOffset, out.strict()))
}

// countDamage passes on the outcome of a read.
func (s *Store) countDamage(err error) error {
	if errors.Is(err, ErrDamaged) {
		s.damagedReads.Add(1)
	}
	return err
}

// Stats are a store's present figures, and its totals since Open.
type Stats struct {
	// Backend is the one in use. If BackendAuto had to fall back from io_uring,
	// BackendNote gives the cause and its remedy.
	Backend     Backend
	BackendNote string
	// Messages have been written, in Writes of BytesWritten altogether, and made durable by Syncs.
	Messages, Writes, BytesWritten, Syncs int64
	// UnsyncedBytes have been submitted but are not durable yet.
	UnsyncedBytes int64
	// PeakUnsyncedBytes is the most that has been acknowledged and not durable at once.
	PeakUnsyncedBytes int64
	// LogBytes is the size of the durable log that is kept, before compression.
	LogBytes int64
	// TailReads, CachedReads, MappedReads and DirectReads count the records that were read
	// from the write buffers, the read cache, the page cache, and the device.
	TailReads, CachedReads, MappedReads, DirectReads int64
	// DamagedRanges counts the parts of the log that Open or a read has found damaged,
	// and DamagedReads the calls that have failed with ErrDamaged.
	DamagedRanges, DamagedReads int64
}

// Stats returns the figures.
func (s *Store) Stats() Stats {
	stats := s.inner.Stats()
	backend, note := s.inner.Backend()
	return Stats{
		Backend: Backend(backend), BackendNote: note,
		Messages: stats.Messages, Writes: stats.Batches, BytesWritten: stats.BytesWritten, Syncs: stats.Syncs,
		UnsyncedBytes: stats.UnsyncedBytes, PeakUnsyncedBytes: stats.PeakUnsyncedBytes, LogBytes: stats.LogEnd - stats.LogStart,
		TailReads: stats.TailReads, CachedReads: stats.CachedReads, MappedReads: stats.MappedReads, DirectReads: stats.DirectReads,
		DamagedRanges: int64(stats.Damaged), DamagedReads: s.damagedReads.Load(),
	}
}

// Damage is a range of a file that fails its checksum.
type Damage struct {
	File string
	// Offset and Length are in bytes of the file, as it would be without compression.
	Offset, Length int64
}

func wrapDamage(list []segment.Damage) (damage []Damage) {
	for _, d := range list {
		damage = append(damage, Damage{File: d.File, Offset: d.Position, Length: d.Length})
	}
	return damage
}

// Recovery is what Open found and did.
type Recovery struct {
	// ReplayedBytes is how much of the log was read. It is 0 after a clean Close.
	ReplayedBytes int64
	// TornBytes were cut from the log's end. They had never been durable.
	TornBytes int64
	// Rebuilt says that the queues and the index were made anew from the whole log.
	Rebuilt bool
	// Damage is the durable data that the replay had to step over.
	Damage   []Damage
	Duration time.Duration
}

// Recovery says what Open found.
func (s *Store) Recovery() Recovery {
	r := s.inner.Recovery()
	return Recovery{ReplayedBytes: r.ReplayedBytes, TornBytes: r.Torn, Rebuilt: r.Rebuilt, Damage: wrapDamage(r.Damage), Duration: r.Duration}
}
