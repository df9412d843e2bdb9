package wire

// This file has what uringmq adds to RocketMQ's responses for its own commands. Only a request that has
// FieldDetails gets it, so other tools see no difference, and Apache's brokers ignore the field.

const (
	// FieldDetails, set to true, asks for the details.
	FieldDetails = "uringmqDetails"
	// DetailsKey introduces them in a body.
	DetailsKey = `,"uringmqDetails":`
)

// TopicDetails go with GetTopicStats.
type TopicDetails struct {
	Timers       int64 `json:"timers"`
	Transactions int64 `json:"transactions"`
	// Stranded counts the messages in queues that a lowered count has taken out of the route.
	Stranded int64 `json:"stranded"`
	// Redriven has the offsets of the dead letters that MarkRedriven has named, in order, by queue id.
	Redriven map[int][]int64 `json:"redriven,omitempty"`
}

// GroupDetails go with GetGroup, which has default settings for any name.
type GroupDetails struct {
	Exists bool `json:"exists"`
	// PopTopics are those in which the group's request mode is POP.
	PopTopics []string `json:"popTopics,omitempty"`
}

// ProgressDetails go with GetConsumeStats.
type ProgressDetails struct {
	Pop []PopQueue `json:"pop,omitempty"`
	// Uncommitted lists the topics in which the group has no offset at all.
	Uncommitted []string `json:"uncommitted,omitempty"`
}

// A PopQueue is a queue that a group consumes by POP. Acknowledgements come in any order, so its offsets do not give its lag.
type PopQueue struct {
	Topic    string `json:"topic"`
	Queue    int    `json:"queueId"`
	Lag      int64  `json:"lag"`
	InFlight int64  `json:"inFlight"`
}

// MemberDetails go with each connection of GetConsumerConnections.
type MemberDetails struct {
	Protocol      string   `json:"protocol"`
	Version       string   `json:"version"`
	Subscriptions []Filter `json:"subscriptions"`
}

// A Filter is one member's subscription to a topic.
type Filter struct {
	Topic      string `json:"topic"`
	Type       string `json:"expressionType"`
	Expression string `json:"subString"`
}
