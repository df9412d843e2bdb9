package stats

import "sync/atomic"

// A MessageType is RocketMQ's class of a send.
type MessageType uint8

// The types. A send that has several is of the last of them.
const (
	Normal MessageType = iota
	Delay
	FIFO
	Transaction
	MessageTypes
)

func (t MessageType) String() string {
	return [MessageTypes]string{"normal", "delay", "fifo", "transaction"}[t]
}

var sizeBounds = [...]int64{1 << 10, 4 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20}

// SizeBounds are RocketMQ's for stored messages.
var SizeBounds = Bounds(sizeBounds[:])

// SendCounters gathers one goroutine's sends of one type to one topic.
type SendCounters struct {
	Totals
	sizeSum int64
	sizes   [len(sizeBounds) + 1]int64
}

// Count adds a send. As in RocketMQ, a batch has one size: the mean of its messages'.
func (s *SendCounters) Count(messages, bytes int64) {
	s.Requests, s.Messages, s.Bytes = s.Requests+1, s.Messages+messages, s.Bytes+bytes
	if messages > 1 {
		bytes /= messages
	}
	s.sizeSum += bytes
	s.sizes[SizeBounds.bucket(bytes)]++
}

// A SendTotals is a topic's sends of one type.
type SendTotals struct {
	Messages, Bytes atomic.Int64
	Sizes           Histogram
}

// A TopicMeters counts what a topic takes. The zero value is ready.
type TopicMeters struct {
	Meter
	// Commits and Rollbacks count the verdicts that decided a transaction, and GivenUp those whose checks ran out.
	Commits, Rollbacks, GivenUp atomic.Int64

	byType [MessageTypes]atomic.Pointer[SendTotals]
}

// OfType is nil until the topic has taken a message of the type.
func (m *TopicMeters) OfType(t MessageType) *SendTotals { return m.byType[t].Load() }

// AddSends adds what a caller has gathered.
func (m *TopicMeters) AddSends(t MessageType, s *SendCounters) {
	if m.OfType(t) == nil {
		m.byType[t].CompareAndSwap(nil, new(SendTotals))
	}
	m.Add(s.Totals)
	flow := m.OfType(t)
	flow.Messages.Add(s.Messages)
	flow.Bytes.Add(s.Bytes)
	flow.Sizes.Sum.Add(s.sizeSum)
	for i, count := range s.sizes {
		if count > 0 {
			flow.Sizes.Counts[i].Add(count)
		}
	}
}
