package broker

import (
	"bytes"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Region is the only one that the broker knows.
const Region = "DefaultRegion"

// propertyForwards counts how often consumers have sent a message on. It keeps the key,
// so without the count --dedup-window would take it for a repeat of the send before.
const propertyForwards = "__URINGMQ_FORWARDS"

// PropertyRealGroup stands for PGROUP in a transaction that was given up. Sent on with that, it would be a half message again.
const PropertyRealGroup = "__URINGMQ_PGROUP"

// ownProperties are those that the broker adds to each message. Without the region in them, Java drops a consumer's traces.
func ownProperties(config Config) record.Properties {
	p := record.AppendProperty(nil, record.PropertyCluster, config.Cluster)
	if config.Trace {
		p = record.AppendProperty(record.AppendProperty(p, record.PropertyRegion, Region), record.PropertyTraceOn, "true")
	}
	return p
}

// appendProperties joins two lists. Clients may leave out the separator at the end of the first.
func appendProperties(dst, more record.Properties) record.Properties {
	if len(more) > 0 && len(dst) > 0 && dst[len(dst)-1] != record.ValueEnd {
		dst = append(dst, record.ValueEnd)
	}
	return append(dst, more...)
}

// inspected is what the broker needs to know of a producer's properties.
type inspected struct {
	uniqueKey, producerGroup []byte
	kind                     stats.MessageType
	// forwarded says that the message has been delivered before, and hasLeftovers that some properties are not stored.
	forwarded, hasLeftovers bool
	delayed, cancelsTimer   bool
	isTransaction, ordered  bool
}

// isLeftover is true of the properties that brokers and clients leave in a message, and that a new send must not carry.
func isLeftover(name []byte) bool {
	switch string(name) {
	case record.PropertyCluster, record.PropertyRegion, record.PropertyTraceOn, "POP_CK", "1ST_POP_TIME",
		record.PropertyRealTopic, record.PropertyRealQueue, "RECONSUME_TIME", "MAX_RECONSUME_TIMES",
		record.PropertyChecks, record.PropertyProducerID, "TRAN_PREPARED_QUEUE_OFFSET", "__transactionId__",
		record.PropertyCancelTimer, "TIMER_OUT_MS", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES",
		record.PropertyMinOffset, record.PropertyMaxOffset, record.PropertyConsumeTime, propertyForwards, PropertyRealGroup,
		record.PropertyRetryTopic, record.PropertyOriginID, record.PropertyPendingUntil:
		return true
	}
	return false
}

func inspect(properties record.Properties, cluster string) (seen inspected) {
	for name, value := range properties.All() {
		switch string(name) {
		case record.PropertyUniqueKey:
			seen.uniqueKey = value
		case record.PropertyTag, record.PropertyKeys, "WAIT": // The usual ones need no second look.
		case record.PropertyProducerGroup:
			seen.producerGroup = value
		case record.PropertyTransaction:
			seen.isTransaction = bytes.EqualFold(value, []byte("true"))
		case record.PropertyDelayLevel, record.PropertyDelaySeconds, record.PropertyDelayMillis, record.PropertyDeliverTime:
			seen.delayed, seen.kind = true, max(seen.kind, stats.Delay)
		case "__SHARDINGKEY":
			seen.ordered, seen.kind = true, max(seen.kind, stats.FIFO)
		case "SHARDING_KEY": // This is the Go client's name.
			seen.ordered = true
		case record.PropertyCluster: // An application may use this name too.
			seen.forwarded, seen.hasLeftovers = seen.forwarded || string(value) == cluster, true
		case record.PropertyMaxOffset:
			seen.forwarded, seen.hasLeftovers = true, true
		case record.PropertyCancelTimer:
			seen.cancelsTimer, seen.hasLeftovers = true, true
		default:
			seen.hasLeftovers = seen.hasLeftovers || isLeftover(name)
		}
	}
	return seen
}

// staysWithBatch is true of a batch's own properties that its messages do not get. Its keys are those of all its messages together.
func staysWithBatch(name []byte) bool {
	switch string(name) {
	case record.PropertyUniqueKey, record.PropertyKeys, "WAIT":
		return true
	}
	return isLeftover(name)
}
