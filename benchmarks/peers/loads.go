package main

import (
	"slices"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

// recordOverhead is about what a stored record adds to its body: header, topic, tag and unique key.
const recordOverhead = 200

// A load is what every peer is asked to do.
type load = loads.Load

// allLoads leaves out the cold backlog, which takes a restart, and so would cost a JVM its compiled code.
var allLoads = append(slices.DeleteFunc(slices.Clone(loads.All), func(l load) bool { return l.Kind == loads.CatchUp }), grpcLoads...)

// limitOf is the disk's work under a load. It is nil at a fixed rate, which no disk can raise, and for gRPC, which the CPU limits.
func limitOf(l load) *pattern {
	switch {
	case l.Rate > 0, isGRPC(l):
		return nil
	case l.Kind == loads.Pull:
		return sequentialReads
	case l.Flush == "async":
		return rarelySyncedWrites
	case l.InFlight == 1:
		return smallDurableWrites
	default:
		return durableWrites
	}
}

func overRemoting(l load) bool { return !isGRPC(l) }

func sends(l load) bool { return l.Kind != loads.Pull && !isGRPC(l) }

func syncSends(l load) bool { return sends(l) && l.Flush == "sync" }

func hasFewQueues(l load) bool { return l.Topics*l.Queues == loads.UsualQueues }

// sendsToFewQueues leaves out what has no like in Kafka and NATS.
func sendsToFewQueues(l load) bool { return sends(l) && hasFewQueues(l) }

// clientsFor is how many clients Kafka and NATS get. One, which batches as it likes, serves
// them best. But where each connection has one send in flight, the connections are the point.
func clientsFor(l load) int {
	if l.InFlight == l.Connections {
		return l.Connections
	}
	return 1
}
