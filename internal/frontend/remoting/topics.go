package remoting

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func createTopic(s *session, r request) error {
	args := r.args()
	change := broker.TopicChange{Name: args.Text("topic"), Config: topics.Config{
		ReadQueues:  int(args.Int("readQueueNums", 32)),
		WriteQueues: int(args.Int("writeQueueNums", 32)),
		Perm:        int(args.IntOr("perm", 32, topics.PermRead|topics.PermWrite)),
		SysFlag:     int(args.IntOr("topicSysFlag", 32, 0)),
		Order:       r.Is("order", "true"),
	}}
	if err := cmp.Or(args.Err, parseAttributes(&change, string(r.Field("attributes")))); err != nil {
		return err
	}
	if err := s.broker.Topics.Put(&s.deadline, r.user, &change); err != nil {
		return err
	}
	return s.respond(r, nil)
}

// parseAttributes reads a list like "+a=1,-b".
func parseAttributes(change *broker.TopicChange, list string) error {
	change.Attributes = map[string]string{}
	for entry := range strings.SplitSeq(list, ",") {
		name, value, hasValue := strings.Cut(strings.TrimSpace(entry), "=")
		switch {
		case name == "" && !hasValue:
		case strings.HasPrefix(name, "+") && hasValue:
			change.Attributes[name[1:]] = value
		case strings.HasPrefix(name, "-") && !hasValue:
			delete(change.Attributes, name[1:])
			change.RemoveAttributes = append(change.RemoveAttributes, name[1:])
		default:
			return errs.Invalid.Errorf("the attribute %q is neither +name=value nor -name", entry)
		}
	}
	return nil
}

func deleteTopic(s *session, r request) error {
	args := r.args()
	name := args.Text("topic")
	if args.Err != nil {
		return args.Err
	}
	if err := s.broker.Topics.Delete(&s.deadline, r.user, name); err != nil {
		return err
	}
	return s.respond(r, nil)
}

// A topicConfig is a topic's settings as tools read them.
type topicConfig struct {
	Name       string `json:"topicName"`
	FilterType string `json:"topicFilterType"`
	topics.Config
}

func describeTopic(name string, config topics.Config) topicConfig {
	return topicConfig{name, "SINGLE_TAG", config}
}

func oneTopic(s *session, r request) error {
	name := string(r.Field("topic"))
	config, err := s.broker.Topics.Config(r.user, name)
	if err != nil {
		return err
	}
	return respondJSON(s, r, describeTopic(name, config))
}

// A dataVersion tells a reader whether a table has changed. Each is new, so none wrongly says no.
type dataVersion struct {
	Counter   int32 `json:"counter"`
	Timestamp int64 `json:"timestamp"`
}

func newDataVersion() dataVersion { return dataVersion{Timestamp: time.Now().UnixMilli()} }

func allTopics(s *session, r request) error {
	configs, err := s.broker.Topics.List(r.user)
	if err != nil {
		return err
	}
	table := make(map[string]topicConfig, len(configs))
	for name, config := range configs {
		table[name] = describeTopic(name, config)
	}
	return respondJSON(s, r, struct {
		Version dataVersion            `json:"dataVersion"`
		Table   map[string]topicConfig `json:"topicConfigTable"`
	}{newDataVersion(), table})
}

func systemTopics(s *session, r request) error {
	names, err := s.broker.Topics.SystemNames(r.user)
	if err != nil {
		return err
	}
	return respondJSON(s, r, wire.TopicList{Topics: names})
}

func topicConsumers(s *session, r request) error {
	args := r.args()
	names, err := s.broker.Topics.Groups(r.user, args.Text("topic"))
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	return respondJSON(s, r, map[string][]string{"groupList": append([]string{}, names...)})
}

func topicStats(s *session, r request) error {
	type queueStats struct {
		Oldest  int64 `json:"minOffset"`
		End     int64 `json:"maxOffset"`
		Updated int64 `json:"lastUpdateTimestamp"`
	}
	name, withDetails := string(r.Field("topic")), wantsDetails(r)
	return s.queryListing(r, func() ([]byte, error) {
		figures, err := s.broker.Topics.Stats(context.Background(), r.user, name, s.results.lend)
		table := make(wire.QueueTable[queueStats], len(figures.Queues))
		for id, q := range figures.Queues {
			table[id].Queue, table[id].Value = wire.MessageQueue{Broker: s.settings.Name, ID: id, Topic: name}, queueStats(q)
		}
		body := fmt.Appendf(table.AppendTo([]byte(`{"offsetTable":`)), `,"topicPutTps":%f`, figures.Rate)
		if err == nil && withDetails {
			var details wire.TopicDetails
			details, err = topicDetails(s.broker.Topics, r.user, name)
			body = wire.AppendJSON(append(body, wire.DetailsKey...), details)
		}
		return append(body, '}'), err
	})
}
