package remoting

import (
	"github.com/uringmq/uringmq/internal/frontend/remoting/signature"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A handler responds to a request, or returns the error to respond with.
type handler func(*session, request) error

func isSend(code int) bool {
	return code == wire.SendMessage || code == wire.SendMessageV2 || code == wire.SendBatch
}

func isPull(code int) bool { return code == wire.PullMessage || code == wire.LitePullMessage }

func dispatch(s *session, r request) error {
	switch {
	case isSend(r.Code):
		return send(s, r)
	case isPull(r.Code):
		return pull(s, r)
	}
	if handle := handlers[r.Code]; handle != nil {
		return handle(s, r)
	}
	// Clients ask for POP by themselves, and should hear what to use instead.
	if s.settings.ACL != nil && r.Code != wire.QueryAssignment && r.Code != wire.FirstPop {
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
	wire.EndTransaction:       endTransaction,
	wire.SendReply:            sendReply,
	wire.SendReplyV2:          sendReply,
	wire.SetRequestMode:       setRequestMode,

	// Tools, about topics.
	wire.CreateTopic:       createTopic,
	wire.CreateTopics:      createTopics,
	wire.QueryConsumeQueue: queueEntries,
	wire.DeleteTopic:       deleteTopic,
	wire.GetTopicConfig:    oneTopic,
	wire.GetAllTopics:      listing(allTopics),
	wire.GetSystemTopics:   systemTopics,
	wire.GetTopicStats:     topicStats,
	wire.GetTopicConsumers: listing(topicConsumers),

	// Tools, about groups.
	wire.PutGroup:               putGroup,
	wire.PutGroups:              putGroups,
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
	wire.GetConsumerRunningInfo: runningInfo,
	wire.ConsumeDirectly:        consumeDirectly,

	// Tools, about transactions.
	wire.ListTransactions:  listTransactions,
	wire.ResumeTransaction: resumeTransaction,

	// Tools, about the broker.
	wire.GetRuntimeInfo:     runtimeInfo,
	wire.GetBrokerStats:     brokerStats,
	wire.GetBrokerConfig:    brokerConfig,
	wire.GetReplicaStatus:   haStatus,
	wire.GetColdReadLimits:  coldReadLimits,
	wire.DeleteExpiredLog:   cleanUp,
	wire.CleanExpiredQueues: cleanUp,
	wire.CleanUnusedTopics:  cleanUp,
	wire.UpdateBrokerConfig: updateBrokerConfig,
}

// missingFeatures say, for ranges of request codes, what is not there and what to use instead.
var missingFeatures = []struct {
	first, last int
	text        string
}{
	{354, 355, "RocksDB, which the store does not use"},
	{wire.QueryAssignment, wire.QueryAssignment, "queue assignment by the broker, which is for POP; leave clientRebalance on"},
	{wire.SetRequestMode, wire.SetRequestMode, noPop},
	{513, 513, "static topics; use updateTopic"},
	{902, 903, "adding or removing a container's brokers; change its file, and start it again"},
	{908, 908, "a master's flush offset; replicas compare their logs by themselves"},
	{1001, 1018, "the controller; failover is by etcd, and uringmq cluster shows it"},
	{2001, 2002, "limits on cold reads by group; --cold-read-rate is for the whole broker"},
	{2004, 2004, "a read-ahead mode, which the store chooses by itself"},
	{3001, 3010, "ACL 2.0; users and their rights are in the file that --acl names"},
	{wire.FirstPop, wire.LastPop, noPop},
}

const noPop = "POP; use a push, pull or lite pull consumer"

func unsupported(code int) error {
	for _, f := range missingFeatures {
		if f.first <= code && code <= f.last {
			return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d: %s", code, f.text)
		}
	}
	return wire.Errorf(wire.UnknownRequest, "the broker does not support request code %d", code)
}
