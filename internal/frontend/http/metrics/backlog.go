package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A backlog is what a group has yet to consume in a topic.
type backlog struct {
	stats.Pair
	// Lag counts from the committed offsets, and ready from the pulled ones.
	lag, ready         remainder
	inFlight           int64
	conflict, isOnline bool
	// isRetry says that the messages are those that were redriven to a POP group.
	isRetry bool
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

// backlogsOf sums each topic's queues. Like RocketMQ, it leaves out retries, except those of POP.
func backlogsOf(lags []broker.TopicLag) (backlogs []backlog) {
	for _, t := range lags {
		owner, origin, isRetry := record.SplitRetryTopic(t.Topic)
		if isRetry && (origin == "" || owner != t.Group) {
			continue
		}
		b := backlog{Pair: stats.Pair{Topic: cmp.Or(origin, t.Topic), Group: t.Group}, conflict: t.Conflict, isOnline: t.IsOnline, isRetry: isRetry}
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
		l := p.pair(b.Pair).with("is_retry", strconv.FormatBool(b.isRetry))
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

// addUnattended leaves a slave out, which most consumers never call, and whose dead letters are its master's.
func (p *page) addUnattended(report *broker.Report, backlogs []backlog) {
	if report.IsSlave() {
		return
	}
	online := p.gauge("uringmq_group_online", "1 while a group has a consumer of the topic.")
	for i := range backlogs {
		if b := &backlogs[i]; !b.isRetry {
			online.add(oneIf(b.isOnline), p.pair(b.Pair))
		}
	}
	dead, counts := p.gauge("uringmq_dead_letters", "A group's dead letters that neither uringmq redrive nor a consumer has passed."), report.DeadLetters()
	for _, group := range slices.Sorted(maps.Keys(counts)) {
		dead.add(counts[group], p.common.with("consumer_group", group))
	}
}
