package broker

import (
	"math"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// groupTopicCost is the memory of a retry or dead-letter topic with one queue.
	groupTopicCost = topics.Cost + topics.QueueCost
	// halfCost is the memory of an undecided transaction, with the state of its checks.
	halfCost = 640
)

// stateMemory has two quotas, so that a store that is too large for its own does not keep clients from joining.
type stateMemory struct {
	// stored counts what stays until it is deleted, and live what ends by itself.
	stored, live *quota.Quota
	// halves is how many undecided transactions live has counted.
	halves atomic.Int64
}

func (m *stateMemory) divide(bytes int64) {
	if bytes == 0 {
		bytes = math.MaxInt64 / 2
	}
	m.stored = quota.New("topics, groups and offsets (--memory)", bytes-bytes/3)
	m.live = quota.New("members, locks, undecided transactions and statistics (--memory)", bytes/3)
}

// reservedForGroups is the memory of the retry and dead-letter topics that listed groups have yet to need, and must not be refused.
func (b *Broker) reservedForGroups() int64 {
	return max(2*int64(b.settings.Len())-b.topics.GroupTopics(), 0) * groupTopicCost
}

// finishLoading follows the loading of the tables, which takes whatever the store holds.
func (b *Broker) finishLoading() {
	m := &b.memory
	m.stored.Reserved, b.settings.HasOffsets = b.reservedForGroups, b.hasOffsets
	b.countHalves()
	m.live.Loaded()
	if m.stored.Loaded() {
		b.logger.Warn("the store's topics, groups and offsets take more than their share of --memory; all are served, and new topics and groups are refused",
			"bytes", m.stored.Used(), "share", m.stored.Limit())
	}
}

// countHalves brings the quota up to date with the store, in which transactions end in many ways.
func (b *Broker) countHalves() {
	_, halves := b.store.Pending()
	b.memory.live.Add((halves.Count - b.memory.halves.Swap(halves.Count)) * halfCost)
}

func (b *Broker) admitHalf() error {
	b.countHalves()
	// An eighth is theirs, whatever members and statistics have taken.
	m := &b.memory
	if err := m.live.Check(halfCost, quota.Normal); err != nil && m.halves.Load()*halfCost >= m.live.Limit()/8 {
		return overLimit("memory", wire.Unavailable, "there is no memory for another undecided transaction: %v", err)
	}
	return nil
}
