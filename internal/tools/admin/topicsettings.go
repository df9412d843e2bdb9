package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A Permission says whether clients may consume a topic, and send to it.
type Permission string

// Permissions are in the order of their bits, which start at topics.PermWrite.
var Permissions = []Permission{"none", "write", "read", "read-write"}

const permissionBits = topics.PermRead | topics.PermWrite

// MessageTypes are the kinds of message to which a topic can hold gRPC clients.
var MessageTypes = []string{"NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED"}

const typeAttribute = "message.type"

// DefaultQueues is how many queues a new topic gets on each broker, as it does from a first send.
const DefaultQueues = client.AutoCreatedQueues

// TopicSettings are those that a command has named. The others are nil.
type TopicSettings struct {
	Queues      *int
	Permission  *Permission
	MessageType *string
	Ordered     *bool
}

// A topicConfig is a topic's settings on one broker, under RocketMQ's names.
type topicConfig struct {
	topics.Config
	FilterType string `json:"topicFilterType"`
}

func (t topicConfig) permission() Permission {
	return Permissions[t.Perm&permissionBits/topics.PermWrite]
}

func (t topicConfig) with(s TopicSettings) topicConfig {
	override(&t.ReadQueues, s.Queues)
	override(&t.WriteQueues, s.Queues)
	override(&t.Order, s.Ordered)
	for i, p := range Permissions {
		if s.Permission != nil && *s.Permission == p {
			t.Perm = t.Perm&^permissionBits | i*topics.PermWrite
		}
	}
	if s.MessageType != nil {
		attributes := map[string]string{}
		maps.Copy(attributes, t.Attributes)
		attributes[typeAttribute], t.Attributes = *s.MessageType, attributes
	}
	return t
}

func (t topicConfig) settings() []named {
	return []named{
		{"read queues", strconv.Itoa(t.ReadQueues)}, {"write queues", strconv.Itoa(t.WriteQueues)}, {"permission", string(t.permission())},
		{"type", cmp.Or(t.Attributes[typeAttribute], unset)}, {"ordered", strconv.FormatBool(t.Order)},
	}
}

// topicConfig is nil if the broker does not have the topic.
func (b *broker) topicConfig(ctx context.Context, topic string) (*topicConfig, error) {
	config, err := decode[*topicConfig](b.do(ctx, request(wire.GetTopicConfig, client.Fields{"topic": topic})))
	switch {
	case client.HasCode(err, wire.NoTopic):
		return nil, nil
	case client.HasCode(err, wire.UnknownRequest), client.HasCode(err, wire.SystemError): // Apache's older brokers
		all, err := decode[struct {
			Topics map[string]*topicConfig `json:"topicConfigTable"`
		}](b.do(ctx, request(wire.GetAllTopics, nil)))
		return all.Topics[topic], err
	}
	return config, err
}

// putTopic sends the attributes that differ from old ones. A broker keeps the others.
func (b *broker) putTopic(ctx context.Context, topic string, config topicConfig, old map[string]string) error {
	fields := client.Fields{
		"topic": topic, "defaultTopic": wire.AutoCreateTopic, "readQueueNums": fmt.Sprint(config.ReadQueues), "writeQueueNums": fmt.Sprint(config.WriteQueues),
		"perm": fmt.Sprint(config.Perm), "topicFilterType": cmp.Or(config.FilterType, "SINGLE_TAG"), "topicSysFlag": fmt.Sprint(config.SysFlag), "order": fmt.Sprint(config.Order),
	}
	var attributes []string
	for name, value := range config.Attributes {
		if old[name] != value {
			attributes = append(attributes, "+"+name+"="+value)
		}
	}
	if attributes != nil {
		fields["attributes"] = strings.Join(attributes, ",")
	}
	_, err := b.do(ctx, request(wire.CreateTopic, fields))
	return err
}
