package store

import (
	"time"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
)

// Dir is the store's directory.
func (s *Store) Dir() string { return s.dir }

// Options returns the options that the store runs with, defaults included.
func (s *Store) Options() Options { return s.options }

// Backend says how the store does its I/O and, if it had to fall back from the best way, why.
func (s *Store) Backend() (backend disk.Backend, fallback string) {
	return s.disk.Backend(), s.fallback
}

// Recovery says what Open found.
func (s *Store) Recovery() Recovery { return s.recovery }

// LogStart is where the oldest segment begins.
func (s *Store) LogStart() int64 { return s.log.Start() }

// LastStoreTime is the store time of the newest message that has been written.
func (s *Store) LastStoreTime() (storeTime int64) {
	s.pipeline.Committer.WithApplyLock(func(int64) { storeTime = s.derived.times.latest })
	return storeTime
}

// Pending counts the timers and the half messages that have been written and have not entered their queues.
func (s *Store) Pending() (timers, halves PendingCount) {
	return s.derived.timers.count(), s.derived.halves.count()
}

// PendingByTopic counts the same messages as Pending, for each topic that has any.
func (s *Store) PendingByTopic() (timers, halves map[*Topic]int64) {
	byTopic := func(byID map[uint32]int64) map[*Topic]int64 {
		counts := map[*Topic]int64{}
		for id, count := range byID {
			if t := s.derived.catalog.topicByID(id); t != nil && count > 0 {
				counts[t] = count
			}
		}
		return counts
	}
	return byTopic(s.derived.timers.countByTopic()), byTopic(s.derived.halves.countByTopic())
}

// Retained says what is kept beyond its age. It is up to date to about a second. The caller must not change it.
func (s *Store) Retained() Retained { return s.retention.retained() }

// Stats are a store's present figures, and its totals since Open.
type Stats struct {
	flush.Counters
	// LogStart and LogEnd enclose the durable log.
	LogStart, LogEnd int64
	// UnsyncedBytes have been accepted but are not durable yet.
	UnsyncedBytes int64
	Messages      int64
	// These count the records that each read path has served.
	TailReads, CachedReads, MappedReads, DirectReads int64
	// Damaged counts the ranges of the log that were found damaged, and are not repaired.
	Damaged int
	// ExpiredUnread counts the messages that retention has deleted unread, once for each group.
	ExpiredUnread int64
	// ClockIgnored is how far the system clock is ahead of the store's, or 0 while they agree.
	ClockIgnored time.Duration
}

// Stats returns the figures.
func (s *Store) Stats() Stats {
	committed := s.pipeline.Committer.Committed()
	stats := Stats{
		Counters:      s.pipeline.Counters(),
		LogStart:      s.log.Start(),
		LogEnd:        committed,
		UnsyncedBytes: max(0, s.pipeline.Reserved()-committed),
		Messages:      s.derived.messages.Load(),
		Damaged:       s.damage.reported.count(),
		ExpiredUnread: s.retention.expiredUnread.Load(),
		ClockIgnored:  time.Duration(s.clock.ignored.Load()),
	}
	s.countReads(&stats)
	return stats
}
