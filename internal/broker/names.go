package broker

import (
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// topic returns the topic that a request names.
func (s *session) topic(request *wire.Command) (*topics.Topic, error) {
	name := request.Field("topic")
	if t := s.topics.Find(name); t != nil {
		return t, nil
	}
	if err := record.CheckTopic(string(name)); err != nil {
		return nil, wire.Errorf(wire.BadParameter, "%v", err)
	}
	return nil, wire.Errorf(wire.NoTopic, "topic %s does not exist", name)
}

// queue returns the queue that a request names, unless args has found a bad field.
func (s *session) queue(args *wire.Args) (*topics.Topic, *store.Queue, error) {
	id := args.Int("queueId", 32)
	if args.Err != nil {
		return nil, nil, args.Err
	}
	t, err := s.topic(args.Command)
	if err != nil {
		return nil, nil, err
	}
	q, err := t.Queue(id)
	return t, q, err
}

// groupOf returns the consumer group that a request names.
func groupOf(args *wire.Args) string { return groupIn(args, "consumerGroup") }

func groupIn(args *wire.Args, field string) string {
	group := args.Text(field)
	if err := checkGroup(group); err != nil && args.Err == nil {
		args.Err = err
	}
	return group
}

func checkGroup(name string) error {
	if err := record.CheckGroup(name); err != nil {
		return wire.Errorf(wire.BadParameter, "%v", err)
	}
	return nil
}
