package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A TopicDescription is all that the brokers know of a topic.
type TopicDescription struct {
	Name string `json:"topic"`
	// Messages includes the Stranded ones, whose queues a lowered count has taken away.
	Messages int64 `json:"messages"`
	Stranded int64 `json:"stranded,omitempty"`
	// Timers and Transactions are nil if a broker does not count them, as Apache's do not.
	Timers       *int64       `json:"pending_timers"`
	Transactions *int64       `json:"undecided_transactions"`
	Brokers      []TopicShare `json:"brokers"`
	Queues       []Queue      `json:"queues"`
	// Groups is nil if the user may not list them.
	Groups []TopicLag `json:"groups"`
}

// A TopicShare is a topic's settings on one broker.
type TopicShare struct {
	Broker      string            `json:"broker"`
	ReadQueues  int               `json:"read_queues"`
	WriteQueues int               `json:"write_queues"`
	Permission  Permission        `json:"permission"`
	MessageType string            `json:"message_type,omitempty"`
	Ordered     bool              `json:"ordered"`
	Attributes  map[string]string `json:"attributes,omitempty"`
}

// DescribeTopic leaves out the groups, with a warning, for a user who may not list them.
func (c *Cluster) DescribeTopic(ctx context.Context, topic string) (*TopicDescription, error) {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	d, having, err := describeShares(ctx, brokers, topic)
	if err != nil {
		return nil, err
	}
	if len(having) == 0 {
		if at := slices.IndexFunc(brokers, func(b *broker) bool { return b.leftOut != nil }); at >= 0 {
			return nil, fmt.Errorf("topic %s is on broker %q, which cannot describe it", topic, brokers[at].name)
		}
		return nil, fmt.Errorf("topic %s does not exist, but the name server still has its route; uringmq topic delete removes that", topic)
	}
	if d.Groups, err = c.consumersOf(ctx, having, topic); client.HasCode(err, wire.NoPermission) {
		c.warn(fmt.Sprintf("the topic's groups are left out: %v", err))
		err = nil
	}
	return d, err
}

// describeShares leaves out the groups. It also returns those of the brokers that have the topic.
func describeShares(ctx context.Context, brokers []*broker, topic string) (d *TopicDescription, having []*broker, err error) {
	d = &TopicDescription{Name: topic, Timers: new(int64), Transactions: new(int64)}
	err = eachBroker(brokers, func(b *broker) error {
		config, err := b.topicConfig(ctx, topic)
		if err != nil || config == nil {
			return err
		}
		queues, others, err := b.contents(ctx, topic)
		if err != nil {
			return err
		}
		having, d.Queues = append(having, b), append(d.Queues, queues...)
		d.Brokers = append(d.Brokers, TopicShare{
			b.name, config.ReadQueues, config.WriteQueues, config.permission(), config.Attributes[typeAttribute], config.Order, config.Attributes,
		})
		for _, q := range queues {
			d.Messages += q.Messages
		}
		if others == nil {
			d.Timers, d.Transactions = nil, nil
			return nil
		}
		d.Messages, d.Stranded = d.Messages+others.Stranded, d.Stranded+others.Stranded
		if d.Timers != nil {
			*d.Timers, *d.Transactions = *d.Timers+others.Timers, *d.Transactions+others.Transactions
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return d, having, nil
}

// consumersOf returns where each group stands in a topic, and in its redriven messages under POP.
func (c *Cluster) consumersOf(ctx context.Context, brokers []*broker, topic string) ([]TopicLag, error) {
	groups, err := groupsOn(ctx, brokers, topic)
	if err != nil {
		return nil, err
	}
	sums := []TopicLag{}
	for _, group := range groups {
		lags, online, err := c.groupLags(ctx, brokers, group, topic)
		if err != nil {
			return nil, err
		}
		sums = append(sums, sumByTopic(lags, len(online.members))...)
	}
	return sums, nil
}
