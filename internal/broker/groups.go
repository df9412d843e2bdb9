package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Groups makes, changes, deletes and describes consumer groups, and lists the members of groups of either kind.
type Groups struct{ *state }

// Put lists a group, or replaces its settings.
func (g Groups) Put(ctx context.Context, user *auth.Principal, config *groups.Config) (Receipt, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return Receipt{}, err
	}
	receipt, err := g.settings.Put(ctx, config)
	if err != nil {
		return Receipt{}, err
	}
	g.invalidate(config.Name)
	// The retry topic only grows: queues taken out of its route would strand their messages.
	if t := g.topics.Find([]byte(record.RetryPrefix + config.Name)); t != nil && t.WriteQueues < config.RetryQueues {
		grown := t.Config
		grown.ReadQueues, grown.WriteQueues = max(t.ReadQueues, config.RetryQueues), config.RetryQueues
		_, err = g.topics.Put(ctx, t.Name(), grown)
	}
	return Receipt{write: receipt}, err
}

// Delete takes a group off the list. With its offsets go its request modes, and the topics of its redriven messages under POP, whose names RocketMQ's tools do not know.
func (g Groups) Delete(ctx context.Context, user *auth.Principal, group string, withOffsets bool) (Receipt, error) {
	if err := cmp.Or(user.Allow(auth.Administer, nil), checkGroupName(group)); err != nil {
		return Receipt{}, err
	}
	if g.config.isSlave() {
		return Receipt{}, errs.ErrIsSlave
	}
	if withOffsets {
		if err := g.deletePopRetryTopics(ctx, user, group); err != nil {
			return Receipt{}, err
		}
		if err := g.forgetRequestModes(ctx, group); err != nil {
			return Receipt{}, err
		}
		dropOffsets := func() { g.offsets.ForgetGroup(group, len(g.consumers.Members(group)) > 0) }
		if err := g.pop.ForgetGroup(ctx, group, dropOffsets); err != nil {
			return Receipt{}, err
		}
		if _, err := g.offsets.Save(ctx); err != nil {
			return Receipt{}, err
		}
	}
	receipt, err := g.settings.Delete(ctx, group)
	if err != nil {
		return Receipt{}, err
	}
	g.stats.Drop("", group)
	g.invalidate(group)
	return Receipt{write: receipt}, nil
}

func (g Groups) deletePopRetryTopics(ctx context.Context, user *auth.Principal, group string) error {
	for _, name := range g.offsets.Topics(group) { // It gets an offset in each such topic when that is made.
		if owner, origin, _ := record.SplitRetryTopic(name); owner == group && origin != "" {
			if err := Topics(g).Delete(ctx, user, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetRequestModes leaves the wait for the disk to the change that follows it.
func (g Groups) forgetRequestModes(ctx context.Context, group string) error {
	for _, t := range g.popTopics(group) {
		_, err := g.store.Catalog().ChangeState(ctx, t.Topic, store.Change{Key: popModeKeyPrefix + group, Delete: true})
		if err != nil && t.Err() == nil {
			return err
		}
	}
	return nil
}

// popTopics returns those in which a group's request mode is POP.
func (g Groups) popTopics(group string) []*topics.Topic {
	return slices.DeleteFunc(g.findAll(g.offsets.ReservedTopics(group)), func(t *topics.Topic) bool { return !g.requestMode(GroupTopic{group, t.Name()}).Pop })
}

// invalidate makes a change of a group's settings or offsets reach its fetches, the parked ones too.
func (g Groups) invalidate(group string) {
	g.generation.Add(1)
	g.pop.Invalidate(group)
	for _, m := range g.consumers.Members(group) {
		m.Conn.Consumer.waiting.interrupt()
	}
}

// Authorize is for a request about a group that a front end serves by itself. The topic may be empty.
func (Groups) Authorize(user *auth.Principal, group, topic string) error {
	err := user.Allow(auth.UseGroup, []byte(group))
	if err == nil && topic != "" {
		err = user.Allow(auth.Subscribe, []byte(topic))
	}
	return err
}

// Config returns a group's settings, which are the defaults for one that could be made.
func (g Groups) Config(user *auth.Principal, group string) (*groups.Config, error) {
	if err := cmp.Or(checkGroup(user, group), g.admitGroup(group)); err != nil {
		return nil, err
	}
	return g.settings.Get(group), nil
}

// GroupDetails are what a group's Config does not say.
type GroupDetails struct {
	// Exists says that it is listed or has offsets.
	Exists bool
	// PopTopics are those in which its request mode is POP, by name, as far as the user may know of them.
	PopTopics []string
}

// Details describes a group beyond its settings.
func (g Groups) Details(user *auth.Principal, group string) (GroupDetails, error) {
	if err := checkGroup(user, group); err != nil {
		return GroupDetails{}, err
	}
	d := GroupDetails{Exists: g.groupExists(group)}
	for _, t := range g.popTopics(group) {
		if user.MayList(t.Name()) {
			d.PopTopics = append(d.PopTopics, t.Name())
		}
	}
	slices.Sort(d.PopTopics)
	return d, nil
}

// IsSystemGroup reports whether a group is one of RocketMQ's built-in ones, or one of uringmq's own commands.
func IsSystemGroup(name string) bool { return isSystemGroup(name) }

// List returns the listed groups by name.
func (g Groups) List(user *auth.Principal) (map[string]*groups.Config, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return nil, err
	}
	return g.settings.All(), nil
}

// ClientIDs lists a group's members in the order by which they divide its queues.
// If there are none because the group cannot be made, the error says so.
func (g Groups) ClientIDs(user *auth.Principal, group string) ([]string, error) {
	if err := checkGroup(user, group); err != nil {
		return nil, err
	}
	if ids := g.consumers.ClientIDs(group); len(ids) > 0 {
		return ids, nil
	}
	return nil, g.admitGroup(group)
}

// An OnlineGroup is a group as its members' heartbeats show it.
type OnlineGroup struct {
	groups.Declaration
	// Members are in the order of their ids, the most recently seen of one id first.
	Members []Member
}

// Describe returns a consumer group, which has no members if it is offline.
func (g Groups) Describe(user *auth.Principal, group string) (OnlineGroup, error) {
	if err := checkGroup(user, group); err != nil {
		return OnlineGroup{}, err
	}
	return describe(g.consumers, group), nil
}

// SubscriptionsOf returns one member's own subscriptions, from which those of its group may differ.
func (g Groups) SubscriptionsOf(group *OnlineGroup, m Member) (own []groups.Subscription) {
	for _, s := range group.Subscriptions {
		if membership, ok := g.consumers.Membership(m.Conn, group.Group, s.Topic); ok {
			own = append(own, membership.Subscription)
		}
	}
	return own
}

// MembersToAsk returns a consumer group's members, for a front end that will ask them where they stand in a topic.
func (g Groups) MembersToAsk(user *auth.Principal, group, topic string) ([]Member, error) {
	if err := checkGroup(user, group); err != nil {
		return nil, err
	}
	if _, err := g.findTopic(user, auth.Subscribe, []byte(topic)); err != nil {
		return nil, err
	}
	return slices.CompactFunc(g.consumers.Members(group), func(a, b Member) bool { return a.ID == b.ID }), nil
}

// Member returns one consumer, for a front end that will pass an admin's request on to it.
func (g Groups) Member(user *auth.Principal, group, clientID string) (Client, error) {
	if err := cmp.Or(user.Allow(auth.Administer, nil), checkGroupName(group)); err != nil {
		return nil, err
	}
	for _, m := range g.consumers.Members(group) {
		if m.ID == clientID {
			return m.Conn.client, nil
		}
	}
	return nil, errs.Unreachable.Errorf("the consumer %q of group %s is not online", clientID, group)
}

// Producers returns the members of a producer group.
func (g Groups) Producers(user *auth.Principal, group string) ([]Member, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return nil, err
	}
	return g.producers.Members(group), nil
}

// AllProducers returns every producer group that has members.
func (g Groups) AllProducers(user *auth.Principal) ([]OnlineGroup, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return nil, err
	}
	return describeAll(g.producers), nil
}

func describe(registry *groups.Registry[*Session], group string) OnlineGroup {
	return OnlineGroup{registry.Describe(group), registry.Members(group)}
}

func describeAll(registry *groups.Registry[*Session]) (list []OnlineGroup) {
	for _, group := range registry.Names("") {
		list = append(list, describe(registry, group))
	}
	return list
}
