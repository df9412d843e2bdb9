package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (s *session) createTopic(request *wire.Command) error {
	args := wire.Args{Command: request}
	name := args.Text("topic")
	config := topics.Config{
		ReadQueues:  int(args.Int("readQueueNums", 32)),
		WriteQueues: int(args.Int("writeQueueNums", 32)),
		Perm:        int(args.IntOr("perm", 32, topics.PermRead|topics.PermWrite)),
		SysFlag:     int(args.IntOr("topicSysFlag", 32, 0)),
		Order:       request.Is("order", "true"),
	}
	if err := cmp.Or(args.Err, checkTopicConfig(config)); err != nil {
		return err
	}
	if err := s.putTopic(name, config, string(request.Field("attributes"))); err != nil {
		return err
	}
	return s.reply(request, nil)
}

func checkTopicConfig(config topics.Config) error {
	switch {
	case config.ReadQueues < 0 || config.WriteQueues < 0:
		return wire.Errorf(wire.BadParameter, "the number of queues cannot be negative")
	case config.Perm&^(topics.PermRead|topics.PermWrite|topics.PermInherit) != 0:
		return wire.Errorf(wire.BadParameter, "perm is %d: it must be 0 to 7", config.Perm)
	}
	return nil
}

// putTopic makes or changes a topic. Its attributes are those that it had, with the changes.
func (s *session) putTopic(name string, config topics.Config, changes string) error {
	config.Attributes = map[string]string{}
	queues := 0
	if t := s.topics.Find([]byte(name)); t != nil {
		maps.Copy(config.Attributes, t.Attributes)
		queues = len(t.Queues())
		if err := s.offsets.CheckGrowth(t.Topic, min(max(config.ReadQueues, config.WriteQueues), store.MaxTopicQueues)-queues); err != nil {
			return err
		}
	}
	if err := changeAttributes(config.Attributes, changes); err != nil {
		return err
	}
	t, err := s.topics.Put(&s.patience, name, config)
	if err != nil {
		return err
	}
	if queues == 0 {
		s.offsets.AfterCreation(t.Topic)
	}
	if added := t.Queues()[min(queues, len(t.Queues())):]; queues > 0 && len(added) > 0 {
		s.offsets.Extend(t.Topic, added)
	}
	return nil
}

// deleteTopic succeeds for a topic that does not exist, as tools expect.
func (s *session) deleteTopic(request *wire.Command) error {
	args := wire.Args{Command: request}
	name := args.Text("topic")
	if args.Err != nil {
		return args.Err
	}
	if t := s.topics.Find([]byte(name)); t != nil && s.config.Side == nil {
		if err := s.offsets.BeforeDeletion(t.Topic, s.consumersOf(t.Topic)); err != nil {
			return overLimit("memory", wire.SystemError, "%v", err)
		}
		if _, err := s.offsets.Save(&s.patience); err != nil {
			return err
		}
	}
	t, err := s.topics.Delete(&s.patience, name)
	if err != nil {
		return err
	}
	if t != nil {
		s.offsets.ForgetTopic(t.Topic)
		s.stats.Drop(name, "")
		s.epoch.Add(1)
	}
	return s.reply(request, nil)
}

// consumersOf lists whoever may have a position in a topic: by its offsets, its heartbeats or its pulls.
func (b *Broker) consumersOf(t *store.Topic) (consumers []offsets.Consumer) {
	names := slices.Concat(b.offsets.Groups(t), b.consumers.Names(t.Name()), b.stats.Groups(t.Name()))
	slices.Sort(names)
	for _, group := range slices.DeleteFunc(slices.Compact(names), isSystemGroup) {
		if !b.consumers.Mode(group).IsBroadcast() {
			consumers = append(consumers, offsets.Consumer{Group: group})
			continue
		}
		for _, id := range b.consumers.ClientIDs(group) {
			consumers = append(consumers, offsets.Consumer{Group: group, Member: id})
		}
	}
	return consumers
}

// changeAttributes applies a list like "+a=1,-b".
func changeAttributes(attributes map[string]string, changes string) error {
	for change := range strings.SplitSeq(changes, ",") {
		name, value, hasValue := strings.Cut(strings.TrimSpace(change), "=")
		switch {
		case name == "" && !hasValue:
		case name == "+cleanup.policy" && !strings.EqualFold(value, "DELETE"):
			return wire.Errorf(wire.BadParameter, "cleanup.policy %q is not supported: only DELETE is", value)
		case strings.HasPrefix(name, "+") && hasValue:
			attributes[name[1:]] = value
		case strings.HasPrefix(name, "-") && !hasValue:
			delete(attributes, name[1:])
		default:
			return wire.Errorf(wire.BadParameter, "the attribute %q is neither +name=value nor -name", change)
		}
	}
	return nil
}

// topicConfig is a topic's settings as tools read them.
type topicConfig struct {
	Name       string `json:"topicName"`
	FilterType string `json:"topicFilterType"`
	topics.Config
}

func describeTopic(name string, config topics.Config) topicConfig {
	return topicConfig{name, "SINGLE_TAG", config}
}

// routedTopic returns the settings of the topic that a request names, which may store nothing.
func (s *session) routedTopic(request *wire.Command) (topicConfig, error) {
	name := request.Field("topic")
	config, ok := s.topics.Config(name)
	if !ok {
		return topicConfig{}, wire.Errorf(wire.NoTopic, "topic %q does not exist", name)
	}
	return describeTopic(string(name), config), nil
}

func (s *session) topicConfig(request *wire.Command) error {
	config, err := s.routedTopic(request)
	if err != nil {
		return err
	}
	return replyJSON(s, request, config)
}

// A dataVersion tells a reader whether a table has changed. Each is new, so none wrongly says no.
type dataVersion struct {
	Counter   int32 `json:"counter"`
	Timestamp int64 `json:"timestamp"`
}

func newDataVersion() dataVersion { return dataVersion{Timestamp: time.Now().UnixMilli()} }

func (s *session) allTopics(request *wire.Command) error {
	table := map[string]topicConfig{}
	for name, config := range s.topics.Configs() {
		table[name] = describeTopic(name, config)
	}
	return replyJSON(s, request, struct {
		Version dataVersion            `json:"dataVersion"`
		Table   map[string]topicConfig `json:"topicConfigTable"`
	}{newDataVersion(), table})
}

func (s *session) systemTopics(request *wire.Command) error {
	return replyJSON(s, request, wire.TopicList{Topics: s.topics.SystemNames()})
}
