package remoting

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// This file has what uringmq adds to RocketMQ's responses for its own commands.

func wantsDetails(r request) bool { return r.Is(wire.FieldDetails, "true") }

func topicDetails(all broker.Topics, user *auth.Principal, name string) (wire.TopicDetails, error) {
	u, unroutedErr := all.Unrouted(context.Background(), user, name)
	redriven, redrivenErr := all.Redriven(user, name)
	return wire.TopicDetails{Timers: u.Timers, Transactions: u.Transactions, Stranded: u.Stranded, Redriven: redriven}, cmp.Or(unroutedErr, redrivenErr)
}

func progressDetails(progress []broker.TopicProgress, risks []broker.Risk) (d wire.ProgressDetails) {
	hasOffsets := map[string]bool{}
	add := func(l *broker.QueueLag) {
		topic := l.Queue.Topic().Name()
		hasOffsets[topic] = hasOffsets[topic] || l.HasCommitted
		if l.IsPop {
			d.Pop = append(d.Pop, wire.PopQueue{Topic: topic, Queue: l.Queue.ID(), Lag: l.Lag(), InFlight: l.InFlight()})
		}
	}
	for _, t := range progress {
		for _, q := range t.Queues {
			add(&q.QueueLag)
		}
	}
	for _, risk := range risks {
		add(&risk.QueueLag)
	}
	d.Uncommitted = slices.DeleteFunc(slices.Sorted(maps.Keys(hasOffsets)), func(topic string) bool { return hasOffsets[topic] || record.IsGroupTopic(topic) })
	return d
}

func memberDetails(m broker.Member, subscriptions []groups.Subscription) *wire.MemberDetails {
	d := &wire.MemberDetails{Protocol: m.Protocol, Version: m.VersionName}
	for _, s := range subscriptions {
		d.Subscriptions = append(d.Subscriptions, wire.Filter{Topic: s.Topic, Type: s.Type, Expression: s.Expression})
	}
	slices.SortFunc(d.Subscriptions, func(a, b wire.Filter) int { return cmp.Compare(a.Topic, b.Topic) })
	return d
}
