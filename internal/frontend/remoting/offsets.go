package remoting

import (
	"bytes"
	"context"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func updateConsumerOffset(s *session, r request) error {
	args := r.args()
	at, offset := groupQueue(&args), args.Int("commitOffset", 64)
	if args.Err != nil {
		return args.Err
	}
	receipt, err := s.core.Consumer.Commit(&s.deadline, r.user, &at, offset)
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}

func queryConsumerOffset(s *session, r request) error {
	args, losesMessages := r.args(), r.LosesMessagesByError()
	at := groupQueue(&args)
	if args.Err != nil {
		return args.Err
	}
	// Tools that only look at a group set this field.
	isTool := r.Is("setZeroIfNotFound", "false")
	at.Topic = bytes.Clone(at.Topic)
	return s.query(r, func() (err error) {
		var offset int64
		if isTool {
			offset, err = s.broker.Groups.Committed(r.user, &at)
		} else {
			offset, err = s.core.Consumer.StartOffset(context.Background(), r.user, &at, s.results.lend)
		}
		if err == nil {
			return s.write(r.header, nil, intField("offset", offset))
		}
		switch kind := errs.KindOf(err); {
		case kind == errs.Invalid, kind == errs.TopicNotFound, kind == errs.OffsetNotFound, kind == errs.Unauthorized && !losesMessages:
			return err
		case kind != errs.Unauthorized:
			s.settings.Logger.Error("closing a connection: cannot tell where a group stands", "group", at.Group, "error", err)
		}
		// Java 4 clients take any failure for "no offset", and skip to the queue's end.
		return s.withhold(r.header, err)
	})
}

func resetOffset(s *session, r request) error {
	args := r.args()
	reset := broker.ResetRequest{
		Group: args.Text("group"), Topic: string(r.Field("topic")), QueueID: args.IntOr("queueId", 32, -1),
		Offset: args.IntOr("offset", 64, -1), Time: args.Int("timestamp", 64),
	}
	if args.Err != nil {
		return args.Err
	}
	// Tools leave isForce false when they name a queue, so then it does not count.
	reset.OnlyBack = reset.QueueID < 0 && r.Is("isForce", "false")
	return s.spawn(r, func() error {
		to, err := s.broker.Groups.Reset(context.Background(), r.user, &reset)
		if err != nil {
			return err
		}
		return s.write(r.header, resetBody("", offsetTable(s.settings.Name, reset.Topic, to)))
	})
}

func offsetTable(brokerName, topic string, offsets []broker.QueueOffset) (table wire.QueueTable[int64]) {
	for _, o := range offsets {
		table = append(table, wire.QueueRow[int64]{Queue: wire.MessageQueue{Broker: brokerName, ID: o.QueueID, Topic: topic}, Value: o.Offset})
	}
	return table
}

func groupQueue(args *wire.Args) broker.GroupQueue {
	return broker.GroupQueue{Group: args.Text("consumerGroup"), Topic: args.Field("topic"), QueueID: args.Int("queueId", 32)}
}
