package remoting

import (
	"context"
	"math"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

const modePull, modePop = "PULL", "POP"

func setRequestMode(s *session, r request) error {
	var body struct {
		Mode   string `json:"mode"`
		Group  string `json:"consumerGroup"`
		Topic  string `json:"topic"`
		Shared int32  `json:"popShareQueueNum"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	if body.Mode != modePull && body.Mode != modePop {
		return errs.Invalid.Errorf("the mode is %.40q: it must be %s or %s", body.Mode, modePull, modePop)
	}
	mode := broker.RequestMode{Pop: body.Mode == modePop, Shared: int(body.Shared)}
	if err := s.broker.Groups.SetRequestMode(&s.deadline, r.user, broker.GroupTopic{Group: body.Group, Topic: body.Topic}, mode); err != nil {
		return err
	}
	return s.respond(r, nil)
}

func queryAssignment(s *session, r request) error {
	var body struct {
		Topic    string `json:"topic"`
		Group    string `json:"consumerGroup"`
		ClientID string `json:"clientId"`
		Strategy string `json:"strategyName"`
		Model    string `json:"messageModel"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	// The goroutine keeps these, and its reservation covers no more.
	if len(body.Topic)+len(body.Group)+len(body.ClientID)+len(body.Strategy) > budget.SmallMessage {
		return errs.Invalid.Errorf("the names in the request have more than the limit of %d bytes", budget.SmallMessage)
	}
	if err := record.CheckTopic(body.Topic); err != nil {
		return errs.Invalid.Wrap(err)
	}
	asked := broker.AssignRequest{
		GroupTopic: broker.GroupTopic{Group: body.Group, Topic: body.Topic}, ClientID: body.ClientID, Strategy: body.Strategy, Broadcast: body.Model == "BROADCASTING",
	}
	return s.query(r, func() error {
		var turn budget.Reservation
		defer turn.Release()
		assigned, err := s.broker.Groups.Assign(r.user, &asked, func() (counts map[string]int, err error) {
			if counts, err = s.readableQueues(s.ctx, asked.Topic); err == nil {
				turn, err = s.conn.Memory.ReserveListing() // Not before, since a name server may be slow.
			}
			return counts, err
		})
		if err != nil {
			return err
		}
		response := encodeAssignment(asked.Topic, assigned)
		turn.Release()
		return s.write(r.header, response)
	})
}

// readableQueues counts a topic's queues by broker.
func (f *frontEnd) readableQueues(ctx context.Context, topic string) (map[string]int, error) {
	route, err := f.Route(ctx, topic)
	if err != nil { // The name server's own code, or its timeout, would blame this broker.
		return nil, wire.Errorf(wire.SystemError, "cannot get the route of topic %s: %v", topic, err)
	}
	counts := map[string]int{}
	for _, q := range route.Queues {
		if q.Perm&topics.PermRead != 0 && q.ReadQueues > 0 {
			counts[q.Broker] = min(q.ReadQueues, math.MaxInt32)
		}
	}
	return counts, nil
}

func encodeAssignment(topic string, assigned broker.Assignment) []byte {
	type entry struct {
		Queue wire.MessageQueue `json:"messageQueue"`
		Mode  string            `json:"mode"`
	}
	if assigned.Queues == nil {
		return []byte("{}")
	}
	mode, list := modePull, make([]entry, len(assigned.Queues))
	if assigned.Pop {
		mode = modePop
	}
	for i, q := range assigned.Queues {
		list[i] = entry{wire.MessageQueue{Broker: q.Broker, ID: q.ID, Topic: topic}, mode}
	}
	return wire.AppendJSON(nil, map[string][]entry{"messageQueueAssignments": list})
}
