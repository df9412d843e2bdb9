package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	core "github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Backlog is what a group has yet to commit or acknowledge. Messages that have expired are no part of it.
type Backlog struct {
	Lag int64 `json:"lag"`
	// Oldest is when the first of those messages was stored.
	Oldest time.Time `json:"oldest_waiting,omitzero"`
	// Held counts those that are past their retention age, and Lost those that retention has deleted.
	Held int64 `json:"held"`
	Lost int64 `json:"lost"`
	// Conflict says that the group's members subscribe to the topic differently.
	Conflict bool `json:"conflict"`
	// InFlight counts those of the messages that a member has been given.
	InFlight int64 `json:"in_flight,omitempty"`
	Pop      bool  `json:"pop,omitempty"`
	// Uncommitted says that the group has no offset in the topic, and Broadcast that its members keep their own.
	Uncommitted bool `json:"uncommitted,omitempty"`
	Broadcast   bool `json:"broadcast,omitempty"`
}

func (b Backlog) plus(other Backlog) Backlog {
	if b.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(b.Oldest) {
		b.Oldest = other.Oldest
	}
	b.Lag, b.InFlight, b.Held, b.Lost = b.Lag+other.Lag, b.InFlight+other.InFlight, b.Held+other.Held, b.Lost+other.Lost
	b.Conflict, b.Pop, b.Uncommitted = b.Conflict || other.Conflict, b.Pop || other.Pop, b.Uncommitted && other.Uncommitted
	return b
}

// A QueueLag is where a group stands in one queue.
type QueueLag struct {
	Group string `json:"group"`
	QueueRef
	Committed int64 `json:"committed_offset"`
	End       int64 `json:"end_offset"`
	Backlog
}

// A TopicLag is where a group stands in one topic. A group that stands in none has one without a topic.
type TopicLag struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// Consumers counts the group's connected members, whichever topics they read.
	Consumers int `json:"consumers"`
	Backlog
}

// QueueLags describes a group in each queue of a topic or, if that is empty, of every topic in which it has offsets or subscribers.
func (c *Cluster) QueueLags(ctx context.Context, group, topic string) ([]QueueLag, error) {
	brokers, groups, err := c.groups(ctx, topic)
	if err != nil {
		return nil, err
	}
	// A broker would describe any name as a group at the start of the topic.
	exists := slices.Contains(groups, group)
	if topic != "" && !exists {
		return nil, fmt.Errorf("group %s does not consume topic %s", group, topic)
	}
	lags, _, err := c.groupLags(ctx, brokers, group, topic)
	if err == nil && len(lags) == 0 && !exists {
		err = fmt.Errorf("group %s has no offsets on any broker", group)
	}
	return lags, err
}

// TopicLags shows use every group in a topic or, if that is empty, in each of its topics.
func (c *Cluster) TopicLags(ctx context.Context, topic string, use func(TopicLag) error) error {
	brokers, listed, err := c.groups(ctx, topic)
	if err != nil {
		return err
	}
	groups := slices.Clone(listed)
	// Dead letters hold the log back even after their group is deleted.
	if topic == "" {
		dead, err := c.topicNames(ctx, func(name string) bool { return strings.HasPrefix(name, record.DeadLetterPrefix) })
		if err != nil {
			return err
		}
		for _, name := range dead {
			if group := name[len(record.DeadLetterPrefix):]; group != "" {
				groups = append(groups, group)
			}
		}
		slices.Sort(groups)
	}
	for _, group := range slices.Compact(groups) {
		lags, online, err := c.groupLags(ctx, brokers, group, topic)
		if err != nil {
			return err
		}
		if group == redriveGroup { // a bookmark is never behind, but it can hold the log back
			lags = slices.DeleteFunc(lags, func(q QueueLag) bool { return q.Held+q.Lost == 0 })
		}
		sums := sumByTopic(lags, len(online.members))
		if _, isListed := slices.BinarySearch(listed, group); sums == nil && isListed && !core.IsSystemGroup(group) {
			sums = []TopicLag{{group, topic, len(online.members), Backlog{Uncommitted: true, Broadcast: online.isBroadcast}}}
		}
		for _, sum := range sums {
			if err := use(sum); err != nil {
				return err
			}
		}
	}
	return nil
}

// sumByTopic takes one group's lags, in the order of their topics.
func sumByTopic(lags []QueueLag, consumers int) (sums []TopicLag) {
	for _, q := range lags {
		if last := len(sums) - 1; last >= 0 && sums[last].Topic == q.Topic {
			sums[last].Backlog = sums[last].plus(q.Backlog)
		} else {
			sums = append(sums, TopicLag{q.Group, q.Topic, consumers, q.Backlog})
		}
	}
	return sums
}

// groups returns the brokers and the groups of a topic or, if that is empty, of the cluster.
func (c *Cluster) groups(ctx context.Context, topic string) (brokers []*broker, groups []string, err error) {
	brokers = c.brokers
	if topic != "" {
		if brokers, err = c.brokersOf(ctx, topic); err != nil {
			return nil, nil, err
		}
	}
	groups, err = groupsOn(ctx, brokers, topic)
	return brokers, groups, err
}

// groupsOn lists, in order, the brokers' groups of a topic or, if that is empty, all their groups.
func groupsOn(ctx context.Context, brokers []*broker, topic string) (groups []string, err error) {
	err = eachBroker(brokers, func(b *broker) (err error) {
		var names []string
		if topic != "" {
			names, err = b.groupsOf(ctx, topic)
		} else {
			names, err = b.allGroups(ctx)
		}
		groups = append(groups, names...)
		return err
	})
	slices.Sort(groups)
	return slices.Compact(groups), err
}

func (b *broker) allGroups(ctx context.Context) ([]string, error) {
	table, err := b.groupTable(ctx)
	return slices.Collect(maps.Keys(table)), err
}

// groupLags returns a group's members too. The lags are in the order of topic, broker and queue.
func (c *Cluster) groupLags(ctx context.Context, brokers []*broker, group, topic string) (lags []QueueLag, online onlineGroup, err error) {
	if online, err = findMembers(ctx, brokers, group); err != nil {
		return nil, online, err
	}
	shares := map[*broker][]QueueLag{}
	err = eachBroker(brokers, func(b *broker) (err error) {
		shares[b], err = b.lags(ctx, group, topic)
		return err
	})
	if err != nil {
		return nil, online, err
	}
	consumed := consumedTopics(group, shares, &online)
	err = eachBroker(brokers, func(b *broker) error {
		lags = append(lags, shares[b]...)
		for _, name := range alsoConsumed(shares[b], group, topic, consumed) {
			more, err := b.lags(ctx, group, name)
			if client.HasCode(err, wire.NoPermission) {
				c.warn(fmt.Sprintf("topic %s is left out: %v", name, err))
			} else if err != nil {
				return err
			}
			// Every member subscribes to the retry topic, in which most groups never get a message.
			lags = append(lags, slices.DeleteFunc(more, func(q QueueLag) bool { return q.End == 0 && record.IsGroupTopic(q.Topic) })...)
		}
		return nil
	})
	if err != nil {
		return nil, online, err
	}
	for i := range lags {
		lags[i].Broadcast = online.isBroadcast
	}
	slices.SortStableFunc(lags, func(a, b QueueLag) int { return cmp.Compare(a.Topic, b.Topic) })
	return lags, online, nil
}

// consumedTopics lists those to which a group's members subscribe, or in which it stands on some broker.
// It has yet to read them on every broker, even on one that it has never come to.
func consumedTopics(group string, shares map[*broker][]QueueLag, online *onlineGroup) []string {
	if online.isBroadcast || group == redriveGroup {
		return nil
	}
	topics := online.topics()
	for _, share := range shares {
		for _, q := range share {
			if q.Topic != record.DeadLetterPrefix+group { // Its letters have a row once they hold the log back, though it does not read them.
				topics = append(topics, q.Topic)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// alsoConsumed lists the topics that one broker's lags leave out: those in which the group has yet to
// commit there or, if only one topic was asked for, the one with its redriven messages under POP.
func alsoConsumed(lags []QueueLag, group, topic string, consumed []string) (topics []string) {
	if topic != "" {
		if slices.ContainsFunc(lags, func(q QueueLag) bool { return q.Pop }) && !record.IsGroupTopic(topic) {
			topics = append(topics, record.PopRetryTopic(group, topic))
		}
		return topics
	}
	covered := map[string]bool{}
	for _, q := range lags {
		covered[q.Topic] = true
	}
	return slices.DeleteFunc(slices.Clone(consumed), func(name string) bool { return covered[name] })
}

// lags covers one topic or, if that is empty, those in which the group has offsets. It is in the order of topic and queue.
func (b *broker) lags(ctx context.Context, group, topic string) ([]QueueLag, error) {
	lags, err := b.progress(ctx, group, topic)
	if err != nil {
		return nil, err
	}
	for i := range lags {
		q := &lags[i]
		var behind int64
		if behind, q.Oldest, err = b.backlog(ctx, q.queue(), q.Committed, q.End); err != nil {
			return nil, err
		}
		if !q.Pop {
			q.Lag, q.InFlight = behind, max(q.InFlight-(q.End-q.Committed-behind), 0) // Some may have expired.
		}
	}
	return lags, nil
}

// progress leaves Oldest to be set, and Lag too unless the group consumes by POP.
func (b *broker) progress(ctx context.Context, group, topic string) ([]QueueLag, error) {
	fields := client.Fields{"consumerGroup": group}
	if topic != "" {
		fields["topic"] = topic
	}
	response, err := b.do(ctx, withDetails(request(wire.GetConsumeStats, fields)))
	table, err := decodeQueues[struct {
		Committed int64 `json:"consumerOffset"`
		Pulled    int64 `json:"pullOffset"`
		End       int64 `json:"brokerOffset"`
	}](response, err)
	if err != nil {
		return nil, err
	}
	risks, risksErr := decodeMember[[]wire.QueueRisk](response, wire.QueueRisksKey)
	details, detailsErr := decodeMember[wire.ProgressDetails](response, wire.DetailsKey)
	if err := cmp.Or(risksErr, detailsErr); err != nil {
		return nil, fmt.Errorf("broker %q: %w", b.name, err)
	}
	b.givesDetails = details != nil
	risks, details = cmp.Or(risks, new([]wire.QueueRisk)), cmp.Or(details, new(wire.ProgressDetails))

	byQueue := map[QueueRef]*QueueLag{}
	find := func(topic string, queue int) *QueueLag {
		at := QueueRef{topic, b.name, queue}
		if byQueue[at] == nil {
			byQueue[at] = &QueueLag{Group: group, QueueRef: at, Backlog: Backlog{Uncommitted: slices.Contains(details.Uncommitted, topic)}}
		}
		return byQueue[at]
	}
	for _, row := range table {
		q, offsets := find(row.Queue.Topic, row.Queue.ID), row.Value
		q.Committed, q.End, q.InFlight = offsets.Committed, offsets.End, max(min(offsets.Pulled, offsets.End)-offsets.Committed, 0)
	}
	for _, r := range *risks {
		q := find(r.Topic, r.Queue)
		q.Committed, q.End, q.Held, q.Lost, q.Conflict = r.Committed, r.End, r.Held, r.Lost, r.Conflict
	}
	for _, p := range details.Pop {
		q := find(p.Topic, p.Queue)
		q.Pop, q.Lag, q.InFlight = true, p.Lag, p.InFlight
	}
	var lags []QueueLag
	for _, q := range byQueue {
		lags = append(lags, *q)
	}
	slices.SortFunc(lags, func(a, b QueueLag) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue)) })
	return lags, nil
}

// backlog reads the first waiting message. The group's own pulls are not disturbed, since this one is not in its name.
func (b *broker) backlog(ctx context.Context, q client.Queue, from, end int64) (lag int64, oldest time.Time, err error) {
	for from < end {
		pulled, err := b.pull(ctx, q.PullRequest(from, 1, "", 0))
		switch {
		case client.HasCode(err, wire.NoPermission), client.HasCode(err, wire.NoGroup):
			return end - from, oldest, nil // the count needs no right to read
		case err != nil:
			return 0, oldest, err
		case len(pulled.Records) > 0:
			return end - from, timeOf(pulled.Records[0].StoreTime()), nil
		case pulled.Next <= from:
			return end - from, oldest, nil
		}
		from = pulled.Next
	}
	return 0, oldest, nil
}
