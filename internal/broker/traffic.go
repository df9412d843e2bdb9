package broker

import (
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A tally gathers a run of one connection's sends of one type to one topic, so that they
// touch the shared meters once.
type tally struct {
	intake *stats.TopicMeters
	kind   stats.MessageType
	stats.SendCounters
}

func (s *session) countIntake(t *topics.Topic, kind stats.MessageType, drafts []record.Message) {
	if s.tally.intake != t.Puts || s.tally.kind != kind {
		s.flushTally()
		s.tally.intake, s.tally.kind = t.Puts, kind
	}
	bytes := 0
	for i := range drafts {
		bytes += drafts[i].Size(t.Name())
	}
	s.tally.Count(int64(len(drafts)), int64(bytes))
}

func (s *session) flushTally() {
	if s.tally.intake != nil {
		s.tally.intake.AddSends(s.tally.kind, &s.tally.SendCounters)
		s.stats.Puts.Add(s.tally.Totals)
		s.tally = tally{}
	}
}

func (b *Broker) sample(now time.Time) {
	b.config.Calls.Puts.Sample(now)
	if b.stats.Sample(now) {
		b.epoch.Add(1)
	}
}

// meter returns the one that RocketMQ knows by a name and a key, or nil.
func (b *Broker) meter(name, key string) *stats.Meter {
	topic, group, _ := strings.Cut(key, "@")
	t, consumption := b.topics.Find([]byte(key)), b.stats.Find(topic, group)
	switch {
	case t != nil && (name == "TOPIC_PUT_NUMS" || name == "TOPIC_PUT_SIZE"):
		return &t.Puts.Meter
	case consumption != nil && (name == "GROUP_GET_NUMS" || name == "GROUP_GET_SIZE"):
		return &consumption.Gets
	case consumption != nil && name == "SNDBCK_PUT_NUMS":
		return &consumption.SentBack
	case key == b.config.Cluster && name == "BROKER_PUT_NUMS":
		return &b.stats.Puts
	case key == b.config.Cluster && name == "BROKER_GET_NUMS":
		return &b.stats.Gets
	}
	return nil
}

func (s *session) brokerStats(request *wire.Command) error {
	args := wire.Args{Command: request}
	name, key := args.Text("statsName"), args.Text("statsKey")
	if args.Err != nil {
		return args.Err
	}
	meter := s.meter(name, key)
	if meter == nil {
		return wire.Errorf(wire.SystemError, "the statistic %q of %q does not exist", name, key)
	}
	type item struct {
		Sum     int64   `json:"sum"`
		Rate    float64 `json:"tps"`
		PerCall float64 `json:"avgpt"`
	}
	over := func(window stats.Window) item {
		span := meter.Over(window, time.Now())
		sum := span.Messages
		if strings.HasSuffix(name, "_SIZE") {
			sum = span.Bytes
		}
		return item{sum, span.Rate(sum), float64(sum) / float64(max(span.Requests, 1))}
	}
	return replyJSON(s, request, map[string]item{"statsMinute": over(stats.Minute), "statsHour": over(stats.Hour), "statsDay": over(stats.Day)})
}
