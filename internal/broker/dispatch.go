package broker

import (
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func (s *session) dispatch(request *wire.Command) error {
	switch request.Code {
	case wire.SendMessage, wire.SendMessageV2, wire.SendBatch:
		return s.send(request)
	case wire.PullMessage, wire.LitePullMessage:
		if err := s.admitPull(request); err != nil {
			return err
		}
		return s.pull(request)
	}
	if handle := handlers[request.Code]; handle != nil {
		return handle(s, request)
	}
	return unsupported(request.Code)
}

var handlers = map[int]func(*session, *wire.Command) error{
	// Clients.
	wire.Heartbeat:            (*session).heartbeat,
	wire.UnregisterClient:     (*session).unregister,
	wire.GetConsumerList:      (*session).consumerList,
	wire.CheckClientConfig:    (*session).checkClientConfig,
	wire.LockQueues:           (*session).lockQueues,
	wire.UnlockQueues:         (*session).lockQueues,
	wire.UpdateConsumerOffset: (*session).updateConsumerOffset,
	wire.QueryConsumerOffset:  (*session).queryConsumerOffset,
	wire.GetMinOffset:         (*session).describeQueue,
	wire.GetMaxOffset:         (*session).describeQueue,
	wire.SearchOffsetByTime:   (*session).describeQueue,
	wire.GetEarliestStoreTime: (*session).describeQueue,
	wire.QueryMessage:         (*session).queryMessage,
	wire.ViewMessageByID:      (*session).viewMessage,
	wire.SendMessageBack:      (*session).sendBack,
	wire.EndTransaction:       (*session).endTransaction,
	wire.SendReply:            (*session).sendReply,
	wire.SendReplyV2:          (*session).sendReply,
	wire.SetRequestMode:       (*session).setRequestMode,

	// Tools, about topics.
	wire.CreateTopic:       (*session).createTopic,
	wire.CreateTopics:      (*session).createTopics,
	wire.QueryConsumeQueue: (*session).queueEntries,
	wire.DeleteTopic:       (*session).deleteTopic,
	wire.GetTopicConfig:    (*session).topicConfig,
	wire.GetAllTopics:      listing((*session).allTopics),
	wire.GetSystemTopics:   (*session).systemTopics,
	wire.GetTopicStats:     (*session).topicStats,
	wire.GetTopicConsumers: listing((*session).topicConsumers),

	// Tools, about groups.
	wire.PutGroup:               (*session).putGroup,
	wire.PutGroups:              (*session).putGroups,
	wire.GetAllConsumeStats:     (*session).allConsumeStats,
	wire.DeleteGroup:            (*session).deleteGroup,
	wire.GetGroup:               (*session).groupConfig,
	wire.GetAllGroups:           listing((*session).allGroups),
	wire.GetConsumeStats:        (*session).consumeStats,
	wire.ResetOffset:            (*session).resetOffset,
	wire.GetConsumerConnections: listing((*session).consumerConnections),
	wire.GetProducerConnections: listing((*session).producerConnections),
	wire.GetAllProducers:        listing((*session).allProducers),
	wire.GetConsumerStatus:      (*session).consumerStatus,
	wire.GetConsumerRunningInfo: (*session).runningInfo,
	wire.ConsumeDirectly:        (*session).consumeDirectly,

	// Tools, about transactions.
	wire.ListTransactions:  (*session).listTransactions,
	wire.ResumeTransaction: (*session).resumeTransaction,

	// Tools, about the broker.
	wire.GetRuntimeInfo:     (*session).runtimeInfo,
	wire.GetBrokerStats:     (*session).brokerStats,
	wire.GetBrokerConfig:    (*session).brokerConfig,
	wire.GetReplicaStatus:   (*session).replicaStatus,
	wire.GetColdReadLimits:  (*session).coldReadLimits,
	wire.DeleteExpiredLog:   (*session).cleanUp,
	wire.CleanExpiredQueues: (*session).cleanUp,
	wire.CleanUnusedTopics:  (*session).cleanUp,
	wire.UpdateBrokerConfig: func(*session, *wire.Command) error { return wire.ErrRemoteConfig },
}

// setRequestMode accepts the one mode that every group has.
func (s *session) setRequestMode(request *wire.Command) error {
	var body struct {
		Mode string `json:"mode"`
	}
	if err := decodeBody(request, &body); err != nil {
		return err
	}
	if body.Mode != "PULL" {
		return unsupported(request.Code)
	}
	return s.reply(request, nil)
}
