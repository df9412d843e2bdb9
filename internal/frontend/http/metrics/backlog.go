package metrics

import (
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A backlog is what a group has yet to consume in a topic.
type backlog struct {
	stats.Pair
	// Lag counts from the committed offsets, and ready from the pulled ones.
	lag, ready remainder
	inFlight   int64
	conflict   bool
}

// A remainder is the messages from some offset on in each of a topic's queues.
type remainder struct {
	messages int64
	heads    []head
}

type head struct {
	queue  *store.Queue
	offset int64
}

func (r *remainder) add(q *store.Queue, from, messages int64) {
	if messages > 0 {
		r.messages, r.heads = r.messages+messages, append(r.heads, head{q, from})
	}
}

// backlogsOf sums each topic's queues. Like RocketMQ, it leaves retries out.
func backlogsOf(lags []broker.TopicLag) (backlogs []backlog) {
	for _, t := range lags {
		if strings.HasPrefix(t.Topic, record.RetryPrefix) {
			continue
		}
		b := backlog{Pair: t.Pair, conflict: t.Conflict}
		for _, q := range t.Queues {
			b.lag.add(q.Queue, q.FirstUncommitted(), q.Lag())
			b.ready.add(q.Queue, q.FirstUnpulled(), q.Ready())
			b.inFlight += q.InFlight()
		}
		backlogs = append(backlogs, b)
	}
	return backlogs
}

func (p *page) addBacklogs(backlogs []backlog, times storeTimes) {
	lag := p.gauge("rocketmq_consumer_lag_messages", "Messages beyond a group's committed offsets.")
	ready := p.gauge("rocketmq_consumer_ready_messages", "Messages that a group has not pulled yet.")
	inFlight := p.gauge("rocketmq_consumer_inflight_messages", "Messages that a group has pulled and not committed.")
	lagAge := p.gauge("rocketmq_consumer_lag_latency_milliseconds", "The age of the oldest message that a group has not committed.")
	readyAge := p.gauge("rocketmq_consumer_queueing_latency_milliseconds", "The age of the oldest message that a group has not pulled.")
	conflict := p.gauge("uringmq_subscription_conflict", "1 while the members of a clustering group subscribe to the topic differently.")
	addAge := func(f *family, r *remainder, l labels) {
		if oldest, known := times.oldest[r]; known || r.messages == 0 {
			f.add(oldest.age(), l)
		}
	}
	for i := range backlogs {
		b := &backlogs[i]
		l := p.pair(b.Pair).with("is_retry", "false") // It is true only for POP.
		if b.conflict {
			conflict.add(1, p.pair(b.Pair))
		}
		lag.add(b.lag.messages, l)
		ready.add(b.ready.messages, l)
		inFlight.add(b.inFlight, l)
		addAge(lagAge, &b.lag, l)
		addAge(readyAge, &b.ready, l)
	}
}
