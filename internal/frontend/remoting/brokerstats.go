package remoting

import (
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func brokerStats(s *session, r request, status broker.Status) error {
	args := r.args()
	name, key := args.Text("statsName"), args.Text("statsKey")
	if args.Err != nil {
		return args.Err
	}
	meter := findMeter(status, s.settings.Cluster, name, key)
	if meter == nil {
		return wire.Errorf(wire.SystemError, "the statistic %q of %q does not exist", name, key)
	}
	type item struct {
		Sum        int64   `json:"sum"`
		Rate       float64 `json:"tps"`
		PerRequest float64 `json:"avgpt"`
	}
	over := func(window stats.Window) item {
		span := meter.Over(window, time.Now())
		sum := span.Messages
		if strings.HasSuffix(name, "_SIZE") {
			sum = span.Bytes
		}
		return item{sum, span.Rate(sum), float64(sum) / float64(max(span.Requests, 1))}
	}
	return respondJSON(s, r, map[string]item{"statsMinute": over(stats.Minute), "statsHour": over(stats.Hour), "statsDay": over(stats.Day)})
}

// findMeter returns the one that RocketMQ knows by a name and a key, or nil.
func findMeter(status broker.Status, cluster, name, key string) *stats.Meter {
	topic, group, _ := strings.Cut(key, "@")
	ofTopic, ofGroup := status.TopicMeters(key), status.Traffic.Find(topic, group)
	switch {
	case ofTopic != nil && (name == "TOPIC_PUT_NUMS" || name == "TOPIC_PUT_SIZE"):
		return &ofTopic.Meter
	case ofGroup != nil && (name == "GROUP_GET_NUMS" || name == "GROUP_GET_SIZE"):
		return &ofGroup.Gets
	case ofGroup != nil && name == "SNDBCK_PUT_NUMS":
		return &ofGroup.SentBack
	case key == cluster && name == "BROKER_PUT_NUMS":
		return &status.Traffic.Puts
	case key == cluster && name == "BROKER_GET_NUMS":
		return &status.Traffic.Gets
	}
	return nil
}
