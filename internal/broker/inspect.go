package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// This file shows one topic or group of an Inventory more closely, under the same rights, and with no sync either.

// A TopicDetail is a topic with its settings. Its summary leaves out the groups.
type TopicDetail struct {
	TopicSummary
	Config topics.Config
}

// Inspect describes a topic.
func (t Topics) Inspect(user *auth.Principal, name string) (TopicDetail, error) {
	topic, err := t.findVisibleTopic(user, name)
	if err != nil {
		return TopicDetail{}, err
	}
	return TopicDetail{summarizeTopic(topic, time.Now()), topic.Config}, nil
}

// InspectQueues describes up to count of a topic's queues, from the id first on, and counts them all.
// Unless group is empty, they show where that stands.
func (t Topics) InspectQueues(user *auth.Principal, name, group string, first, count int) (queues []QueueLag, total int, err error) {
	if group != "" {
		if err := cmp.Or(maySee(user, auth.UseGroup, group), checkGroupName(group)); err != nil {
			return nil, 0, err
		}
	}
	topic, err := t.findVisibleTopic(user, name)
	if err != nil {
		return nil, 0, err
	}
	all := topic.Queues()
	for _, q := range all[min(first, len(all)):min(first+count, len(all))] {
		l := QueueLag{Queue: q}
		if group != "" {
			l = Groups(t).queueLag(group, q)
		}
		l.Oldest, l.End = knownBounds(q)
		queues = append(queues, l)
	}
	return queues, len(all), nil
}

func (s *state) findVisibleTopic(user *auth.Principal, name string) (*topics.Topic, error) {
	if err := maySee(user, auth.Describe, name); err != nil {
		return nil, err
	}
	return s.findTopic(auth.Root, auth.Describe, []byte(name))
}

// knownBounds is Queue.Bounds without a sync. If the queue's files cannot be read, expired messages count too.
func knownBounds(q *store.Queue) (oldest, end int64) {
	oldest, _ = q.Oldest()
	return oldest, max(q.Visible(), oldest)
}

// A GroupDetail is a consumer group with its settings and members.
type GroupDetail struct {
	Config *groups.Config
	Mode   groups.Mode
	// Members have one entry for each client id, and are sorted by that.
	Members []Member
	// Filters are those on the topics that the user may list.
	Filters []groups.FilterCount
}

// Inspect describes a group. The metrics name neither members nor filters, so it needs the right to the group itself.
func (g Groups) Inspect(user *auth.Principal, name string) (GroupDetail, error) {
	if err := checkGroup(user, name); err != nil {
		return GroupDetail{}, err
	}
	detail := GroupDetail{Config: g.settings.Get(name), Mode: g.consumers.Mode(name), Members: distinct(g.consumers.Members(name))}
	if len(detail.Members) == 0 && !g.settings.Has(name) {
		return GroupDetail{}, errs.GroupNotFound.Errorf("group %s does not exist", name)
	}
	detail.Filters = slices.DeleteFunc(g.consumers.Filters(name), func(f groups.FilterCount) bool { return !user.MayList(f.Topic) })
	return detail, nil
}

// distinct drops the older connections of a client that has reconnected.
func distinct(members []Member) []Member {
	return slices.CompactFunc(slices.Clone(members), func(a, b Member) bool { return a.ID == b.ID })
}
