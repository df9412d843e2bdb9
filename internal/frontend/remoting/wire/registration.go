package wire

// MasterID is the broker id of the node that takes sends.
const MasterID = 0

// FieldAllTopics is uringmq's addition to a registration: the body lists every
// topic of the broker. Apache's brokers also register a few topics at a time.
const FieldAllTopics = "uringmqAllTopics"

// FieldPart is uringmq's addition to a registration whose body has only some of the topics.
const FieldPart = "uringmqPart"

// The values of FieldPart.
const (
	// A table that is too large for one frame goes in several. The last removes the topics that none of them had.
	FirstPart, MiddlePart, LastPart = "first", "middle", "last"
	// ChangesPart has what has changed since the connection's last registration.
	ChangesPart = "changes"
)

// uringmq's additions to the response to a registration.
const (
	// FieldInSync is "true" if the name server has all the node's topics, and "false" if it needs them again.
	FieldInSync = "uringmqInSync"
	// FieldUnrouted says why some new topics got no route.
	FieldUnrouted = "uringmqUnrouted"
)

// A DataVersion names one state of a broker's topics.
type DataVersion struct {
	// Term orders the nodes that claim one broker id.
	Term      int64 `json:"stateVersion"`
	Counter   int64 `json:"counter"`
	Timestamp int64 `json:"timestamp"`
}

// A RegisteredTopic is what a name server needs of a topic's settings.
type RegisteredTopic struct {
	Name        string `json:"topicName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        int    `json:"perm"`
	SysFlag     int    `json:"topicSysFlag,omitempty"`
}

// A TopicTable is a broker's topics by name.
type TopicTable struct {
	Version DataVersion                `json:"dataVersion"`
	Topics  map[string]RegisteredTopic `json:"topicConfigTable"`
}

// A Registration is what a node tells a name server. Its JSON is the request's body.
type Registration struct {
	Cluster    string `json:"-"`
	Broker     string `json:"-"`
	ID         int64  `json:"-"`
	Node       `json:"-"`
	TopicTable `json:"topicConfigSerializeWrapper"`
	// Deleted names the topics that a ChangesPart removes.
	Deleted []string `json:"uringmqDeletedTopics,omitempty"`
}

// A Node is where clients, and where slaves, reach one node of a broker.
type Node struct{ Address, ReplicaAddress string }

// What uringmq adds to a registration, so that a broker's name stays with its store.
const (
	// FieldStore is the same for all the replicas of a store, and for no other.
	FieldStore = "uringmqStore"
	// FieldRival, in the response, is the address of another node that asked for this one's id and was rejected.
	FieldRival = "uringmqRival"
	// NameInUse is the response code for a name or an id that another node has.
	NameInUse = 9001
)
