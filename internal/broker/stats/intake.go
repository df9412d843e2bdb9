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

// Sends gathers one goroutine's sends of one type to one topic.
type Sends struct {
	Totals
	sizeSum int64
	sizes   [len(sizeBounds) + 1]int64
}

// Count adds a send. As in RocketMQ, a batch has one size: the mean of its messages'.
func (s *Sends) Count(messages, bytes int64) {
	s.Calls, s.Messages, s.Bytes = s.Calls+1, s.Messages+messages, s.Bytes+bytes
	if messages > 1 {
		bytes /= messages
	}
	s.sizeSum += bytes
	s.sizes[SizeBounds.bucket(bytes)]++
}

// An Inflow is a topic's sends of one type.
type Inflow struct {
	Messages, Bytes atomic.Int64
	Sizes           Histogram
}

// An Intake counts what a topic takes. The zero value is ready.
type Intake struct {
	Meter
	// Commits and Rollbacks count the verdicts that decided a transaction, and GivenUp those whose checks ran out.
	Commits, Rollbacks, GivenUp atomic.Int64

	byType [MessageTypes]atomic.Pointer[Inflow]
}

// Inflow is nil until the topic has taken a message of the type.
func (in *Intake) Inflow(t MessageType) *Inflow { return in.byType[t].Load() }

// Take adds what a caller has gathered.
func (in *Intake) Take(t MessageType, s *Sends) {
	if in.Inflow(t) == nil {
		in.byType[t].CompareAndSwap(nil, new(Inflow))
	}
	in.Add(s.Totals)
	flow := in.Inflow(t)
	flow.Messages.Add(s.Messages)
	flow.Bytes.Add(s.Bytes)
	flow.Sizes.Sum.Add(s.sizeSum)
	for i, count := range s.sizes {
		if count > 0 {
			flow.Sizes.Counts[i].Add(count)
		}
	}
}
