package metrics

import (
	"slices"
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

func (r *remainder) add(q *store.Queue, from, end int64) {
	if from < end {
		r.messages, r.heads = r.messages+end-from, append(r.heads, head{q, from})
	}
}

// findBacklogs reads only memory. Unlike RocketMQ it covers the groups that are offline, whose lag matters most.
func findBacklogs(view broker.View) (backlogs []backlog) {
	var pairs []stats.Pair
	conflicts := map[stats.Pair]bool{}
	for _, g := range view.Consumers {
		for _, topic := range g.Conflicts {
			conflicts[stats.Pair{Topic: topic, Group: g.Group}] = true
		}
		for _, s := range g.Subscriptions {
			pairs = append(pairs, stats.Pair{Topic: s.Topic, Group: g.Group})
		}
	}
	for _, group := range view.Groups {
		if group == record.RedriveGroup {
			continue
		}
		for _, topic := range view.Offsets.Topics(group) {
			pairs = append(pairs, stats.Pair{Topic: topic, Group: group})
		}
	}
	slices.SortFunc(pairs, comparePairs)
	for _, pair := range slices.Compact(pairs) {
		t := view.Topics.Find([]byte(pair.Topic))
		if t == nil || strings.HasPrefix(pair.Topic, record.RetryPrefix) { // RocketMQ leaves retries out too
			continue
		}
		b := backlog{Pair: pair, conflict: conflicts[pair]}
		for _, q := range t.Queues()[:t.ReadQueues] {
			// A group that keeps its own offsets, or has not begun, has no lag to show.
			if committed, known := view.Offsets.Get(pair.Group, q); known {
				pulled := max(committed, view.Traffic.Pulled(pair.Topic, pair.Group, q.ID()))
				end := q.Visible()
				b.lag.add(q, committed, end)
				b.ready.add(q, pulled, end)
				b.inFlight += max(min(pulled, end)-committed, 0)
			}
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
		l := p.pair(b.Pair).with("is_retry", "false") // true only for POP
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
