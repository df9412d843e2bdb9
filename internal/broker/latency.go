package broker

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// putRanges are RocketMQ's, which counts whole milliseconds. Its exporter looks for each by name.
var putRanges = []struct {
	name string
	upTo time.Duration
}{
	{"<=0ms", time.Millisecond}, {"0~10ms", 10 * time.Millisecond}, {"10~50ms", 50 * time.Millisecond},
	{"50~100ms", 100 * time.Millisecond}, {"100~200ms", 200 * time.Millisecond}, {"200~500ms", 500 * time.Millisecond},
	{"500ms~1s", time.Second}, {"1~2s", 2 * time.Second}, {"2~3s", 3 * time.Second}, {"3~4s", 4 * time.Second},
	{"4~5s", 5 * time.Second}, {"5~10s", 10 * time.Second}, {"10s~", math.MaxInt64},
}

// latencies are the runtime figures about the time that sends and pulls take, in milliseconds.
func (b *Broker) latencies() map[string]string {
	puts := b.config.Calls.Puts.Recent()
	var ranges []string
	var faster int64
	for _, r := range putRanges {
		count := puts.UpTo(r.upTo)
		ranges, faster = append(ranges, fmt.Sprintf("[%s]:%d", r.name, count-faster)), count
	}
	quantile := func(q float64) string { return fmt.Sprintf("%.2f", puts.Quantile(q).Seconds()*1000) }
	roundedUp := func(d time.Duration) string { return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10) }
	return map[string]string{
		"putLatency99":             quantile(0.99),
		"putLatency999":            quantile(0.999),
		"putMessageDistributeTime": strings.Join(ranges, " "),
		"putMessageEntireTimeMax":  roundedUp(puts.Longest),
		"getMessageEntireTimeMax":  roundedUp(b.config.Calls.Gets.Recent().Longest),
	}
}
