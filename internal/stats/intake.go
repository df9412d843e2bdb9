package stats

// A MessageType is RocketMQ's class of a send.
type MessageType uint8

// The types. A send that has several is of the last of them.
const (
	Normal MessageType = iota
	Delay
	FIFO
	Transaction
)

// An Intake counts what a topic takes.
type Intake = Meter
