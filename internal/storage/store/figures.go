package store

import (
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
)

// CanSchedule reports whether the store could hold the message as a timer, if nothing else were pending.
func (q *Queue) CanSchedule(draft *record.Message) bool {
	s, timer := q.topic.store, outgoing{queue: q, kind: kindTimer, draft: *draft}
	return s.checkFits(timer.size()+releaseMargin) == nil && int64(timer.size()) <= s.options.heldLimit()
}

// PendingByTopic counts what Pending does, for each topic that has any.
func (s *Store) PendingByTopic() (timers, halves map[*Topic]int64) {
	timers, halves = map[*Topic]int64{}, map[*Topic]int64{}
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	for _, t := range s.catalog.byID {
		if t.timers.Count > 0 {
			timers[t] = t.timers.Count
		}
	}
	for id, undecided := range s.catalog.halvesOf {
		if t := s.catalog.byID[id]; t != nil {
			halves[t] = int64(len(undecided))
		}
	}
	return timers, halves
}

// Locate finds the first durable message that is kept at or after an offset, without
// reading it or causing a sync. If there is none, logOffset is -1.
func (q *Queue) Locate(from int64) (offset, logOffset int64, err error) {
	err = q.retry(func() error {
		logOffset = -1
		oldest, err := q.entries.Oldest(q.topic.store.log.Start())
		if err != nil || max(from, oldest) >= q.Visible() {
			return err
		}
		return q.entries.Scan(max(from, oldest), q.Visible(), func(at int64, e queue.Entry) bool {
			if !e.IsGap() {
				offset, logOffset = at, e.LogOffset
			}
			return e.IsGap()
		})
	})
	return offset, logOffset, err
}
