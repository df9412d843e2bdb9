package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// This file has the values of RocketMQ's labels.

func requestName(code int32) string {
	if code == stats.UnsupportedRequest {
		return "unsupported"
	}
	return wire.RequestName(int(code))
}

var responseNames = map[int32]string{
	wire.Success:           "success",
	wire.SystemError:       "system_error",
	wire.Busy:              "system_busy",
	wire.UnknownRequest:    "request_code_not_supported",
	wire.FlushTimeout:      "flush_disk_timeout",
	wire.NoSlave:           "slave_not_available",
	wire.SlaveTimeout:      "flush_slave_timeout",
	wire.IllegalMessage:    "message_illegal",
	wire.Unavailable:       "service_not_available",
	wire.NoPermission:      "no_permission",
	wire.NoTopic:           "topic_not_exist",
	wire.NothingNew:        "pull_not_found",
	wire.PullAgain:         "pull_retry_immediately",
	wire.OffsetMoved:       "pull_offset_moved",
	wire.NotFound:          "query_not_found",
	wire.BadExpression:     "subscription_parse_failed",
	wire.NoSubscription:    "subscription_not_exist",
	wire.StaleSubscription: "subscription_not_latest",
	wire.NoGroup:           "subscription_group_not_exist",
	wire.BadParameter:      "invalid_parameter",
	wire.ConsumerOffline:   "consumer_not_online",
	wire.ClientTimeout:     "consume_msg_timeout",
}

func responseName(code int32) string {
	return cmp.Or(responseNames[code], strconv.Itoa(int(code)))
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
