package broker

import (
	"bytes"
	"strconv"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/timers"
	"github.com/uringmq/uringmq/internal/transactions"
)

// What the broker tells clients of itself, in a record and in the answer to a send.
const (
	propertyCluster = "CLUSTER"
	propertyRegion  = "MSG_REGION"
	propertyTraceOn = "TRACE_ON"
	region          = "DefaultRegion"
)

// A stamp is the same for every send.
type stamp struct {
	// properties go into each record. Without the region in them, Java drops a consumer's traces.
	properties record.Properties
	traceOn    []byte
}

func newStamp(config Config) stamp {
	s := stamp{record.AppendProperty(nil, propertyCluster, config.Cluster), strconv.AppendBool(nil, config.Trace)}
	if config.Trace {
		s.properties = record.AppendProperty(record.AppendProperty(s.properties, propertyRegion, region), propertyTraceOn, s.traceOn)
	}
	return s
}

func (s *stamp) appendTo(p record.Properties) record.Properties {
	if len(p) > 0 && p[len(p)-1] != record.ValueEnd {
		p = append(p, record.ValueEnd)
	}
	return append(p, s.properties...)
}

func (s *stamp) answer(w *remoting.Builder) {
	w.Plain(propertyRegion, []byte(region))
	w.Plain(propertyTraceOn, s.traceOn)
}

// inspected is what the broker needs to know of a producer's properties.
type inspected struct {
	uniqueKey []byte
	kind      stats.MessageType
	hasOurs   bool
	// mayBeHeld says that one of them speaks of a delay or a transaction.
	mayBeHeld bool
}

// isOurs is true of the properties that a forwarded message must not carry over.
func isOurs(name []byte) bool {
	switch string(name) {
	case propertyCluster, propertyRegion, propertyTraceOn, "POP_CK":
		return true
	}
	return false
}

func inspect(properties record.Properties) (seen inspected) {
	for name, value := range properties.All() {
		switch string(name) {
		case record.PropertyUniqueKey:
			seen.uniqueKey = value
		case transactions.PropertyMark:
			if seen.mayBeHeld = true; bytes.EqualFold(value, []byte("true")) {
				seen.kind = stats.Transaction
			}
		case timers.PropertyLevel, timers.PropertySeconds, timers.PropertyMillis, timers.PropertyTime:
			seen.mayBeHeld, seen.kind = true, max(seen.kind, stats.Delay)
		case "__SHARDINGKEY":
			seen.kind = max(seen.kind, stats.FIFO)
		default:
			seen.hasOurs = seen.hasOurs || isOurs(name)
		}
	}
	return seen
}
