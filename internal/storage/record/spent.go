package record

// The properties that delay a message. The first that is set counts.
const (
	PropertyDelayLevel   = "DELAY"
	PropertyDelaySeconds = "TIMER_DELAY_SEC"
	PropertyDelayMillis  = "TIMER_DELAY_MS"
	PropertyDeliverTime  = "TIMER_DELIVER_MS"
)

// PropertyCancelTimer asks Apache's broker to cancel the timer with that unique key.
const PropertyCancelTimer = "TIMER_DEL_UNIQKEY"

// The properties of a transaction's message.
const (
	PropertyTransaction   = "TRAN_MSG"
	PropertyProducerGroup = "PGROUP"
	PropertyImmunity      = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyChecks        = "TRANSACTION_CHECK_TIMES"
	// PropertyProducerID is the sender's client id, by which a check finds it on a new connection.
	PropertyProducerID = "__URINGMQ_CLIENT_ID"
)

// DropSpent removes the properties that have done their work once a message is in its queue.
// If a consumer sent them on, nobody could tell them from a request for a new delay or transaction.
// It copies the properties only if there are any.
//
// TRAN_MSG stays, since clients derive the transaction's id from it. So does a time of delivery that has come.
func (m *Message) DropSpent() (dropped bool) {
	committed, delayed := m.SysFlag&FlagTransaction == FlagCommitted, false
	isSpent := func(name []byte) bool {
		switch string(name) {
		case PropertyDelayLevel, PropertyDelaySeconds, PropertyDelayMillis:
			delayed = true
			return true
		case PropertyDeliverTime:
			return delayed
		case PropertyProducerGroup, PropertyImmunity, PropertyProducerID:
			return committed
		}
		return string(name) == PropertyCancelTimer
	}
	for name := range m.Properties.All() {
		dropped = isSpent(name) || dropped
	}
	if dropped {
		m.Properties = m.Properties.AppendExcept(make(Properties, 0, len(m.Properties)), isSpent)
	}
	return dropped
}
