package broker

import (
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/server"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/topics"
)

// A call is a request that is answered later.
type call struct{ request remoting.Header }

// postpone says that the request in hand will be concluded by another goroutine.
func (s *session) postpone(request remoting.Header) call { return call{request} }

// conclude ends a postponed request, and answers it if it has failed.
func (s *session) conclude(c call, err error) {
	if err != nil {
		s.conn.Write(server.AppendError(nil, c.request, refusal(err)))
	}
}

func (s *session) countIntake(t *topics.Topic, _ stats.MessageType, drafts []record.Draft) {
	s.countSend(t, drafts)
}
