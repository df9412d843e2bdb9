package broker

import (
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/remoting"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/topics"
)

// topic returns the topic that a request names.
func (s *session) topic(request *remoting.Command) (*topics.Topic, error) {
	name := request.Field("topic")
	if t := s.topics.Find(name); t != nil {
		return t, nil
	}
	if err := record.CheckTopic(string(name)); err != nil {
		return nil, remoting.Errorf(remoting.BadParameter, "%v", err)
	}
	return nil, remoting.Errorf(remoting.NoTopic, "topic %s does not exist", name)
}

// queue returns the queue that a request names, unless args has found a bad field.
func (s *session) queue(args *remoting.Args) (*topics.Topic, *store.Queue, error) {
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
func groupOf(args *remoting.Args) string { return groupIn(args, "consumerGroup") }

func groupIn(args *remoting.Args, field string) string {
	group := args.Text(field)
	if err := checkGroup(group); err != nil && args.Err == nil {
		args.Err = err
	}
	return group
}

func checkGroup(name string) error {
	if err := record.CheckGroup(name); err != nil {
		return remoting.Errorf(remoting.BadParameter, "%v", err)
	}
	return nil
}
