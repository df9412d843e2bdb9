// Package loads lists the named loads, by which builds of uringmq are compared with each other and with its peers.
package loads

import (
	"cmp"
	"slices"
)

// UsualQueues is how many queues a load has, unless queues or topics are its subject.
const UsualQueues = 8

// A Kind says what a load's consumers do, and so what is timed. Each is a workload of `uringmq bench`.
type Kind string

// The kinds.
const (
	// Send has no consumers.
	Send Kind = "send"
	// Tail has them wait at the queues' ends. Its latency runs from the send to the delivery.
	Tail Kind = "tail"
	// Pull has them read a warm backlog, which is all that the producers are for. Its rate and latency are the pulls'.
	Pull Kind = "pull"
	// CatchUp has them read a cold backlog while the producers send. Its rate is theirs, and its latency the producers'.
	CatchUp Kind = "backlog"
)

// A Load is what a broker is asked to do.
type Load struct {
	Name string `json:"name"`
	Kind Kind   `json:"workload"`
	// Flush is "sync" or "async".
	Flush       string `json:"flush"`
	Size        int    `json:"size"`
	Connections int    `json:"connections"`
	// InFlight counts messages, over all connections.
	InFlight int `json:"in_flight"`
	Batch    int `json:"batch"`
	Topics   int `json:"topics"`
	// Queues counts those of one topic.
	Queues int `json:"queues"`
	// Rate is in messages a second. With 0, each response triggers the next send.
	Rate    float64 `json:"rate,omitempty"`
	Pullers int     `json:"pullers,omitempty"`
}

// All has the loads in the order in which they run.
var All = withDefaults([]Load{
	{Name: "sync-1", Flush: "sync", Connections: 1, InFlight: 1},
	{Name: "sync-64", Flush: "sync", Connections: 8, InFlight: 64},
	{Name: "sync-conns", Flush: "sync", Connections: 512, InFlight: 512},
	{Name: "sync-1024", Flush: "sync", Connections: 8, InFlight: 1024},
	{Name: "sync-small", Flush: "sync", Connections: 8, InFlight: 1024, Size: 128},
	{Name: "sync-batch", Flush: "sync", Connections: 4, InFlight: 2048, Batch: 32},
	{Name: "sync-e2e", Flush: "sync", Connections: 8, InFlight: 1024, Kind: Tail, Rate: 5000, Pullers: 1},
	// These two are the last on their store, because so many queues slow RocketMQ down for good.
	{Name: "sync-topics", Flush: "sync", Connections: 8, InFlight: 1024, Topics: 1000, Queues: 1},
	{Name: "sync-queues", Flush: "sync", Connections: 8, InFlight: 1024, Queues: 10_000},

	{Name: "async-1", Flush: "async", Connections: 1, InFlight: 1},
	{Name: "async-16", Flush: "async", Connections: 8, InFlight: 16},
	{Name: "async-1024", Flush: "async", Connections: 8, InFlight: 1024},
	{Name: "async-batch", Flush: "async", Connections: 4, InFlight: 2048, Batch: 32},
	{Name: "async-e2e", Flush: "async", Connections: 8, InFlight: 1024, Kind: Tail, Rate: 5000, Pullers: 1},
	{Name: "pull-backlog", Flush: "async", Connections: 4, InFlight: 2048, Batch: 32, Kind: Pull, Pullers: 8},

	{Name: "catch-up", Flush: "sync", Connections: 8, InFlight: 1024, Kind: CatchUp, Rate: 5000, Pullers: 8},
})

func withDefaults(all []Load) []Load {
	for i := range all {
		l := &all[i]
		l.Kind, l.Size, l.Batch = cmp.Or(l.Kind, Send), cmp.Or(l.Size, 1024), cmp.Or(l.Batch, 1)
		l.Topics, l.Queues = cmp.Or(l.Topics, 1), cmp.Or(l.Queues, UsualQueues)
	}
	return all
}

// Names lists the names of loads.
func Names(loads []Load) (names []string) {
	for _, l := range loads {
		names = append(names, l.Name)
	}
	return names
}

// Named returns the loads that have these names, in the order of All.
func Named(names []string) []Load {
	return slices.DeleteFunc(slices.Clone(All), func(l Load) bool { return !slices.Contains(names, l.Name) })
}

// HasBacklog reports whether the consumers read what was stored beforehand.
func (l Load) HasBacklog() bool { return l.Kind == Pull || l.Kind == CatchUp }
