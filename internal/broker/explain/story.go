// Package explain tells what has become of a message, in plain words. The broker gathers the facts.
// The JSON forms are those of `uringmq explain`.
package explain

import "time"

// MaxStories is how many messages with one key a broker tells of: the newest.
const MaxStories = 16

// A State names what has become of a message, as a whole or for one group.
type State string

// The states of a message as a whole.
const (
	Stored     State = "stored"
	NotDue     State = "not_due"
	Recalled   State = "recalled"
	Undecided  State = "undecided"
	RolledBack State = "rolled_back"
	GivenUp    State = "given_up"
	// Unanswered is that of no message: it stands for a broker that has not told of its own.
	Unanswered State = "unanswered"
	// Expired and Unknown can also be a group's.
	Expired State = "expired"
	Unknown State = "unknown"
)

// The states of a message for a group.
const (
	Filtered     State = "filtered"
	Disagree     State = "members_disagree"
	NoMember     State = "no_member"
	Blocked      State = "blocked"
	Waiting      State = "waiting"
	InFlight     State = "in_flight"
	Retrying     State = "retrying"
	DeadLettered State = "dead_lettered"
	Skipped      State = "skipped"
	Consumed     State = "consumed"
)

// A Story is about one send. The fields about its place are missing where it has none.
type Story struct {
	Topic     string    `json:"topic"`
	Broker    string    `json:"broker"`
	ID        string    `json:"id,omitempty"`
	UniqueKey string    `json:"unique_key,omitempty"`
	Tag       string    `json:"tag,omitempty"`
	Keys      string    `json:"keys,omitempty"`
	Queue     *int      `json:"queue,omitempty"`
	Offset    *int64    `json:"offset,omitempty"`
	StoreTime time.Time `json:"store_time,omitzero"`
	Due       time.Time `json:"due_time,omitzero"`
	Finding
	Groups []Fate `json:"groups"`
	// MoreGroups counts those that are left out, beyond the limit.
	MoreGroups int `json:"more_groups,omitempty"`
}

// A Finding is a state, the sentences that describe it, and what to do about it, if anything.
type Finding struct {
	State  State  `json:"state"`
	Text   string `json:"text"`
	Advice string `json:"advice,omitempty"`
}

// A Fate is what has become of a message for one group.
type Fate struct {
	Group string `json:"group"`
	Finding
	// Behind counts the messages of its queue that the group gets first, and Retries the deliveries that have failed.
	Behind  int64 `json:"behind,omitempty"`
	Retries int32 `json:"retries,omitempty"`
}
