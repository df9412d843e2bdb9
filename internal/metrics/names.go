package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/topics"
)

// This file has the values of RocketMQ's labels.

var requestNames = map[int32]string{
	stats.UnsupportedRequest: "unsupported",

	remoting.SendMessage:            "send_message",
	remoting.PullMessage:            "pull_message",
	remoting.QueryMessage:           "query_message",
	remoting.QueryConsumerOffset:    "query_consumer_offset",
	remoting.UpdateConsumerOffset:   "update_consumer_offset",
	remoting.CreateTopic:            "update_and_create_topic",
	remoting.GetAllTopics:           "get_all_topic_config",
	remoting.UpdateBrokerConfig:     "update_broker_config",
	remoting.GetBrokerConfig:        "get_broker_config",
	remoting.GetRuntimeInfo:         "get_broker_runtime_info",
	remoting.SearchOffsetByTime:     "search_offset_by_timestamp",
	remoting.GetMaxOffset:           "get_max_offset",
	remoting.GetMinOffset:           "get_min_offset",
	remoting.GetEarliestStoreTime:   "get_earliest_msg_storetime",
	remoting.ViewMessageByID:        "view_message_by_id",
	remoting.Heartbeat:              "heart_beat",
	remoting.UnregisterClient:       "unregister_client",
	remoting.SendMessageBack:        "consumer_send_msg_back",
	remoting.EndTransaction:         "end_transaction",
	remoting.GetConsumerList:        "get_consumer_list_by_group",
	remoting.LockQueues:             "lock_batch_mq",
	remoting.UnlockQueues:           "unlock_batch_mq",
	remoting.CheckClientConfig:      "check_client_config",
	remoting.PutGroup:               "update_and_create_subscriptiongroup",
	remoting.GetAllGroups:           "get_all_subscriptiongroup_config",
	remoting.GetTopicStats:          "get_topic_stats_info",
	remoting.GetConsumerConnections: "get_consumer_connection_list",
	remoting.GetProducerConnections: "get_producer_connection_list",
	remoting.DeleteGroup:            "delete_subscriptiongroup",
	remoting.GetConsumeStats:        "get_consume_stats",
	remoting.DeleteTopic:            "delete_topic_in_broker",
	remoting.ResetOffset:            "invoke_broker_to_reset_offset",
	remoting.GetConsumerStatus:      "invoke_broker_to_get_consumer_status",
	remoting.GetTopicConsumers:      "query_topic_consume_by_who",
	remoting.GetSystemTopics:        "get_system_topic_list_from_broker",
	remoting.GetConsumerRunningInfo: "get_consumer_running_info",
	remoting.ConsumeDirectly:        "consume_message_directly",
	remoting.SendMessageV2:          "send_message_v2",
	remoting.GetBrokerStats:         "view_broker_stats_data",
	remoting.SendBatch:              "send_batch_message",
	remoting.ResumeTransaction:      "resume_check_half_message",
	remoting.ListTransactions:       "list_transactions",
	remoting.SendReply:              "send_reply_message",
	remoting.SendReplyV2:            "send_reply_message_v2",
	remoting.GetAllProducers:        "get_all_producer_info",
	remoting.GetTopicConfig:         "get_topic_config",
	remoting.GetGroup:               "get_subscriptiongroup_config",
	remoting.LitePullMessage:        "lite_pull_message",
	remoting.SetRequestMode:         "set_message_request_mode",
}

var responseNames = map[int32]string{
	remoting.Success:           "success",
	remoting.SystemError:       "system_error",
	remoting.Busy:              "system_busy",
	remoting.UnknownRequest:    "request_code_not_supported",
	remoting.FlushTimeout:      "flush_disk_timeout",
	remoting.NoSlave:           "slave_not_available",
	remoting.SlaveTimeout:      "flush_slave_timeout",
	remoting.IllegalMessage:    "message_illegal",
	remoting.Unavailable:       "service_not_available",
	remoting.NoPermission:      "no_permission",
	remoting.NoTopic:           "topic_not_exist",
	remoting.NothingNew:        "pull_not_found",
	remoting.PullAgain:         "pull_retry_immediately",
	remoting.OffsetMoved:       "pull_offset_moved",
	remoting.NotFound:          "query_not_found",
	remoting.BadExpression:     "subscription_parse_failed",
	remoting.NoSubscription:    "subscription_not_exist",
	remoting.StaleSubscription: "subscription_not_latest",
	remoting.NoGroup:           "subscription_group_not_exist",
	remoting.BadParameter:      "invalid_parameter",
	remoting.ConsumerOffline:   "consumer_not_online",
	remoting.ClientTimeout:     "consume_msg_timeout",
}

func nameOf(names map[int32]string, code int32) string {
	return cmp.Or(names[code], strconv.Itoa(int(code)))
}

// From 4.0.0 to 5.9.9, RocketMQ numbers every version with one digit in each part, each after its snapshot.
const firstVersion, lastVersion = 212, 611

func versionName(number int32) string {
	switch {
	case number < firstVersion:
		return "lower_version"
	case number > lastVersion:
		return "higher_version"
	}
	n := 400 + (number-firstVersion)/2
	name := fmt.Sprintf("v%d_%d_%d", n/100, n/10%10, n%10)
	if number%2 == 0 {
		name += "_snapshot"
	}
	return name
}

func consumeMode(consumeType string) string {
	if consumeType == "CONSUME_ACTIVELY" {
		return "pull"
	}
	return "push"
}

var systemTopics = []string{topics.Trace, topics.Undecided, "BenchmarkTest", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT"}

func isSystemTopic(name string) bool {
	return slices.Contains(systemTopics, name) || strings.HasPrefix(name, "rmq_sys_")
}

func isSystemGroup(name string) bool {
	const prefix = "CID_RMQ_SYS_"
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}
