package record

// A timer that a look-up finds before it is due has no queue offset yet. It is shown
// with PendingOffset, which no consumer has passed, and with its due time in Unix milliseconds.
const (
	PendingOffset        = 1<<63 - 1
	PropertyPendingUntil = "PENDING_UNTIL"
)

// Pending returns a copy of r with PendingOffset and other properties.
func (r Record) Pending(properties Properties) Record {
	shown := r.Rewrite(r.Topic(), r.topicLengthSize() > 1, properties)
	be.PutUint64(shown[atQueueOffset:], PendingOffset)
	return shown
}
