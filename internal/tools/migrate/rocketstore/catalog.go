package rocketstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

func (j *job) copyTopics(ctx context.Context) (err error) {
	for i, name := range slices.Sorted(maps.Keys(j.plans)) {
		j.progress("topics", float64(i)/float64(len(j.plans)))
		f := j.plans[name]
		if f.role != copied {
			continue
		}
		if f.target, err = j.target.Catalog().CreateTopic(ctx, name, j.queueCount(name), wire.AppendJSON(nil, j.topics.Table[name])); err != nil {
			return fmt.Errorf("topic %s: %w", name, err)
		}
		for id, q := range j.queues[name] {
			q.target = f.target.Queues()[id]
			if err := j.target.SkipTo(ctx, q.target, q.first); err != nil {
				return err
			}
		}
		j.report.Topics++
	}
	return ctx.Err()
}

func (j *job) copyGroups(ctx context.Context) error {
	table, err := groups.LoadConfigs(j.target.Store, store.MaxStateKeys, nil)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(j.groups.Table)) {
		config, err := groups.ParseConfig(j.groups.Table[name])
		if err != nil {
			err = j.lose("a group's settings", name, 1, err)
		} else if _, err = table.Put(ctx, config); err == nil {
			j.report.Groups++
		}
		if err != nil {
			return fmt.Errorf("config/subscriptionGroup.json: %w", err)
		}
	}
	return nil
}

func (j *job) copyOffsets(ctx context.Context) error {
	table, err := offsets.Load(ctx, j.target.Store, nil, nil)
	if err != nil {
		return err
	}
	for key, positions := range j.offsets.Table {
		topic, group, _ := strings.Cut(key, "@")
		for id, position := range positions {
			switch f := j.plans[topic]; {
			case isBookkeeping(topic):
			case f == nil || f.target == nil || id < 0 || id >= len(f.target.Queues()) || position < 0:
				j.note("consumer offsets without a queue were left out", key, 1)
			case record.CheckGroup(group) != nil:
				err = j.lose("a consumer offset", key, 1, record.CheckGroup(group))
			default:
				// RocketMQ would send a consumer that is beyond the end to the end.
				q := f.target.Queues()[id]
				err = table.Set(group, q, min(position, j.target.End(q)))
				j.report.Offsets++
			}
			if err != nil {
				return err
			}
		}
	}
	_, err = table.Save(ctx)
	return err
}
