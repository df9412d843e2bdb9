package broker

import "github.com/uringmq/uringmq/internal/frontend/remoting/wire"

// A Follower is a replica that is connected to this broker.
type Follower struct {
	Address string `json:"addr"`
	InSync  bool   `json:"inSync"`
	// Lag is how many bytes of the log are not durable on it.
	Lag int64 `json:"diff"`
}

type followerStatus struct {
	Follower
	Acknowledged int64 `json:"slaveAckOffset"`
}

type slaveStatus struct {
	Master string `json:"masterAddr"`
	LogEnd int64  `json:"maxOffset"`
}

type replicaStatus struct {
	IsMaster  bool             `json:"master"`
	LogEnd    int64            `json:"masterCommitLogMaxOffset"`
	InSync    int              `json:"inSyncSlaveNums"`
	Followers []followerStatus `json:"haConnectionInfo,omitempty"`
	Slave     *slaveStatus     `json:"haClientRuntimeInfo,omitempty"`
}

func (s *session) replicaStatus(request *wire.Command) error {
	if s.config.Master != nil {
		return replyJSON(s, request, replicaStatus{Slave: &slaveStatus{s.config.Master(), s.store.Stats().LogEnd}})
	}
	var followers []Follower
	if s.config.Followers != nil {
		followers = s.config.Followers()
	}
	status := replicaStatus{IsMaster: true, LogEnd: s.store.Stats().LogEnd}
	for _, f := range followers {
		status.Followers = append(status.Followers, followerStatus{f, status.LogEnd - f.Lag})
		if f.InSync {
			status.InSync++
		}
	}
	return replyJSON(s, request, status)
}
