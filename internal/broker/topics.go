package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Topics makes, changes, deletes and describes topics.
type Topics struct{ *state }

// A TopicChange makes a topic, or replaces its settings.
type TopicChange struct {
	Name string
	// Config's attributes are added to those that the topic has, once RemoveAttributes are gone from them.
	topics.Config
	RemoveAttributes []string
}

// Check rejects a change that no broker would take.
func (c *TopicChange) Check() error {
	policy, hasPolicy := c.Attributes["cleanup.policy"]
	switch {
	case c.ReadQueues < 0 || c.WriteQueues < 0:
		return errs.Invalid.Errorf("the number of queues cannot be negative")
	case c.Perm&^(topics.PermRead|topics.PermWrite|topics.PermInherit) != 0:
		return errs.Invalid.Errorf("perm is %d: it must be 0 to 7", c.Perm)
	case hasPolicy && !strings.EqualFold(policy, "DELETE"):
		return errs.Invalid.Errorf("cleanup.policy %q is not supported: only DELETE is", policy)
	}
	return errs.Invalid.Wrap(record.CheckTopic(c.Name))
}

// Put applies a change durably.
func (t Topics) Put(ctx context.Context, user *auth.Principal, change *TopicChange) error {
	if err := cmp.Or(user.Allow(auth.Administer, nil), change.Check()); err != nil {
		return err
	}
	config, queues := change.Config, 0
	config.Attributes = map[string]string{}
	if old := t.topics.Find([]byte(change.Name)); old != nil {
		maps.Copy(config.Attributes, old.Attributes)
		queues = len(old.Queues())
		if err := t.offsets.CheckGrowth(old.Topic, min(max(config.ReadQueues, config.WriteQueues), store.MaxTopicQueues)-queues); err != nil {
			return err
		}
	}
	for _, name := range change.RemoveAttributes {
		delete(config.Attributes, name)
	}
	maps.Copy(config.Attributes, change.Attributes)
	topic, err := t.topics.Put(ctx, change.Name, config)
	switch {
	case err != nil:
	case queues == 0:
		t.offsets.AfterCreation(topic.Topic)
	case queues < len(topic.Queues()):
		t.offsets.Extend(topic.Topic, topic.Queues()[queues:])
	}
	return err
}

// Delete durably deletes a topic with its messages. It succeeds for one that does not exist, as tools expect.
func (t Topics) Delete(ctx context.Context, user *auth.Principal, name string) error {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return err
	}
	if topic := t.topics.Find([]byte(name)); topic != nil && !t.config.isSlave() {
		if err := t.offsets.BeforeDeletion(topic.Topic, t.consumersOf(topic.Topic)); err != nil {
			return errs.NoMemory.Wrap(err)
		}
		if _, err := t.offsets.Save(ctx); err != nil {
			return err
		}
	}
	deleted, err := t.topics.Delete(ctx, name)
	if deleted != nil {
		t.offsets.ForgetTopic(deleted.Topic)
		t.stats.Drop(name, "")
		t.generation.Add(1)
	}
	return err
}

// groupsOf lists, in order, the applications' groups that may have a position in a topic: by their offsets, heartbeats or fetches.
func (s *state) groupsOf(topic *store.Topic) []string {
	names := slices.Concat(s.offsets.Groups(topic), s.consumers.Names(topic.Name()), s.stats.Groups(topic.Name()))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), isSystemGroup)
}

// consumersOf is groupsOf with a broadcast group's members in its place.
func (t Topics) consumersOf(topic *store.Topic) (consumers []offsets.Consumer) {
	for _, group := range t.groupsOf(topic) {
		if !t.consumers.Mode(group).IsBroadcast() {
			consumers = append(consumers, offsets.Consumer{Group: group})
			continue
		}
		for _, id := range t.consumers.ClientIDs(group) {
			consumers = append(consumers, offsets.Consumer{Group: group, Member: id})
		}
	}
	return consumers
}

// Config returns the settings of a topic that has a route. Some of those store nothing.
func (t Topics) Config(user *auth.Principal, name string) (topics.Config, error) {
	if err := user.Allow(auth.Describe, []byte(name)); err != nil {
		return topics.Config{}, err
	}
	config, ok := t.topics.Config([]byte(name))
	if !ok {
		return config, errs.TopicNotFound.Errorf("topic %q does not exist", name)
	}
	return config, nil
}

// List returns the settings of every topic that has a route.
func (t Topics) List(user *auth.Principal) (map[string]topics.Config, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return nil, err
	}
	return t.topics.Configs(), nil
}

// SystemNames lists the topics that consoles set apart from applications' own.
func (t Topics) SystemNames(user *auth.Principal) ([]string, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return nil, err
	}
	return t.topics.SystemNames(), nil
}

// Groups lists the groups that subscribe to a topic now, or have offsets in it.
func (t Topics) Groups(user *auth.Principal, name string) ([]string, error) {
	if err := cmp.Or(user.Allow(auth.Subscribe, []byte(name)), user.Allow(auth.ListGroups, nil)); err != nil {
		return nil, err
	}
	names := t.consumers.Names(name)
	if topic := t.topics.Find([]byte(name)); topic != nil {
		names = append(names, t.offsets.Groups(topic.Topic)...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// TopicStats describe a topic's queues, by id.
type TopicStats struct {
	Queues []QueueStats
	// Rate is the messages a second that it took in the last minute.
	Rate float64
}

// QueueStats say what a queue holds.
type QueueStats struct {
	Oldest, End int64
	// Updated is the store time of its last message, or 0.
	Updated int64
}

// Stats reads the last message of each queue.
func (t Topics) Stats(ctx context.Context, user *auth.Principal, name string, buffers ReadBuffers) (TopicStats, error) {
	config, err := t.Config(user, name)
	figures := TopicStats{Queues: make([]QueueStats, max(config.ReadQueues, config.WriteQueues))}
	topic := t.topics.Find([]byte(name))
	if err != nil || topic == nil { // It may have only a route.
		return figures, err
	}
	figures.Rate = topic.Puts.MessageRate(stats.Minute, time.Now())
	for id, q := range topic.Queues()[:min(len(figures.Queues), len(topic.Queues()))] {
		s := &figures.Queues[id]
		if s.Oldest, s.End, err = q.Bounds(ctx); err != nil {
			return figures, err
		}
		if s.Updated, err = storeTimeAt(ctx, q, s.End-1, buffers); err != nil {
			return figures, err
		}
	}
	return figures, nil
}
