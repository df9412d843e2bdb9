package broker

import (
	"bytes"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const region = "DefaultRegion"

// propertyForwards counts how often consumers have sent a message on. It keeps the key,
// so without the count --dedup-window would take it for a repeat of the send before.
const propertyForwards = "__URINGMQ_FORWARDS"

// propertyRealGroup stands for PGROUP in a transaction that was given up. Sent on with that, it would be a half message again.
const propertyRealGroup = "__URINGMQ_PGROUP"

// A stamp is the same for every send.
type stamp struct {
	// properties go into each record. Without the region in them, Java drops a consumer's traces.
	properties record.Properties
	traceOn    []byte
}

func newStamp(config Config) stamp {
	s := stamp{record.AppendProperty(nil, record.PropertyCluster, config.Cluster), strconv.AppendBool(nil, config.Trace)}
	if config.Trace {
		s.properties = record.AppendProperty(record.AppendProperty(s.properties, record.PropertyRegion, region), record.PropertyTraceOn, s.traceOn)
	}
	return s
}

func (s *stamp) appendTo(p record.Properties) record.Properties {
	if len(p) > 0 && p[len(p)-1] != record.ValueEnd {
		p = append(p, record.ValueEnd)
	}
	return append(p, s.properties...)
}

func (s *stamp) answer(w *wire.Builder) {
	w.Plain(record.PropertyRegion, []byte(region))
	w.Plain(record.PropertyTraceOn, s.traceOn)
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
		record.PropertyMinOffset, record.PropertyMaxOffset, record.PropertyConsumeTime, propertyForwards, propertyRealGroup,
		record.PropertyRetryTopic, record.PropertyOriginID, record.PropertyPendingUntil:
		return true
	}
	return false
}

func (b *Broker) inspect(properties record.Properties) (seen inspected) {
	for name, value := range properties.All() {
		switch string(name) {
		case record.PropertyUniqueKey:
			seen.uniqueKey = value
		case record.PropertyTag, record.PropertyKeys, "WAIT": // the usual ones need no second look
		case record.PropertyProducerGroup:
			seen.producerGroup = value
		case record.PropertyTransaction:
			seen.isTransaction = bytes.EqualFold(value, []byte("true"))
		case record.PropertyDelayLevel, record.PropertyDelaySeconds, record.PropertyDelayMillis, record.PropertyDeliverTime:
			seen.delayed, seen.kind = true, max(seen.kind, stats.Delay)
		case "__SHARDINGKEY":
			seen.ordered, seen.kind = true, max(seen.kind, stats.FIFO)
		case "SHARDING_KEY": // the Go client's
			seen.ordered = true
		case record.PropertyCluster: // an application may use this name too
			seen.forwarded, seen.hasLeftovers = seen.forwarded || string(value) == b.config.Cluster, true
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

// appendShared puts a batch's properties after a message's own. The last of a name wins, as a send hook's does in a single send.
func appendShared(own, shared record.Properties) record.Properties {
	if len(shared) > 0 && len(own) > 0 && own[len(own)-1] != record.ValueEnd {
		own = append(own, record.ValueEnd)
	}
	return append(own, shared...)
}

// asksForTransaction tells a new transaction from the mark that an earlier one has left. Clients set the
// prepared flag for either, but only for a new one do they name their own group in the properties.
func (r *sendRequest) asksForTransaction(seen *inspected) bool {
	if seen.forwarded {
		return r.isPrepared && len(seen.producerGroup) > 0 && bytes.Equal(seen.producerGroup, r.producerGroup)
	}
	return r.isPrepared || seen.isTransaction && !r.isCopy
}

// appendFresh appends properties without what an earlier delivery has left in them.
func (s *session) appendFresh(dst, properties record.Properties, r *sendRequest, seen *inspected) record.Properties {
	dst = properties.AppendExcept(dst, func(name []byte) bool {
		switch string(name) {
		case record.PropertyRetryTopic, record.PropertyOriginID:
			return !record.IsGroupTopic(r.topic)
		case record.PropertyTransaction:
			return seen.forwarded && !r.isHalf && !r.isCopy
		case record.PropertyProducerGroup, record.PropertyImmunity:
			return seen.forwarded && !r.isHalf
		}
		return isLeftover(name)
	})
	if seen.forwarded && s.dedup != nil && !r.isCopy {
		var digits [20]byte
		forwards, _ := strconv.ParseUint(string(properties.Get(propertyForwards)), 10, 63) // anything else counts as none
		dst = record.AppendProperty(dst, propertyForwards, strconv.AppendUint(digits[:0], forwards+1, 10))
	}
	return dst
}
