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

func requestName(code int32) string {
	if code == stats.UnsupportedRequest {
		return "unsupported"
	}
	return remoting.RequestName(int(code))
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
