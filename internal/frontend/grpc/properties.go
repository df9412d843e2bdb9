package grpc

import (
	"strings"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// The properties in which RocketMQ's proxy stores the fields that Remoting lacks.
const (
	propertyMessageGroup = "__SHARDINGKEY"
	propertyTraceContext = "TRACE_CONTEXT"
	propertyBornHost     = "__BORNHOST"
	propertyOriginTopic  = "DLQ_ORIGIN_TOPIC"
	propertyOriginKey    = "DLQ_ORIGIN_MESSAGE_ID"
)

// isSystemProperty is true of the names that mean something to brokers or to Remoting's clients.
// An application can neither set them nor see them among its own. As in RocketMQ, the group and the trace context are not among them.
func isSystemProperty(name string) bool {
	switch name {
	case record.PropertyTag, record.PropertyKeys, record.PropertyUniqueKey, "WAIT", propertyBornHost, "BORN_TIMESTAMP",
		record.PropertyDelayLevel, record.PropertyDelaySeconds, record.PropertyDelayMillis, record.PropertyDeliverTime, record.PropertyCancelTimer,
		"TIMER_OUT_MS", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", record.PropertyPendingUntil,
		record.PropertyTransaction, record.PropertyProducerGroup, record.PropertyImmunity, record.PropertyChecks, "TRAN_PREPARED_QUEUE_OFFSET", "__transactionId__",
		record.PropertyRetryTopic, record.PropertyOriginID, record.PropertyRealTopic, record.PropertyRealQueue, "RECONSUME_TIME", "MAX_RECONSUME_TIMES",
		propertyOriginTopic, propertyOriginKey, "POP_CK", "1ST_POP_TIME",
		record.PropertyMinOffset, record.PropertyMaxOffset, record.PropertyConsumeTime, record.PropertyCluster, record.PropertyRegion, record.PropertyTraceOn:
		return true
	}
	return strings.HasPrefix(name, "__URINGMQ_")
}
