package remoting

import "github.com/uringmq/uringmq/internal/broker"

type followerStatus struct {
	Address      string `json:"addr"`
	InSync       bool   `json:"inSync"`
	Lag          int64  `json:"diff"`
	Acknowledged int64  `json:"slaveAckOffset"`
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

func haStatus(s *session, r request, status broker.Status) error {
	if s.settings.Master != nil {
		return respondJSON(s, r, replicaStatus{Slave: &slaveStatus{s.settings.Master(), status.Store.Stats().LogEnd}})
	}
	var followers []broker.Follower
	if s.settings.Followers != nil {
		followers = s.settings.Followers()
	}
	body := replicaStatus{IsMaster: true, LogEnd: status.Store.Stats().LogEnd}
	for _, f := range followers {
		body.Followers = append(body.Followers, followerStatus{f.Address, f.InSync, f.Lag, body.LogEnd - f.Lag})
		if f.InSync {
			body.InSync++
		}
	}
	return respondJSON(s, r, body)
}
