package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	core "github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A GroupDescription is all that the brokers know of a consumer group.
type GroupDescription struct {
	Name string `json:"group"`
	// Lag is that of all its Topics, so it includes DueRetries.
	Lag        int64 `json:"lag"`
	InFlight   int64 `json:"in_flight"`
	DueRetries int64 `json:"due_retries"`
	// PendingRetries are not due yet. It is nil if a broker does not count them, as Apache's do not.
	PendingRetries *int64 `json:"pending_retries"`
	// DeadLetters counts those that redrive has yet to send back. It is nil if the user may not see them.
	DeadLetters *int64 `json:"dead_letters"`
	Broadcast   bool   `json:"broadcast"`
	// Conflicts lists the topics to which the members subscribe differently.
	Conflicts []string     `json:"conflicts"`
	Brokers   []GroupShare `json:"brokers"`
	Members   []Member     `json:"members"`
	Topics    []TopicLag   `json:"topics"`
}

// A GroupShare is a group's settings on one broker.
type GroupShare struct {
	Broker  string `json:"broker"`
	Retries int32  `json:"retries"`
	Ordered bool   `json:"ordered"`
	Consume bool   `json:"consume"`
	// PopTopics are those whose mode is Pop. Apache's brokers do not tell.
	PopTopics []string `json:"pop_topics,omitempty"`
}

// groupShare is nil if the broker does not have the group.
func (b *broker) groupShare(ctx context.Context, group string) (*GroupShare, error) {
	// Only an admin gets the list. On Apache's brokers it comes first, since the other request would make the group.
	if !b.givesDetails {
		if listed, err := b.groupConfig(ctx, group); listed == nil && !client.HasCode(err, wire.NoPermission) {
			return nil, err
		}
	}
	response, err := b.do(ctx, withDetails(request(wire.GetGroup, client.Fields{"group": group})))
	if client.HasCode(err, wire.NoGroup) {
		return nil, nil
	}
	config, err := decode[*groupConfig](response, err)
	if client.HasCode(err, wire.UnknownRequest) { // Apache's 4.9
		config, err = b.groupConfig(ctx, group)
	}
	if err != nil || config == nil {
		return nil, err
	}
	details := wire.GroupDetails{Exists: true}
	if text, ok := config.all[wire.FieldDetails]; ok {
		err = json.Unmarshal(text, &details)
	}
	if err != nil || !details.Exists {
		return nil, err
	}
	return &GroupShare{b.name, config.RetryMaxTimes, config.Orderly, config.MayConsume, details.PopTopics}, nil
}

// DescribeGroup needs no admin, only the right to use the group.
func (c *Cluster) DescribeGroup(ctx context.Context, group string) (*GroupDescription, error) {
	d, err := c.describeGroup(ctx, c.brokers, group)
	if err != nil {
		return nil, err
	}
	d.Brokers = []GroupShare{}
	err = eachBroker(c.brokers, func(b *broker) error {
		share, err := b.groupShare(ctx, group)
		if share != nil {
			d.Brokers = append(d.Brokers, *share)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(d.Brokers)+len(d.Members)+len(d.Topics) == 0 {
		return nil, fmt.Errorf("group %s does not exist", group)
	}
	return d, nil
}

// describeGroup leaves out the settings.
func (c *Cluster) describeGroup(ctx context.Context, brokers []*broker, group string) (*GroupDescription, error) {
	lags, online, err := c.groupLags(ctx, brokers, group, "")
	if err != nil {
		return nil, err
	}
	d := &GroupDescription{
		Name: group, Broadcast: online.isBroadcast, Conflicts: append([]string{}, online.conflicts...),
		Members: append([]Member{}, online.members...), Topics: []TopicLag{},
	}
	for _, t := range sumByTopic(lags, len(online.members)) {
		if t.Topic == record.DeadLetterPrefix+group { // They have their own count.
			continue
		}
		d.Topics, d.Lag, d.InFlight = append(d.Topics, t), d.Lag+t.Lag, d.InFlight+t.InFlight
		if isRetryTopicOf(group, t.Topic) {
			d.DueRetries += t.Lag
		}
	}
	retries, _, err := describeShares(ctx, brokers, record.RetryPrefix+group)
	if err != nil {
		return nil, err
	}
	d.PendingRetries = retries.Timers
	dead, err := countDeadLetters(ctx, brokers, group)
	if client.HasCode(err, wire.NoPermission) {
		c.warn(fmt.Sprintf("the dead letters are left out: %v", err))
		return d, nil
	}
	d.DeadLetters = &dead
	return d, err
}

func isRetryTopicOf(group, topic string) bool {
	owner, _, _ := record.SplitRetryTopic(topic)
	return owner == group
}

func countDeadLetters(ctx context.Context, brokers []*broker, group string) (count int64, err error) {
	dead, _, err := describeShares(ctx, brokers, record.DeadLetterPrefix+group)
	if err != nil {
		return 0, err
	}
	for _, q := range dead.Queues {
		bookmark, err := q.bookmark(ctx)
		if isLeftOut(err) {
			continue
		} else if err != nil {
			return 0, err
		}
		passed, _ := slices.BinarySearch(q.redriven, bookmark)
		count += max(q.End-bookmark-int64(len(q.redriven)-passed), 0)
	}
	return count, nil
}

// A Group sums up a consumer group.
type Group struct {
	Name    string   `json:"group"`
	Brokers []string `json:"brokers"`
	Members int      `json:"members"`
	// Topics leaves out the group's own.
	Topics      []string `json:"topics"`
	Lag         int64    `json:"lag"`
	DeadLetters *int64   `json:"dead_letters"`
	// Consume is false if any broker keeps it from consuming.
	Consume  bool `json:"consume"`
	Conflict bool `json:"conflict"`
}

// Groups calls use for the applications' groups by name, or all groups.
func (c *Cluster) Groups(ctx context.Context, all bool, use func(Group) error) error {
	byName := map[string]*Group{}
	for _, b := range c.brokers {
		table, err := b.groupTable(ctx)
		if err != nil && !isLeftOut(err) {
			return err
		}
		for name, text := range table {
			var config groupConfig
			if err := json.Unmarshal(text, &config); err != nil {
				return fmt.Errorf("broker %q: the settings of group %s cannot be read: %w", b.name, name, err)
			}
			if byName[name] == nil {
				byName[name] = &Group{Name: name, Topics: []string{}, Consume: true}
			}
			g := byName[name]
			g.Brokers, g.Consume = append(g.Brokers, b.name), g.Consume && config.MayConsume
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if !all && core.IsSystemGroup(name) {
			continue
		}
		d, err := c.describeGroup(ctx, c.brokers, name)
		if err != nil {
			return err
		}
		g := byName[name]
		g.Members, g.Lag, g.DeadLetters, g.Conflict = len(d.Members), d.Lag, d.DeadLetters, len(d.Conflicts) > 0
		for _, t := range d.Topics {
			if !isRetryTopicOf(name, t.Topic) {
				g.Topics = append(g.Topics, t.Topic)
			}
		}
		if err := use(*g); err != nil {
			return err
		}
	}
	return nil
}
