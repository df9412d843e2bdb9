package metrics

import (
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/topics"
)

// This file has the values of RocketMQ's labels.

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
