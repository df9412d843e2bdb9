package broker

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// An Inventory sums up a broker's topics and consumer groups at one moment. It points into none of
// the broker's tables, so it can be kept. Each list is sorted by name, and Lags by group and then topic.
type Inventory struct {
	Topics []TopicSummary
	Groups []GroupSummary
	Lags   []LagSummary
}

// A TopicSummary is one topic. Its rates, like all in an Inventory, are for each second of the last ten.
type TopicSummary struct {
	Name string `json:"name"`
	// IsInternal is true of retry topics, dead-letter queues and the broker's own.
	IsInternal bool `json:"internal"`
	Queues     int  `json:"queues"`
	// Messages counts those that are kept.
	Messages int64   `json:"messages"`
	Rate     float64 `json:"rate"`
	ByteRate float64 `json:"byte_rate"`
	// Groups counts the topic's Lags, and Lag is the largest of them.
	Groups int   `json:"groups"`
	Lag    int64 `json:"lag"`
}

// A GroupSummary is one consumer group.
type GroupSummary struct {
	Name        string `json:"name"`
	Members     int    `json:"members"`
	IsBroadcast bool   `json:"broadcast"`
	// DeadLetters counts those that are neither redriven nor read. It is nil for a user who may not see their topic.
	DeadLetters *int64 `json:"dead_letters"`
	// The rest sum up the group's Lags.
	Lag      int64   `json:"lag"`
	Rate     float64 `json:"rate"`
	Conflict bool    `json:"conflict"`
	// IsOnline is also true of a group that has members, and no Lags.
	IsOnline bool `json:"online"`
}

// A LagSummary is one group in one topic.
type LagSummary struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// IsOnline says that the group has a consumer of the topic, or has just had messages of it without a heartbeat.
	IsOnline    bool `json:"online"`
	IsBroadcast bool `json:"broadcast"`
	// The counts are 0 unless HasCommitted.
	HasCommitted bool    `json:"has_committed"`
	IsPop        bool    `json:"pop"`
	Lag          int64   `json:"lag"`
	InFlight     int64   `json:"in_flight"`
	Rate         float64 `json:"rate"`
	Conflict     bool    `json:"conflict"`
}

// Inventory names every topic and group, so a user must get only what VisibleTo leaves. It reads no message and causes no sync.
func (b *Broker) Inventory() *Inventory {
	now, listed, online := time.Now(), slices.Collect(maps.Keys(b.settings.All())), describeAll(b.consumers)
	all := &Inventory{Topics: b.summarizeTopics(now), Groups: b.summarizeGroups(listed, online)}
	for _, t := range b.Groups.committedLags(listed, online) {
		l := b.summarizeLag(t, now)
		// Most groups subscribe to their retry topic, which is of interest only while it is in use.
		if _, _, isRetry := record.SplitRetryTopic(l.Topic); !isRetry || l.Lag > 0 || l.Conflict {
			all.Lags = append(all.Lags, l)
		}
	}
	all.sumUp()
	return all
}

func (b *Broker) summarizeTopics(now time.Time) []TopicSummary {
	stored := b.topics.All()
	slices.SortFunc(stored, func(a, b *topics.Topic) int { return cmp.Compare(a.Name(), b.Name()) })
	list := make([]TopicSummary, len(stored))
	for i, t := range stored {
		list[i] = summarizeTopic(t, now)
	}
	return list
}

func summarizeTopic(t *topics.Topic, now time.Time) TopicSummary {
	name, puts := t.Name(), t.Puts.Over(stats.TenSeconds, now)
	summary := TopicSummary{
		Name: name, IsInternal: record.IsGroupTopic(name) || name == topics.Trace || name == topics.Undecided,
		Queues: len(t.Queues()), Rate: puts.Rate(puts.Messages), ByteRate: puts.Rate(puts.Bytes),
	}
	for _, q := range t.Queues() {
		if q.Visible() > 0 {
			oldest, end := knownBounds(q)
			summary.Messages += end - oldest
		}
	}
	return summary
}

func (b *Broker) summarizeGroups(listed []string, online []OnlineGroup) (list []GroupSummary) {
	byName := make(map[string]GroupSummary, len(listed))
	for _, name := range listed {
		byName[name] = GroupSummary{Name: name}
	}
	for _, g := range online {
		byName[g.Group] = GroupSummary{Name: g.Group, Members: len(distinct(g.Members)), IsOnline: true, IsBroadcast: g.IsBroadcast()}
	}
	delete(byName, record.RedriveGroup)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		g := byName[name]
		g.DeadLetters = new(b.countDeadLetters(name))
		list = append(list, g)
	}
	return list
}

func (b *Broker) summarizeLag(t TopicLag, now time.Time) LagSummary {
	l := LagSummary{Group: t.Group, Topic: t.Topic, Conflict: t.Conflict}
	for _, q := range t.Queues {
		l.HasCommitted, l.IsPop = l.HasCommitted || q.HasCommitted, l.IsPop || q.IsPop
		l.Lag, l.InFlight = l.Lag+q.Lag(), l.InFlight+q.InFlight()
	}
	if meters := b.stats.Find(t.Topic, t.Group); meters != nil {
		l.Rate = meters.Gets.MessageRate(stats.TenSeconds, now)
	}
	l.IsOnline = t.IsOnline || l.Rate > 0
	return l
}

// sumUp fills in what each list takes from the others.
func (v *Inventory) sumUp() {
	for i := range v.Lags {
		l := &v.Lags[i]
		if at, ok := slices.BinarySearchFunc(v.Topics, l.Topic, func(t TopicSummary, name string) int { return cmp.Compare(t.Name, name) }); ok {
			t := &v.Topics[at]
			t.Groups, t.Lag = t.Groups+1, max(t.Lag, l.Lag)
		}
		if at, ok := slices.BinarySearchFunc(v.Groups, l.Group, func(g GroupSummary, name string) int { return cmp.Compare(g.Name, name) }); ok {
			g := &v.Groups[at]
			g.Lag, g.Rate, g.Conflict = g.Lag+l.Lag, g.Rate+l.Rate, g.Conflict || l.Conflict
			g.IsOnline, l.IsBroadcast = g.IsOnline || l.IsOnline, g.IsBroadcast
		}
	}
}

// VisibleTo returns the part that a user may see. Its sums cover only that part, so that they give nothing else away.
func (v *Inventory) VisibleTo(user *auth.Principal) *Inventory {
	if user.Allow(auth.ReadMetrics, nil) == nil {
		return v
	}
	part, seesTopic, seesGroup := new(Inventory), map[string]bool{}, map[string]bool{}
	for _, t := range v.Topics {
		if maySee(user, auth.Describe, t.Name) == nil {
			t.Groups, t.Lag, seesTopic[t.Name] = 0, 0, true
			part.Topics = append(part.Topics, t)
		}
	}
	for _, g := range v.Groups {
		if maySee(user, auth.UseGroup, g.Name) == nil {
			g.Lag, g.Rate, g.Conflict, g.IsOnline, seesGroup[g.Name] = 0, 0, false, g.Members > 0, true
			if maySee(user, auth.Describe, record.DeadLetterPrefix+g.Name) != nil {
				g.DeadLetters = nil
			}
			part.Groups = append(part.Groups, g)
		}
	}
	for _, l := range v.Lags {
		if seesTopic[l.Topic] && seesGroup[l.Group] {
			part.Lags = append(part.Lags, l)
		}
	}
	part.sumUp()
	return part
}

// maySee allows the name and the figures of a topic or a group. Whoever may read the metrics gets all of those there.
func maySee(user *auth.Principal, action auth.Action, name string) error {
	if err := user.Allow(action, []byte(name)); err != nil && user.Allow(auth.ReadMetrics, nil) != nil {
		return err
	}
	return nil
}
