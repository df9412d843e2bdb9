package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Backlog is what a group has yet to commit. Messages that have expired are no part of it.
type Backlog struct {
	Lag int64 `json:"lag"`
	// Oldest is when the first of those messages was stored.
	Oldest time.Time `json:"oldest_waiting,omitzero"`
	// Held counts those that are past their retention age, and Lost those that retention has deleted.
	Held int64 `json:"held"`
	Lost int64 `json:"lost"`
	// Conflict says that the group's members subscribe to the topic differently.
	Conflict bool `json:"conflict"`
}

// A QueueLag is where a group stands in one queue.
type QueueLag struct {
	Group string `json:"group"`
	QueueRef
	Committed int64 `json:"committed_offset"`
	End       int64 `json:"end_offset"`
	Backlog
}

// A TopicLag is where a group stands in one topic.
type TopicLag struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// Consumers counts the group's connected members, whichever topics they read.
	Consumers int `json:"consumers"`
	Backlog
}

// QueueLags describes a group in each queue of a topic or, if that is empty, of every topic in which it has offsets.
func (c *Cluster) QueueLags(ctx context.Context, group, topic string) ([]QueueLag, error) {
	brokers, groups, err := c.groups(ctx, topic)
	if err != nil {
		return nil, err
	}
	// A broker would describe any name as a group at the start of the topic.
	if topic != "" && !slices.Contains(groups, group) {
		return nil, fmt.Errorf("group %s does not consume topic %s", group, topic)
	}
	lags, err := queueLags(ctx, brokers, group, topic)
	if err == nil && len(lags) == 0 {
		err = fmt.Errorf("group %s has no offsets on any broker", group)
	}
	return lags, err
}

// TopicLags shows use every group in a topic or, if that is empty, in each of its topics.
func (c *Cluster) TopicLags(ctx context.Context, topic string, use func(TopicLag) error) error {
	brokers, groups, err := c.groups(ctx, topic)
	if err != nil {
		return err
	}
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
		lags, err := queueLags(ctx, brokers, group, topic)
		if err != nil {
			return err
		}
		if group == redriveGroup { // a bookmark is never behind, but it can hold the log back
			lags = slices.DeleteFunc(lags, func(q QueueLag) bool { return q.Held+q.Lost == 0 })
		}
		consumers, err := countConsumers(ctx, brokers, group)
		if err != nil {
			return err
		}
		var sum Backlog
		for i, q := range lags {
			sum.Lag, sum.Held, sum.Lost, sum.Conflict = sum.Lag+q.Lag, sum.Held+q.Held, sum.Lost+q.Lost, sum.Conflict || q.Conflict
			if sum.Oldest.IsZero() || !q.Oldest.IsZero() && q.Oldest.Before(sum.Oldest) {
				sum.Oldest = q.Oldest
			}
			if i+1 == len(lags) || lags[i+1].Topic != q.Topic {
				if err := use(TopicLag{group, q.Topic, consumers, sum}); err != nil {
					return err
				}
				sum = Backlog{}
			}
		}
	}
	return nil
}

// groups returns the brokers and the groups of a topic or, if that is empty, of the cluster.
func (c *Cluster) groups(ctx context.Context, topic string) (brokers []*broker, groups []string, err error) {
	brokers = c.brokers
	if topic != "" {
		if brokers, err = c.brokersOf(ctx, topic); err != nil {
			return nil, nil, err
		}
	}
	for _, b := range brokers {
		var names []string
		if topic != "" {
			names, err = b.groupsOf(ctx, topic)
		} else {
			names, err = b.allGroups(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, names...)
	}
	slices.Sort(groups)
	return brokers, slices.Compact(groups), nil
}

func (b *broker) allGroups(ctx context.Context) ([]string, error) {
	table, err := decode[struct {
		Groups map[string]struct{} `json:"subscriptionGroupTable"`
	}](b.do(ctx, request(wire.GetAllGroups, nil)))
	return slices.Collect(maps.Keys(table.Groups)), err
}

// queueLags is in the order of topic, broker and queue.
func queueLags(ctx context.Context, brokers []*broker, group, topic string) (lags []QueueLag, err error) {
	fields := client.Fields{"consumerGroup": group}
	if topic != "" {
		fields["topic"] = topic
	}
	for _, b := range brokers {
		share, err := b.progress(ctx, group, fields)
		if err != nil {
			return nil, err
		}
		for _, lag := range share {
			if lag.Lag, lag.Oldest, err = b.backlog(ctx, lag.queue(), lag.Committed, lag.End); err != nil {
				return nil, err
			}
			lags = append(lags, lag)
		}
	}
	slices.SortStableFunc(lags, func(a, b QueueLag) int { return cmp.Compare(a.Topic, b.Topic) })
	return lags, nil
}

// progress is in the order of topic and queue. It leaves Lag and Oldest to be set.
func (b *broker) progress(ctx context.Context, group string, fields client.Fields) ([]QueueLag, error) {
	response, err := b.do(ctx, request(wire.GetConsumeStats, fields))
	table, err := decodeQueues[struct {
		Committed int64 `json:"consumerOffset"`
		End       int64 `json:"brokerOffset"`
	}](response, err)
	if err != nil {
		return nil, err
	}
	var risks []wire.QueueRisk
	if _, rest, found := bytes.Cut(response.Body, []byte(wire.QueueRisksKey)); found {
		if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&risks); err != nil {
			return nil, fmt.Errorf("broker %q: a response's body cannot be read: %w", b.name, err)
		}
	}
	byQueue := map[QueueRef]QueueLag{}
	for _, row := range table {
		at := QueueRef{row.Queue.Topic, b.name, row.Queue.ID}
		byQueue[at] = QueueLag{Group: group, QueueRef: at, Committed: row.Value.Committed, End: row.Value.End}
	}
	for _, r := range risks {
		at := QueueRef{r.Topic, b.name, r.Queue}
		byQueue[at] = QueueLag{group, at, r.Committed, r.End, Backlog{Held: r.Held, Lost: r.Lost, Conflict: r.Conflict}}
	}
	return slices.SortedFunc(maps.Values(byQueue), func(a, b QueueLag) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
	}), nil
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

func countConsumers(ctx context.Context, brokers []*broker, group string) (int, error) {
	ids := map[string]bool{}
	for _, b := range brokers {
		list, err := decode[struct {
			IDs []string `json:"consumerIdList"`
		}](b.do(ctx, request(wire.GetConsumerList, client.Fields{"consumerGroup": group})))
		if err != nil && !client.HasCode(err, wire.SystemError) && !client.HasCode(err, wire.NoGroup) { // that is how a broker says "nobody"
			return 0, err
		}
		for _, id := range list.IDs {
			ids[id] = true
		}
	}
	return len(ids), nil
}
