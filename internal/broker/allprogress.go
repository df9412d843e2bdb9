package broker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A progressReport is the answer about every group, as it is being written.
type progressReport struct {
	body          []byte
	lag, inFlight int64
}

// allConsumeStats covers each listed group in the topics in which it has offsets.
func (s *session) allConsumeStats(request *wire.Command) error {
	onlyOrdered, address := request.Is("isOrder", "true"), s.conn.Local
	return s.listLater(request.Header, func() ([]byte, error) {
		r := progressReport{body: []byte(`{"consumeStatsList":[`)}
		for _, group := range slices.Sorted(maps.Keys(s.settings.All())) {
			if group == record.RedriveGroup {
				continue
			}
			r.separate()
			r.body = append(wire.AppendJSON(append(r.body, '{'), group), ":["...)
			for _, name := range s.offsets.Topics(group) {
				if t := s.topics.Find([]byte(name)); t != nil && (t.Order || !onlyOrdered) {
					if err := s.reportProgress(&r, group, t); err != nil {
						return nil, err
					}
				}
			}
			r.body = append(r.body, "]}"...)
		}
		return r.end(address), nil
	})
}

func (s *session) reportProgress(r *progressReport, group string, t *topics.Topic) error {
	var table wire.QueueTable[queueProgress]
	for id, q := range t.Queues()[:t.ReadQueues] {
		p, err := s.queueProgress(group, q)
		if err != nil {
			return err
		}
		r.lag, r.inFlight = r.lag+p.End-p.Committed, r.inFlight+p.Pulled-p.Committed
		table = append(table, wire.QueueRow[queueProgress]{Queue: s.messageQueue(t.Name(), id), Value: p})
	}
	var rate float64
	if traffic := s.stats.Find(t.Name(), group); traffic != nil {
		rate = traffic.Gets.MessageRate(stats.Minute, time.Now())
	}
	r.separate()
	r.body = fmt.Appendf(table.AppendTo(append(r.body, `{"offsetTable":`...)), `,"consumeTps":%f}`, rate)
	if len(r.body) > maxAnswerBytes {
		return wire.Errorf(wire.SystemError, "the groups' progress is more than a frame holds: ask for one group at a time, with consumerProgress -g")
	}
	return nil
}

// separate comes before each element of a list.
func (r *progressReport) separate() {
	if r.body[len(r.body)-1] != '[' {
		r.body = append(r.body, ',')
	}
}

func (r *progressReport) end(broker netip.AddrPort) []byte {
	return fmt.Appendf(r.body, `],"brokerAddr":%q,"totalDiff":%d,"totalInflightDiff":%d}`, broker, r.lag, r.inFlight)
}
