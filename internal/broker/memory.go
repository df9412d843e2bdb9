package broker

import (
	"math"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/topics"
)

const (
	// groupTopicCost is the memory of a retry or dead-letter topic with one queue.
	groupTopicCost = topics.Cost + topics.QueueCost
	// halfCost is the memory of an undecided transaction, with the state of its checks.
	halfCost = 640
	// recallCost is that of a recalled timer, until it is due.
	recallCost = 48
)

// stateMemory has two quotas, so that a store that is too large for its own does not keep clients from joining.
type stateMemory struct {
	// stored counts what stays until it is deleted, and live what ends by itself.
	stored, live *quota.Quota
	// halves and recalls are how many undecided transactions and recalled timers live has counted.
	halves, recalls atomic.Int64
}

func (m *stateMemory) divide(bytes int64) {
	if bytes == 0 {
		bytes = math.MaxInt64 / 2
	}
	m.stored = quota.New("topics, groups and offsets (--memory)", bytes-bytes/3)
	m.live = quota.New("members, locks, undecided transactions and statistics (--memory)", bytes/3)
}

// reservedForGroups is the memory of the retry and dead-letter topics that listed groups have yet to need, and must not be refused.
func (s *state) reservedForGroups() int64 {
	return max(2*int64(s.settings.Len())-s.topics.GroupTopics(), 0) * groupTopicCost
}

// finishLoading follows the loading of the tables, which takes whatever the store holds.
func (s *state) finishLoading() {
	m := &s.memory
	m.stored.Reserved, s.settings.HasOffsets = s.reservedForGroups, s.hasOffsets
	s.countPending()
	m.live.Loaded()
	if m.stored.Loaded() {
		s.logger.Warn("the store's topics, groups and offsets take more than their share of --memory; all are served, and new topics and groups are refused",
			"bytes", m.stored.Used(), "share", m.stored.Limit())
	}
}

// countPending brings the quota up to date with the store, in which transactions and recalls end in many ways.
func (s *state) countPending() {
	s.countHalves()
	s.countRecalls()
}

func (s *state) countHalves() {
	_, halves := s.store.Pending()
	s.memory.live.Add((halves.Count - s.memory.halves.Swap(halves.Count)) * halfCost)
}

func (s *state) countRecalls() {
	recalls := s.store.Timers().Recalled()
	s.memory.live.Add((recalls - s.memory.recalls.Swap(recalls)) * recallCost)
}

func (s *state) admitRecall() error {
	s.countRecalls()
	if err := s.memory.live.Check(recallCost, quota.Normal); err != nil {
		return errs.NoMemory.Errorf("there is no memory for another recalled timer that is not due yet: %v", err)
	}
	return nil
}

func (s *state) admitHalf() error {
	s.countHalves()
	// An eighth is theirs, whatever members and statistics have taken.
	m := &s.memory
	if err := m.live.Check(halfCost, quota.Normal); err != nil && m.halves.Load()*halfCost >= m.live.Limit()/8 {
		return errs.NoMemoryForTransaction.Errorf("there is no memory for another undecided transaction: %v", err)
	}
	return nil
}
