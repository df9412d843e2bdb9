package broker

import (
	"github.com/uringmq/uringmq/internal/remoting"
)

func (s *session) dispatch(request *remoting.Command) error {
	switch request.Code {
	case remoting.SendMessage, remoting.SendMessageV2, remoting.SendBatch:
		return s.send(request)
	case remoting.PullMessage, remoting.LitePullMessage:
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

var handlers = map[int]func(*session, *remoting.Command) error{
	// Clients.
	remoting.Heartbeat:            (*session).heartbeat,
	remoting.UnregisterClient:     (*session).unregister,
	remoting.GetConsumerList:      (*session).consumerList,
	remoting.CheckClientConfig:    (*session).checkClientConfig,
	remoting.LockQueues:           (*session).lockQueues,
	remoting.UnlockQueues:         (*session).lockQueues,
	remoting.UpdateConsumerOffset: (*session).updateConsumerOffset,
	remoting.QueryConsumerOffset:  (*session).queryConsumerOffset,
	remoting.GetMinOffset:         (*session).describeQueue,
	remoting.GetMaxOffset:         (*session).describeQueue,
	remoting.SearchOffsetByTime:   (*session).describeQueue,
	remoting.GetEarliestStoreTime: (*session).describeQueue,
	remoting.QueryMessage:         (*session).queryMessage,
	remoting.ViewMessageByID:      (*session).viewMessage,
	remoting.SendMessageBack:      (*session).sendBack,
	remoting.EndTransaction:       (*session).endTransaction,
	remoting.SendReply:            (*session).sendReply,
	remoting.SendReplyV2:          (*session).sendReply,
	remoting.SetRequestMode:       (*session).setRequestMode,

	// Tools, about topics.
	remoting.CreateTopic:       (*session).createTopic,
	remoting.CreateTopics:      (*session).createTopics,
	remoting.QueryConsumeQueue: (*session).queueEntries,
	remoting.DeleteTopic:       (*session).deleteTopic,
	remoting.GetTopicConfig:    (*session).topicConfig,
	remoting.GetAllTopics:      listing((*session).allTopics),
	remoting.GetSystemTopics:   (*session).systemTopics,
	remoting.GetTopicStats:     (*session).topicStats,
	remoting.GetTopicConsumers: listing((*session).topicConsumers),

	// Tools, about groups.
	remoting.PutGroup:               (*session).putGroup,
	remoting.PutGroups:              (*session).putGroups,
	remoting.GetAllConsumeStats:     (*session).allConsumeStats,
	remoting.DeleteGroup:            (*session).deleteGroup,
	remoting.GetGroup:               (*session).groupConfig,
	remoting.GetAllGroups:           listing((*session).allGroups),
	remoting.GetConsumeStats:        (*session).consumeStats,
	remoting.ResetOffset:            (*session).resetOffset,
	remoting.GetConsumerConnections: listing((*session).consumerConnections),
	remoting.GetProducerConnections: listing((*session).producerConnections),
	remoting.GetAllProducers:        listing((*session).allProducers),
	remoting.GetConsumerStatus:      (*session).consumerStatus,
	remoting.GetConsumerRunningInfo: (*session).runningInfo,
	remoting.ConsumeDirectly:        (*session).consumeDirectly,

	// Tools, about transactions.
	remoting.ListTransactions:  (*session).listTransactions,
	remoting.ResumeTransaction: (*session).resumeTransaction,

	// Tools, about the broker.
	remoting.GetRuntimeInfo:     (*session).runtimeInfo,
	remoting.GetBrokerStats:     (*session).brokerStats,
	remoting.GetBrokerConfig:    (*session).brokerConfig,
	remoting.GetReplicaStatus:   (*session).replicaStatus,
	remoting.GetColdReadLimits:  (*session).coldReadLimits,
	remoting.DeleteExpiredLog:   (*session).cleanUp,
	remoting.CleanExpiredQueues: (*session).cleanUp,
	remoting.CleanUnusedTopics:  (*session).cleanUp,
	remoting.UpdateBrokerConfig: func(*session, *remoting.Command) error { return remoting.ErrRemoteConfig },
}

// setRequestMode accepts the one mode that every group has.
func (s *session) setRequestMode(request *remoting.Command) error {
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
