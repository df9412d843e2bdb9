package store

import (
	"context"
	"sync/atomic"
)

// The snapshotter repeats, as ordinary frames, all that the log has said about topics, state, leases
// and the queues' ends. The log before a snapshot can then expire, and the rest is still the whole truth.
type snapshotter struct {
	*core
	catalog *Catalog
	leases  *Leases
	times   *timeline

	requested atomic.Bool
	// The rest belongs to the retention loop, and then to Close.

	// covers is the log offset below which the last durable snapshot repeats the log.
	covers int64
	// nextAllowed is the log offset before which expiry takes no new snapshot.
	// Otherwise a large one would fill the very segments whose expiry calls for the next.
	nextAllowed int64
}

// request has the retention loop write a snapshot in its next round.
func (s *snapshotter) request() { s.requested.Store(true) }

// write returns once the snapshot is committed.
func (s *snapshotter) write(p priority) error {
	covers, size, err := s.append(p)
	if err == nil {
		s.covers, s.nextAllowed = covers, s.pipeline.Reserved()+max(0, 2*size-s.options.SegmentSize/8)
	}
	return err
}

// append is write for any goroutine. It returns the offset below which the snapshot repeats the log, and its size.
func (s *snapshotter) append(p priority) (covers, size int64, err error) {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	s.leases.mu.Lock()
	defer s.leases.mu.Unlock()
	if err := s.syncAll(context.Background()); err != nil {
		return 0, 0, err
	}
	var copied catalogCopy
	var storeTime int64
	s.pipeline.Committer.WithApplyLock(func(applied int64) { copied, covers, storeTime = s.catalog.table.copy(), applied, s.times.latest })
	frames := append(copied.frames(storeTime), s.leases.table.copy().frames()...)
	for _, frame := range frames {
		size += int64(len(frame.payload))
	}
	return covers, size, s.catalog.appender.appendDurably(p, frames)
}

func (c *catalogCopy) frames(storeTime int64) []control {
	frames := []control{countersFrame(c.lastID, storeTime)}
	for _, t := range c.topics() {
		frames = append(frames, t.spec.frame(t.id))
		for id, next := range t.ends {
			frames = extend(frames, kindQueueEnds, t.id, func(b []byte) []byte { return appendQueueEnd(b, id, next) })
		}
	}
	for e := range c.state.tree.Scan {
		frames = extend(frames, kindState, e.topic, Change{Key: e.key, Value: e.value}.appendTo)
	}
	return frames
}
