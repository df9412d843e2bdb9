package wire

// A Route is the response to a request for a topic's route.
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

// QueueData describes one broker's queues of a topic.
type QueueData struct {
	Broker      string `json:"brokerName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        int    `json:"perm"`
	SysFlag     int    `json:"topicSysFlag"`
}

// A TopicList is the response to the requests that list topics.
type TopicList struct {
	Topics []string `json:"topicList"`
	// Broker is the address of a broker that can list more topics.
	Broker string `json:"brokerAddr,omitempty"`
}
