package broker

import (
	"fmt"
	"slices"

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
	return s.unsupported(request)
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
	remoting.DeleteTopic:       (*session).deleteTopic,
	remoting.GetTopicConfig:    (*session).topicConfig,
	remoting.GetAllTopics:      listing((*session).allTopics),
	remoting.GetSystemTopics:   (*session).systemTopics,
	remoting.GetTopicStats:     (*session).topicStats,
	remoting.GetTopicConsumers: listing((*session).topicConsumers),

	// Tools, about groups.
	remoting.PutGroup:               (*session).putGroup,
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
		return s.unsupported(request)
	}
	return s.reply(request, nil)
}

// missingFeature names the requests whose refusal clients hide from their applications.
func missingFeature(code int) string {
	switch {
	case code == remoting.QueryAssignment:
		return "queue assignment by the broker, which is for POP; leave clientRebalance on"
	case code == remoting.SetRequestMode, remoting.FirstPop <= code && code <= remoting.LastPop:
		return "POP; use a push, pull or lite pull consumer"
	}
	return ""
}

func (s *session) unsupported(request *remoting.Command) error {
	remark := fmt.Sprintf("the broker does not support request code %d", request.Code)
	if feature := missingFeature(request.Code); feature != "" {
		if remark += ": " + feature; !slices.Contains(s.warnedOf, request.Code) {
			s.warnedOf = append(s.warnedOf, request.Code)
			s.logger.Warn(remark, "client", s.conn.Remote)
		}
	}
	return &remoting.Error{Code: remoting.UnknownRequest, Remark: remark}
}
