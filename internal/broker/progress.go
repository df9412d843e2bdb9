package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (b *Broker) messageQueue(topic string, id int) wire.MessageQueue {
	return wire.MessageQueue{Broker: b.config.Name, ID: id, Topic: topic}
}

type queueStats struct {
	Min     int64 `json:"minOffset"`
	Max     int64 `json:"maxOffset"`
	Updated int64 `json:"lastUpdateTimestamp"`
}

func (s *session) topicStats(request *wire.Command) error {
	config, err := s.routedTopic(request)
	if err != nil {
		return err
	}
	header, t := request.Header, s.topics.Find([]byte(config.Name))
	return s.listLater(header, func() (_ []byte, err error) {
		table, rate := make(wire.QueueTable[queueStats], max(config.ReadQueues, config.WriteQueues)), 0.0
		for id := range table {
			table[id].Queue = s.messageQueue(config.Name, id)
		}
		if t != nil { // or else it has only a route
			rate = t.Puts.MessageRate(stats.Minute, time.Now())
			for id, q := range t.Queues()[:min(len(table), len(t.Queues()))] {
				if table[id].Value, err = s.queueStats(q); err != nil {
					return nil, err
				}
			}
		}
		return fmt.Appendf(table.AppendTo([]byte(`{"offsetTable":`)), `,"topicPutTps":%f}`, rate), nil
	})
}

func (s *session) queueStats(q *store.Queue) (figures queueStats, err error) {
	if figures.Min, figures.Max, err = q.Bounds(context.Background()); err == nil {
		figures.Updated, err = s.storeTimeAt(q, figures.Max-1)
	}
	figures.Updated = max(figures.Updated, 0)
	return figures, err
}

type queueProgress struct {
	End       int64 `json:"brokerOffset"`
	Committed int64 `json:"consumerOffset"`
	Pulled    int64 `json:"pullOffset"`
	// LastConsumed is the store time of the message before Committed.
	LastConsumed int64 `json:"lastTimestamp"`
}

// consumeStats covers the topics that the request names, or else those in which the group has offsets.
func (s *session) consumeStats(request *wire.Command) error {
	args, header := wire.Args{Command: request}, request.Header
	group, named := groupOf(&args), request.Field("topicList")
	if args.Err != nil {
		return args.Err
	}
	if len(named) == 0 {
		named = request.Field("topic")
	}
	names := slices.Compact(slices.Sorted(strings.SplitSeq(string(named), ";")))
	all := len(named) == 0
	if all {
		names = s.offsets.Topics(group)
	}
	return s.listLater(header, func() ([]byte, error) {
		var table wire.QueueTable[queueProgress]
		var rate float64
		for _, name := range names {
			t := s.topics.Find([]byte(name))
			if t == nil {
				continue
			}
			if traffic := s.stats.Find(name, group); traffic != nil {
				rate += traffic.Gets.MessageRate(stats.Minute, time.Now())
			}
			for id, q := range t.Queues()[:t.ReadQueues] {
				progress, err := s.queueProgress(group, q)
				if err != nil {
					return nil, err
				}
				table = append(table, wire.QueueRow[queueProgress]{Queue: s.messageQueue(name, id), Value: progress})
			}
		}
		body := fmt.Appendf(table.AppendTo([]byte(`{"offsetTable":`)), `,"consumeTps":%f`, rate)
		risks, err := s.risks(group, names, all)
		if err != nil {
			return nil, err
		}
		if len(risks) > 0 {
			body = wire.AppendJSON(append(body, wire.QueueRisksKey...), risks)
		}
		return append(body, '}'), nil
	})
}

func (s *session) queueProgress(group string, q *store.Queue) (p queueProgress, err error) {
	// The end is read last, so that a busy group never seems to be beyond it.
	p.Committed, _ = s.offsets.Get(group, q)
	p.Pulled = max(p.Committed, s.stats.Pulled(q.Topic().Name(), group, q.ID()))
	if _, p.End, err = q.Bounds(context.Background()); err == nil {
		p.LastConsumed, err = s.storeTimeAt(q, p.Committed-1)
	}
	p.LastConsumed = max(p.LastConsumed, 0)
	return p, err
}

// topicConsumers lists the groups that subscribe to a topic now, or have offsets in it.
func (s *session) topicConsumers(request *wire.Command) error {
	args := wire.Args{Command: request}
	name := args.Text("topic")
	if args.Err != nil {
		return args.Err
	}
	names := append([]string{}, s.consumers.Names(name)...)
	if t := s.topics.Find([]byte(name)); t != nil {
		names = append(names, s.offsets.Groups(t.Topic)...)
	}
	slices.Sort(names)
	return replyJSON(s, request, map[string][]string{"groupList": slices.Compact(names)})
}
