package console

import (
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// This file has the responses about one topic or group. They come from the broker's tables, not from a snapshot.

const (
	// maxShownSubscriptions bounds those in a member's row, and maxExpressionBytes each one's text.
	maxShownSubscriptions = 8
	maxExpressionBytes    = 512
)

type topicInfo struct {
	topicRow
	ReadQueues  int  `json:"read_queues"`
	WriteQueues int  `json:"write_queues"`
	Readable    bool `json:"readable"`
	Writable    bool `json:"writable"`
}

func topic(q *query) (topicInfo, error) {
	b, err := q.broker()
	if err != nil {
		return topicInfo{}, err
	}
	t, err := b.Topics.Inspect(q.user, q.params.Get("topic"))
	c := &t.Config
	return topicInfo{t.TopicSummary, c.ReadQueues, c.WriteQueues, c.Perm&topics.PermRead != 0, c.Perm&topics.PermWrite != 0}, err
}

type queueRow struct {
	ID     int   `json:"id"`
	Oldest int64 `json:"oldest"`
	End    int64 `json:"end"`
	// Progress is nil unless a group was named, and has committed in the queue.
	Progress *progress `json:"progress,omitempty"`
}

type progress struct {
	Committed int64 `json:"committed"`
	InFlight  int64 `json:"in_flight"`
	Lag       int64 `json:"lag"`
}

func queues(q *query) (p page[queueRow], err error) {
	b, err := q.broker()
	if err != nil {
		return p, err
	}
	w, err := q.window()
	if err != nil {
		return p, err
	}
	lags, total, err := b.Topics.InspectQueues(q.user, q.params.Get("topic"), q.params.Get("group"), w.offset, w.limit)
	p = page[queueRow]{Rows: make([]queueRow, len(lags)), Offset: w.offset, Total: total}
	for i, l := range lags {
		p.Rows[i] = queueRow{ID: l.Queue.ID(), Oldest: l.Oldest, End: l.End}
		if l.HasCommitted {
			p.Rows[i].Progress = &progress{l.Committed, l.InFlight(), l.Lag()}
		}
	}
	return p, err
}

func (q *query) inspectGroup() (broker.GroupDetail, error) {
	b, err := q.broker()
	if err != nil {
		return broker.GroupDetail{}, err
	}
	return b.Groups.Inspect(q.user, q.params.Get("group"))
}

type groupInfo struct {
	Members     int   `json:"members"`
	IsBroadcast bool  `json:"broadcast"`
	MayConsume  bool  `json:"may_consume"`
	MaxRetries  int32 `json:"max_retries"`
	Conflict    bool  `json:"conflict"`
}

func group(q *query) (groupInfo, error) {
	g, err := q.inspectGroup()
	if err != nil {
		return groupInfo{}, err
	}
	info := groupInfo{Members: len(g.Members), IsBroadcast: g.Mode.IsBroadcast(), MayConsume: g.Config.MayConsume, MaxRetries: g.Config.RetryMaxTimes}
	for _, f := range g.Filters {
		info.Conflict = info.Conflict || f.Conflict
	}
	return info, nil
}

type subscription struct {
	Topic      string `json:"topic"`
	IsSQL      bool   `json:"sql"`
	Expression string `json:"expression"`
}

func newSubscription(topic string, isSQL bool, expression string) subscription {
	return subscription{line(topic, record.MaxNameLength), isSQL, line(expression, maxExpressionBytes)}
}

type filterRow struct {
	subscription
	Members  int  `json:"members"`
	Conflict bool `json:"conflict"`
}

func filters(q *query) (page[filterRow], error) {
	g, err := q.inspectGroup()
	if err != nil {
		return page[filterRow]{}, err
	}
	return pageOf(q, g.Filters, func(f *groups.FilterCount) filterRow {
		return filterRow{newSubscription(f.Topic, f.IsSQL, f.Expression), f.Members, f.Conflict}
	})
}

type memberRow struct {
	ID          string `json:"id"`
	Address     string `json:"address"`
	Protocol    string `json:"protocol"`
	Language    string `json:"language"`
	Version     string `json:"version"`
	SeenSeconds int64  `json:"seen_seconds"`
	// Subscriptions leave out retry topics, and Omitted counts those beyond the limit.
	Subscriptions []subscription `json:"subscriptions"`
	Omitted       int            `json:"omitted"`
}

func members(q *query) (page[memberRow], error) {
	g, err := q.inspectGroup()
	if err != nil {
		return page[memberRow]{}, err
	}
	return pageOf(q, g.Members, func(m *broker.Member) memberRow {
		const limit = record.MaxNameLength
		row := memberRow{
			ID: line(m.ID, 2*limit), Address: m.Conn.Client().Address().String(), Protocol: m.Protocol, Language: line(m.Language, limit),
			Version: line(m.VersionName, limit), SeenSeconds: int64(time.Since(m.Seen).Seconds()), Subscriptions: []subscription{},
		}
		for _, s := range m.Subscriptions() {
			switch _, _, isRetry := record.SplitRetryTopic(s.Topic); {
			case isRetry || !q.user.MayList(s.Topic):
			case len(row.Subscriptions) == maxShownSubscriptions:
				row.Omitted++
			default:
				row.Subscriptions = append(row.Subscriptions, newSubscription(s.Topic, s.IsSQL(), s.Expression))
			}
		}
		return row
	})
}
