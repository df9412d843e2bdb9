package rocketstore

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// RocketMQ's own topics and groups.
const (
	delayTopic   = "SCHEDULE_TOPIC_XXXX"
	timerTopic   = "rmq_sys_wheel_timer"
	halfTopic    = "RMQ_SYS_TRANS_HALF_TOPIC"
	verdictTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	revivePrefix = "rmq_sys_REVIVE_LOG_"
	replySuffix  = "_REPLY_TOPIC"
	checkerGroup = "CID_RMQ_SYS_TRANS"
	reviveGroup  = "CID_RMQ_SYS_REVIVE_GROUP"
)

// A role is the class of a topic.
type role int

const (
	copied role = iota
	// bookkeeping is read for what is pending.
	bookkeeping
	// unused is one that every broker makes for itself, without messages.
	unused
	deleted
	unsupported
)

// A topicPlan is what the import does with a topic, and what it has found of it.
type topicPlan struct {
	role role
	// why says what is lost with an unsupported topic.
	why string
	// begins is the log offset of the first message in its queues.
	begins int64
	// earlier counts the messages before that. Remade says that a queue began again after some of them.
	earlier int64
	remade  bool
	target  *store.Topic
}

// plan gives each topic its role, and finds the losses that show without reading the log.
func (j *job) plan() (err error) {
	j.plans = map[string]*topicPlan{}
	names := slices.Concat(slices.Collect(maps.Keys(j.topics.Table)), slices.Collect(maps.Keys(j.queues)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		f := j.planTopic(name)
		j.plans[name] = f
		if f.role == unsupported {
			err = errors.Join(err, j.lose(f.why, name, 1, nil))
		}
	}
	if j.offsets.Table == nil {
		err = errors.Join(err, j.lose("all consumer offsets, whose file is missing", "config/consumerOffset.json", 1, nil))
	}
	if j.has("kvStore") {
		err = errors.Join(err, j.lose("the unacknowledged POP deliveries that RocksDB may hold", "kvStore", 1, nil))
	}
	if j.has("config/tieredStoreMetadata.json") {
		err = errors.Join(err, j.lose("the messages that only tiered storage has", "config/tieredStoreMetadata.json", 1, nil))
	}
	for group, byTopic := range j.groups.Forbidden {
		for topic, bits := range byTopic {
			if bits != 0 {
				err = errors.Join(err, j.lose("a group's ban from a topic", topic+"@"+group, 1, nil))
			}
		}
	}
	for topic, byGroup := range j.modes.Table {
		for group, setting := range byGroup {
			if setting.Mode == "POP" {
				j.note("groups that were set to POP, and will pull", topic+"@"+group, 1)
			}
		}
	}
	return err
}

func (j *job) planTopic(name string) *topicPlan {
	f, queues, used := &topicPlan{role: unsupported, begins: math.MaxInt64}, j.queueCount(name), false
	for _, q := range j.queues[name] {
		used = used || q.end > 0
		if q.first < q.end {
			f.begins = min(f.begins, q.head.logOffset)
		}
	}
	switch config, listed := j.topics.Table[name]; {
	case isBookkeeping(name):
		f.role = bookkeeping
	case strings.HasPrefix(name, "%LMQ%"):
		f.why = "a light message queue"
	case !listed:
		f.role = deleted
	case !used && j.isBrokersOwn(name):
		f.role = unused
	case strings.EqualFold(config.Attributes["cleanup.policy"], "COMPACTION"):
		f.why = "a compacted topic, with its messages"
	case strings.EqualFold(config.Attributes["queue.type"], "BatchCQ") || j.has("batchconsumequeue/"+name):
		f.why = "a topic with batch queues, with its messages"
	case j.static.Table[name] != nil:
		f.why = "a static topic, with its messages"
	case record.CheckTopic(name) != nil || name == wire.AutoCreateTopic:
		f.why = "a topic whose name is not allowed, with its messages"
	case queues > store.MaxTopicQueues || min(config.ReadQueues, config.WriteQueues) < 0:
		f.why = "a topic whose number of queues is beyond the limits, with its messages"
	default:
		f.role = copied
	}
	return f
}

// queueCount includes the queues that a lowered count has taken out of the route.
func (j *job) queueCount(topic string) int {
	count := max(j.topics.Table[topic].ReadQueues, j.topics.Table[topic].WriteQueues, 1)
	for id := range j.queues[topic] {
		count = max(count, min(id, store.MaxTopicQueues)+1)
	}
	return count
}

func isBookkeeping(topic string) bool {
	return topic == delayTopic || topic == timerTopic || topic == halfTopic || topic == verdictTopic || strings.HasPrefix(topic, revivePrefix)
}

// isBrokersOwn knows the cluster's name by the pair of topics that are named after it.
func (j *job) isBrokersOwn(topic string) bool {
	cluster := strings.TrimSuffix(topic, replySuffix)
	_, hasReplies := j.topics.Table[cluster+replySuffix]
	return hasReplies && j.topics.Table[cluster].Perm&topics.PermInherit != 0 || strings.HasPrefix(topic, "rmq_sys_") ||
		slices.Contains([]string{wire.AutoCreateTopic, "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT", "BenchmarkTest"}, topic)
}
