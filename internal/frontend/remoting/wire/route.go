package wire

// A Route is the answer to a request for a topic's route.
type Route struct {
	Brokers       []BrokerData `json:"brokerDatas"`
	Queues        []QueueData  `json:"queueDatas"`
	FilterServers struct{}     `json:"filterServerTable"`
}

// BrokerData gives the addresses of a broker's nodes by id. The master's is 0.
type BrokerData struct {
	Cluster   string           `json:"cluster"`
	Name      string           `json:"brokerName"`
	Addresses map[int64]string `json:"brokerAddrs"`
}

// QueueData is one broker's share of a topic.
type QueueData struct {
	Broker      string `json:"brokerName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        int    `json:"perm"`
	SysFlag     int    `json:"topicSysFlag"`
}

// A TopicList is the answer to the requests that list topics.
type TopicList struct {
	Topics []string `json:"topicList"`
	// Broker is the address of one that knows of more.
	Broker string `json:"brokerAddr,omitempty"`
}
