package remoting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

type queueProgress struct {
	End          int64 `json:"brokerOffset"`
	Committed    int64 `json:"consumerOffset"`
	Pulled       int64 `json:"pullOffset"`
	LastConsumed int64 `json:"lastTimestamp"`
}

// appendProgress appends the members of RocketMQ's ConsumeStats, and leaves the object open.
func appendProgress(dst []byte, brokerName string, progress ...broker.TopicProgress) []byte {
	var table wire.QueueTable[queueProgress]
	var rate float64
	for _, t := range progress {
		rate += t.Rate
		for id, q := range t.Queues {
			table = append(table, wire.QueueRow[queueProgress]{
				Queue: wire.MessageQueue{Broker: brokerName, ID: id, Topic: t.Topic}, Value: queueProgress{q.End, q.Committed, q.Pulled, q.LastConsumed},
			})
		}
	}
	return fmt.Appendf(table.AppendTo(append(dst, `{"offsetTable":`...)), `,"consumeTps":%f`, rate)
}

func consumeStats(s *session, r request) error {
	args := r.args()
	group, withDetails := args.Text("consumerGroup"), wantsDetails(r)
	named := strings.FieldsFunc(cmp.Or(string(r.Field("topicList")), string(r.Field("topic"))), func(r rune) bool { return r == ';' })
	if args.Err != nil {
		return args.Err
	}
	return s.queryListing(r, func() ([]byte, error) {
		progress, risks, err := s.broker.Groups.Progress(context.Background(), r.user, group, named, s.results.lend)
		body := appendProgress(nil, s.settings.Name, progress...)
		if withDetails {
			body = wire.AppendJSON(append(body, wire.DetailsKey...), progressDetails(progress, risks))
		}
		var shown []wire.QueueRisk
		for _, risk := range risks {
			shown = append(shown, wire.QueueRisk{
				Topic: risk.Queue.Topic().Name(), Queue: risk.Queue.ID(), Committed: risk.Committed, End: risk.End,
				Held: risk.Overdue, Lost: risk.Lost, Conflict: risk.Conflict,
			})
		}
		if shown != nil {
			body = wire.AppendJSON(append(body, wire.QueueRisksKey...), shown)
		}
		return append(body, '}'), err
	})
}

func allConsumeStats(s *session, r request) error {
	onlyOrdered := r.Is("isOrder", "true")
	return s.queryListing(r, func() ([]byte, error) {
		body := []byte(`{"consumeStatsList":[`)
		var lag, inFlight int64
		err := s.broker.Groups.EachProgress(context.Background(), r.user, onlyOrdered, s.results.lend, func(group string, progress []broker.TopicProgress) error {
			body = append(wire.AppendJSON(append(separate(body), '{'), group), ":["...)
			for _, t := range progress {
				body = append(appendProgress(separate(body), s.settings.Name, t), '}')
				for _, q := range t.Queues {
					lag, inFlight = lag+q.Lag(), inFlight+q.InFlight()
				}
			}
			body = append(body, "]}"...)
			if len(body) > maxBodySize {
				return errors.New("the groups' progress is more than a frame holds: ask for one group at a time, with consumerProgress -g")
			}
			return nil
		})
		return fmt.Appendf(body, `],"brokerAddr":%q,"totalDiff":%d,"totalInflightDiff":%d}`, s.conn.Local, lag, inFlight), err
	})
}

// separate comes before each element of a JSON list.
func separate(body []byte) []byte {
	if body[len(body)-1] == '[' {
		return body
	}
	return append(body, ',')
}
