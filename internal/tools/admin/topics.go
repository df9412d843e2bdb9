package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Queue is the messages that one queue holds: those from offset First up to End, which is not written yet.
type Queue struct {
	QueueRef
	First     int64     `json:"first_offset"`
	End       int64     `json:"end_offset"`
	Messages  int64     `json:"messages"`
	LastWrite time.Time `json:"last_write,omitzero"`

	broker *broker
	// redriven has the offsets of the dead letters that were sent back out of turn, in order. Apache's brokers keep none.
	redriven []int64
}

// A Topic sums up a topic's queues.
type Topic struct {
	Name      string    `json:"topic"`
	Brokers   []string  `json:"brokers"`
	Queues    int       `json:"queues"`
	Messages  int64     `json:"messages"`
	LastWrite time.Time `json:"last_write,omitzero"`
	Groups    []string  `json:"groups"`
}

// Queues describes a topic's queues on all its brokers.
func (c *Cluster) Queues(ctx context.Context, topic string) (queues []Queue, err error) {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	err = eachBroker(brokers, func(b *broker) error {
		share, err := b.queues(ctx, topic)
		queues = append(queues, share...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return queues, nil
}

func (b *broker) queues(ctx context.Context, topic string) ([]Queue, error) {
	queues, _, err := b.contents(ctx, topic)
	return queues, err
}

// contents returns a topic's queues and, unless the broker is Apache's, the counts of its other messages.
func (b *broker) contents(ctx context.Context, topic string) (queues []Queue, others *wire.TopicDetails, err error) {
	response, err := b.do(ctx, withDetails(request(wire.GetTopicStats, client.Fields{"topic": topic})))
	table, err := decodeQueues[struct {
		First     int64 `json:"minOffset"`
		End       int64 `json:"maxOffset"`
		LastWrite int64 `json:"lastUpdateTimestamp"`
	}](response, err)
	if err != nil {
		return nil, nil, err
	}
	if others, err = decodeMember[wire.TopicDetails](response, wire.DetailsKey); err != nil {
		return nil, nil, err
	}
	redriven := cmp.Or(others, new(wire.TopicDetails)).Redriven
	for _, row := range table {
		id, stats := row.Queue.ID, row.Value
		queues = append(queues, Queue{QueueRef{topic, b.name, id}, stats.First, stats.End, stats.End - stats.First, timeOf(stats.LastWrite), b, redriven[id]})
	}
	return queues, others, nil
}

// timeOf is the zero time for the 0 or -1 by which brokers say that there is none.
func timeOf(millis int64) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// Topics calls use for the applications' topics by name, or all topics.
func (c *Cluster) Topics(ctx context.Context, all bool, use func(Topic) error) error {
	names, err := c.topicNames(ctx, func(name string) bool { return all || !c.isSystemTopic(name) && !record.IsGroupTopic(name) })
	if err != nil {
		return err
	}
	for _, name := range names {
		topic, err := c.topic(ctx, name)
		if client.HasCode(err, wire.NoTopic) {
			continue // just deleted, or a route with no queues behind it
		}
		if err == nil {
			err = use(topic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) topic(ctx context.Context, name string) (Topic, error) {
	queues, err := c.Queues(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	topic := Topic{Name: name, Queues: len(queues), Brokers: []string{}, Groups: []string{}}
	for _, q := range queues {
		topic.Messages += q.Messages
		if q.LastWrite.After(topic.LastWrite) {
			topic.LastWrite = q.LastWrite
		}
		if !slices.Contains(topic.Brokers, q.Broker) {
			groups, err := q.broker.groupsOf(ctx, name)
			if err != nil && !isLeftOut(err) {
				return Topic{}, err
			}
			topic.Brokers, topic.Groups = append(topic.Brokers, q.Broker), append(topic.Groups, groups...)
		}
	}
	slices.Sort(topic.Groups)
	topic.Groups = slices.Compact(topic.Groups)
	return topic, nil
}

func (b *broker) groupsOf(ctx context.Context, topic string) ([]string, error) {
	list, err := decode[struct {
		Names []string `json:"groupList"`
	}](b.do(ctx, request(wire.GetTopicConsumers, client.Fields{"topic": topic})))
	// Apache's 5.3.3 lists the topic itself among its groups.
	if at := slices.Index(list.Names, topic); at >= 0 {
		var all []string
		if all, err = b.allGroups(ctx); !slices.Contains(all, topic) {
			list.Names = slices.Delete(list.Names, at, at+1)
		}
	}
	return list.Names, err
}
