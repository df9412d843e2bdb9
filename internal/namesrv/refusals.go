package namesrv

import (
	"errors"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
)

func (s *session) logRefusal(request *remoting.Command, err error) {
	if answer, ok := errors.AsType[*remoting.Error](err); ok {
		if answer.Code == remoting.NotFound || answer.Code == remoting.NoTopic && s.mayBeMade(request.Field("topic")) {
			return
		}
	}
	s.conn.LogRefusal(request.Header, request.Fields, err)
}

// mayBeMade is true of a missing route that clients ask for as a matter of course: a group's, that of
// the transactions that were given up, the one that they borrow for a new topic, and any while there is one to borrow.
func (s *session) mayBeMade(topic []byte) bool {
	if record.IsGroupTopic(topic) || string(topic) == store.UndecidedTopic || string(topic) == remoting.AutoCreateTopic {
		return true
	}
	return s.route(remoting.AutoCreateTopic, s.conn.Local.Addr()).Brokers != nil
}
