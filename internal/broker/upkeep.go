package broker

import (
	"fmt"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// cleanUp answers the requests to delete expired segments, expired queue files and the files of deleted topics.
// RocketMQ puts those off until asked. The store does them every second for as long as it can write,
// and no request may make it delete more: what it keeps beyond that is unread.
func (s *session) cleanUp(request *wire.Command) error {
	if err := s.store.Err(); err != nil {
		return fmt.Errorf("nothing is being deleted: %w", err)
	}
	return s.reply(request, nil)
}

// coldReadLimits has empty tables of groups, since the one limit is for the whole broker.
func (s *session) coldReadLimits(request *wire.Command) error {
	rate := s.store.Options().ColdReadRate
	return replyJSON(s, request, struct {
		Enabled  bool     `json:"coldDataFlowControlEnable"`
		Rate     int64    `json:"globalColdReadThreshold"`
		Readers  struct{} `json:"runtimeTable"`
		Settings struct{} `json:"configTable"`
	}{Enabled: rate > 0, Rate: rate})
}
