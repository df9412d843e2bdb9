package namesrv

import (
	"errors"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (s *session) logError(request *wire.Command, err error) {
	if response, ok := errors.AsType[*wire.Error](err); ok {
		if response.Code == wire.NotFound || response.Code == wire.NoTopic && s.isExpectedMiss(request.Field("topic")) {
			return
		}
	}
	s.conn.LogRejection(request.Header, request.Fields, err)
}

// isExpectedMiss reports whether clients routinely ask for a route that does not exist yet: that of a group's topic,
// of the undecided transactions, of the template for new topics, and any route while that template exists.
func (s *session) isExpectedMiss(topic []byte) bool {
	if record.IsGroupTopic(topic) || string(topic) == store.UndecidedTopic || string(topic) == wire.AutoCreateTopic {
		return true
	}
	return s.route(wire.AutoCreateTopic, s.conn.Local.Addr()).Brokers != nil
}
