package admin

import (
	"context"
	"fmt"
	"slices"

	core "github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// addAbsentGroups completes a report with what its broker cannot know: the groups that consume one of its
// topics elsewhere, and have never come to it, as one that has been offline since before it joined.
func (c *Cluster) addAbsentGroups(ctx context.Context, b *broker, report *drain.Report) error {
	topics, err := c.applicationTopics(ctx, b)
	if err != nil {
		return err
	}
	var hidden []string
	for _, topic := range topics {
		lags, err := c.absentLags(ctx, b, topic)
		if client.HasCode(err, wire.NoPermission) {
			hidden = append(hidden, topic)
		} else if err != nil {
			return err
		}
		for _, lag := range lags {
			report.Add(lag)
			report.Safe = false
		}
	}
	if len(hidden) > 0 {
		c.warn(fmt.Sprintf("this user may not see whether groups that only other brokers know have yet to read %s", someTopics(hidden)))
	}
	return nil
}

func (c *Cluster) absentLags(ctx context.Context, b *broker, topic string) (lags []drain.Item, err error) {
	_, groups, err := c.groups(ctx, topic)
	if client.HasCode(err, wire.NoTopic) { // It has just been deleted.
		return nil, nil
	}
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	known, err := b.groupsOf(ctx, topic)
	groups = slices.DeleteFunc(groups, func(group string) bool { return core.IsSystemGroup(group) || slices.Contains(known, group) })
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	held, _, err := describeShares(ctx, []*broker{b}, topic)
	if err != nil || held.Messages == 0 {
		return nil, err
	}
	for _, group := range groups {
		lags = append(lags, drain.Item{Kind: drain.Lag, Topic: topic, Group: group, Messages: held.Messages})
	}
	return lags, nil
}
