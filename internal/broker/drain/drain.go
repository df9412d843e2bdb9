// Package drain describes how far a broker has come on the way to its retirement.
package drain

import "time"

const (
	// DefaultGrace covers a client's 30 s between two refreshes of its routes, and a proxy's cache of them before that.
	DefaultGrace = time.Minute
	MaxGrace     = 24 * time.Hour
)

// A Phase is a step of a drain.
type Phase string

// The phases, in their order.
const (
	// Serving is that of a broker that is not being drained.
	Serving Phase = "serving"
	// Leaving is out of the write routes, and takes the sends of producers that have yet to see that.
	Leaving Phase = "leaving"
	// Refusing takes only what finishes earlier messages: retries, dead letters, verdicts, commits and acknowledgements.
	Refusing Phase = "refusing"
)

// A Kind is a reason why a broker cannot be retired yet.
type Kind string

// The kinds.
const (
	// Sends says that new messages can still arrive.
	Sends Kind = "sends"
	Lag   Kind = "lag"
	// Timers include the retries that are not due yet.
	Timers      Kind = "timers"
	Undecided   Kind = "undecided"
	DeadLetters Kind = "dead-letters"
	GivenUp     Kind = "given-up"
	// NoGroup is the messages of a topic in which no group has an offset.
	NoGroup Kind = "no-group"
	// Broadcast is the messages of a topic with a broadcast group, whose offsets only its members have.
	Broadcast Kind = "broadcast"
	// Moving says that messages entered their queues during the count, which may have missed them.
	Moving Kind = "moving"
)

// An Item is some messages that retiring the broker would lose.
type Item struct {
	Kind     Kind   `json:"kind"`
	Topic    string `json:"topic,omitempty"`
	Group    string `json:"group,omitempty"`
	Messages int64  `json:"messages"`
	// Consumers counts the group's members that are connected to this broker.
	Consumers int `json:"consumers,omitempty"`
}

// A Report says what is left on a broker.
type Report struct {
	Phase Phase `json:"phase"`
	// Since is when the drain began, and RefusesAt when its grace period ends.
	Since     time.Time `json:"since,omitzero"`
	RefusesAt time.Time `json:"refuses_at,omitzero"`
	// Permission is the one in force.
	Permission int `json:"permission"`
	// Safe says that nothing is left, and that nothing new can arrive.
	Safe bool   `json:"safe"`
	Left []Item `json:"left"`
	// Omitted counts the items beyond MaxItems.
	Omitted int `json:"omitted,omitempty"`
}

// MaxItems keeps a report well within a frame.
const MaxItems = 10_000

// Add lists an item.
func (r *Report) Add(item Item) {
	if len(r.Left) < MaxItems {
		r.Left = append(r.Left, item)
	} else {
		r.Omitted++
	}
}
