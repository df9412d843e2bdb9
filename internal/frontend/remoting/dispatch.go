package remoting

import (
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/signature"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A handler responds to a request, or returns the error to respond with.
type handler func(*session, request) error

// forAdmin asks the broker for its status, which only an admin gets, before handle does any work.
func forAdmin(handle func(*session, request, broker.Status) error) handler {
	return func(s *session, r request) error {
		status, err := s.broker.Status(r.user)
		if err != nil {
			return err
		}
		return handle(s, r, status)
	}
}

func isPull(code int) bool { return code == wire.PullMessage || code == wire.LitePullMessage }

func dispatch(s *session, r request) error {
	switch {
	case wire.IsSend(r.Code):
		return send(s, r)
	case isPull(r.Code):
		return pull(s, r)
	}
	if handle := handlers[r.Code]; handle != nil {
		return handle(s, r)
	}
	if s.settings.ACL != nil {
		return signature.Unsupported(r.Code)
	}
	return unsupported(r.Code)
}

var handlers = map[int]handler{
	// Clients.
	wire.Heartbeat:            heartbeat,
	wire.UnregisterClient:     unregister,
	wire.GetConsumerList:      consumerList,
	wire.CheckClientConfig:    checkClientConfig,
	wire.LockQueues:           lockQueues,
	wire.UnlockQueues:         unlockQueues,
	wire.UpdateConsumerOffset: updateConsumerOffset,
	wire.QueryConsumerOffset:  queryConsumerOffset,
	wire.GetMinOffset:         describeQueue,
	wire.GetMaxOffset:         describeQueue,
	wire.SearchOffsetByTime:   describeQueue,
	wire.GetEarliestStoreTime: describeQueue,
	wire.QueryMessage:         queryMessage,
	wire.ViewMessageByID:      viewMessage,
	wire.SendMessageBack:      sendBack,
	wire.RecallMessage:        recallMessage,
	wire.EndTransaction:       endTransaction,
	wire.SendReply:            sendReply,
	wire.SendReplyV2:          sendReply,

	// Clients that use POP, or let the broker divide the queues.
	wire.PopMessage:          pop,
	wire.AckMessage:          ackMessage,
	wire.AckBatch:            ackBatch,
	wire.ChangeInvisibleTime: changeInvisibleTime,
	wire.QueryAssignment:     queryAssignment,
	wire.SetRequestMode:      setRequestMode,

	// Tools, about topics.
	wire.CreateTopic:       createTopic,
	wire.CreateTopics:      forAdmin(createTopics),
	wire.QueryConsumeQueue: queueEntries,
	wire.DeleteTopic:       deleteTopic,
	wire.GetTopicConfig:    oneTopic,
	wire.GetAllTopics:      listing(allTopics),
	wire.GetSystemTopics:   systemTopics,
	wire.ListTimers:        listTimers,
	wire.GetTopicStats:     topicStats,
	wire.GetTopicConsumers: listing(topicConsumers),

	// Tools, about groups.
	wire.PutGroup:               putGroup,
	wire.PutGroups:              forAdmin(putGroups),
	wire.GetAllConsumeStats:     allConsumeStats,
	wire.DeleteGroup:            deleteGroup,
	wire.GetGroup:               groupConfig,
	wire.GetAllGroups:           listing(allGroups),
	wire.GetConsumeStats:        consumeStats,
	wire.ResetOffset:            resetOffset,
	wire.GetConsumerConnections: listing(consumerConnections),
	wire.GetProducerConnections: listing(producerConnections),
	wire.GetAllProducers:        listing(allProducers),
	wire.GetConsumerStatus:      consumerStatus,
	wire.GetConsumerRunningInfo: forAdmin(runningInfo),
	wire.ConsumeDirectly:        forAdmin(consumeDirectly),

	wire.ExplainMessage: explainMessage,
	wire.MarkRedriven:   markRedriven,

	// Tools, about transactions.
	wire.ListTransactions:  listTransactions,
	wire.ResumeTransaction: resumeTransaction,

	// Tools, about the broker.
	wire.GetRuntimeInfo:     forAdmin(runtimeInfo),
	wire.GetBrokerStats:     forAdmin(brokerStats),
	wire.GetBrokerConfig:    forAdmin(brokerConfig),
	wire.GetSettings:        forAdmin(runningSettings),
	wire.DrainBroker:        forAdmin(drainBroker),
	wire.GetReplicaStatus:   forAdmin(haStatus),
	wire.GetColdReadLimits:  forAdmin(coldReadLimits),
	wire.DeleteExpiredLog:   forAdmin(cleanUp),
	wire.CleanExpiredQueues: forAdmin(cleanUp),
	wire.CleanUnusedTopics:  forAdmin(cleanUp),
	wire.UpdateBrokerConfig: forAdmin(updateBrokerConfig),
}

// missingFeatures say, for ranges of request codes, what is not there and what to use instead.
var missingFeatures = []struct {
	first, last int
	text        string
}{
	{354, 355, "RocksDB, which the store does not use"},
	{513, 513, "static topics; use uringmq topic create"},
	{902, 903, "adding or removing a container's brokers; change its file, and start it again"},
	{908, 908, "a master's flush offset; replicas compare their logs by themselves"},
	{1001, 1018, "the controller; failover is by etcd, and uringmq cluster shows it"},
	{2001, 2002, "limits on cold reads by group; --cold-read-rate is for the whole broker"},
	{2004, 2004, "a read-ahead mode, which the store chooses by itself"},
	{3001, 3010, "ACL 2.0; users and their rights are in the file that --acl names"},
	{200052, 200052, "peeking at a POP group's messages; pull them"},
	{200054, 200055, "notices and counts of long polls; a pop waits for messages by itself"},
	{200056, 200056, "moving POP's state out of RocksDB, which the store does not use"},
}

func unsupported(code int) error {
	for _, f := range missingFeatures {
		if f.first <= code && code <= f.last {
			return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d: %s", code, f.text)
		}
	}
	return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d", code)
}
