package remoting

import (
	"context"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func decodeLocks(r request) (*broker.LockRequest, []wire.MessageQueue, error) {
	var body struct {
		Group    string              `json:"consumerGroup"`
		ClientID string              `json:"clientId"`
		Queues   []wire.MessageQueue `json:"mqSet"`
	}
	err := decodeBody(r, &body)
	locks := &broker.LockRequest{Group: body.Group, ClientID: body.ClientID}
	for _, q := range body.Queues {
		locks.Queues = append(locks.Queues, broker.QueueName{Topic: q.Topic, ID: int64(q.ID)})
	}
	return locks, body.Queues, err
}

func lockQueues(s *session, r request) error {
	locks, named, err := decodeLocks(r)
	if err != nil {
		return err
	}
	grant, err := s.core.Consumer.Lock(&s.deadline, r.user, locks)
	if err != nil {
		return err
	}
	granted := []wire.MessageQueue{}
	for _, i := range grant.Indexes {
		granted = append(granted, named[i])
	}
	body := wire.AppendJSON(nil, map[string][]wire.MessageQueue{"lockOKMQSet": granted})
	if grant.Confirm == nil {
		return s.respond(r, body)
	}
	return s.query(r, func() error {
		ctx, cancel := s.withTimeout(context.Background())
		defer cancel()
		if err := grant.Confirm(ctx); err != nil {
			return err
		}
		return s.write(r.header, body)
	})
}

func unlockQueues(s *session, r request) error {
	locks, _, err := decodeLocks(r)
	if err != nil {
		return err
	}
	if err := s.core.Consumer.Unlock(&s.deadline, r.user, locks); err != nil {
		return err
	}
	return s.respond(r, nil)
}
