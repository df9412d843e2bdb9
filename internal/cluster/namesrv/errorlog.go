package namesrv

import (
	"errors"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (s *session) logRefusal(request *wire.Command, err error) {
	if answer, ok := errors.AsType[*wire.Error](err); ok {
		if answer.Code == wire.NotFound || answer.Code == wire.NoTopic && s.mayBeMade(request.Field("topic")) {
			return
		}
	}
	s.conn.LogRefusal(request.Header, request.Fields, err)
}

// mayBeMade is true of a missing route that clients ask for as a matter of course: a group's, that of
// the transactions that were given up, the one that they borrow for a new topic, and any while there is one to borrow.
func (s *session) mayBeMade(topic []byte) bool {
	if record.IsGroupTopic(topic) || string(topic) == store.UndecidedTopic || string(topic) == wire.AutoCreateTopic {
		return true
	}
	return s.route(wire.AutoCreateTopic, s.conn.Local.Addr()).Brokers != nil
}
