package record

import "slices"

// A copy is a message that the broker stores again, as a retry or a dead letter.

// headroom is how far a copy may pass the limits on a record's properties and on an append.
// So a message that was accepted at a limit can still become a retry or a dead letter.
const headroom = 2 << 10

// The properties that say where a copy came from.
const (
	PropertyRetryTopic = "RETRY_TOPIC"
	PropertyOriginID   = "ORIGIN_MESSAGE_ID"
	PropertyRealTopic  = "REAL_TOPIC"
	PropertyRealQueue  = "REAL_QID"
)

// The properties that consumers add to what they receive.
const (
	PropertyMinOffset   = "MIN_OFFSET"
	PropertyMaxOffset   = "MAX_OFFSET"
	PropertyConsumeTime = "CONSUME_START_TIME"
)

// The properties by which a broker describes itself.
const (
	PropertyCluster = "CLUSTER"
	PropertyRegion  = "MSG_REGION"
	PropertyTraceOn = "TRACE_ON"
)

// Brokers and clients add these to an application's properties. Each list has the least useful first.
var (
	informative = []string{PropertyMinOffset, PropertyMaxOffset, PropertyConsumeTime, PropertyOriginID, "WAIT", PropertyTraceOn, PropertyRegion, PropertyCluster}
	identifying = []string{PropertyRealQueue, PropertyRealTopic, PropertyRetryTopic, PropertyUniqueKey}
)

// AsCopy marks the message as a copy, which may pass the limits a little. If its properties
// are too long, it drops the informative ones, so that only the identifying ones use the headroom.
func (m *Message) AsCopy() {
	m.isCopy, m.Properties = true, m.Properties.shrink(informative)
}

func (m *Message) fitsAsCopy() bool {
	return m.isCopy && len(m.Properties) <= MaxPropertiesSize+headroom && len(m.Properties.Readable()) <= MaxPropertiesSize
}

// Allowance is how far the message may pass the limit on an append.
func (m *Message) Allowance() int {
	if m.isCopy {
		return headroom
	}
	return 0
}

// Readable returns properties that Apache's clients can decode, which a copy's may be too long for.
func (p Properties) Readable() Properties { return p.shrink(identifying) }

// shrink drops the named properties, in order, until the rest is within the limit.
func (p Properties) shrink(names []string) Properties {
	for ; len(p) > MaxPropertiesSize; names = names[1:] {
		if len(p) == MaxPropertiesSize+1 && p[MaxPropertiesSize] == ValueEnd { // the last separator is optional
			return slices.Clip(p[:MaxPropertiesSize])
		}
		if len(names) == 0 {
			break
		}
		p = p.Without(names[0])
	}
	return p
}

// Rewrite returns a new record with other properties, that names another topic. Unless it is wide,
// the name's length has one byte, which holds up to 255 for Go and MaxShortTopic for Java.
func (r Record) Rewrite(topic []byte, wide bool, properties Properties) Record {
	head, magic := r[:r.topicAt()-r.topicLengthSize()], uint32(magicShortTopic)
	b := append(make([]byte, 0, len(head)+2+len(topic)+2+len(properties)), head...)
	if wide {
		b, magic = append(b, byte(len(topic)>>8)), magicLongTopic
	}
	b = append(append(b, byte(len(topic))), topic...)
	b = append(be.AppendUint16(b, uint16(len(properties))), properties...)
	be.PutUint32(b, uint32(len(b)))
	be.PutUint32(b[atMagic:], magic)
	return b
}
