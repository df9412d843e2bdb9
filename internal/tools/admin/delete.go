package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A LossKind is a kind of thing that a deletion loses.
type LossKind string

// The kinds of loss.
const (
	LostMessages LossKind = "messages"
	// LostUnread are those of them that one group has yet to consume.
	LostUnread       LossKind = "unread"
	LostTimers       LossKind = "pending_timers"
	LostTransactions LossKind = "undecided_transactions"
	// LostOffsets counts the messages that a group has yet to consume from its offsets in a topic.
	LostOffsets     LossKind = "offsets"
	LostRetries     LossKind = "retries"
	LostDeadLetters LossKind = "dead_letters"
	// LostUncounted stands for what a broker does not count, or the user may not see.
	LostUncounted LossKind = "uncounted"
)

// A Loss is one thing that a deletion loses.
type Loss struct {
	Kind  LossKind `json:"kind"`
	Topic string   `json:"topic,omitempty"`
	Group string   `json:"group,omitempty"`
	Count int64    `json:"count"`
}

// A Deletion is the plan for deleting a topic or a group. It has changed nothing until it is given to Delete.
type Deletion struct {
	Topic   string   `json:"topic,omitempty"`
	Group   string   `json:"group,omitempty"`
	Brokers []string `json:"brokers"`
	Losses  []Loss   `json:"losses"`

	scope []*broker
	// having are those of the scope that have something to delete.
	having []*broker
	// topics has those that go, by broker. The one by which a second run finds the others is last.
	topics map[*broker][]string
	// routes has them for all brokers.
	routes []string
}

func (d *Deletion) lose(kind LossKind, topic, group string, count int64) {
	if count > 0 || kind == LostOffsets || kind == LostUncounted {
		d.Losses = append(d.Losses, Loss{kind, topic, group, count})
	}
}

// include adds a topic on the brokers that have it.
func (d *Deletion) include(ctx context.Context, topic string) (*TopicDescription, []*broker, error) {
	contents, having, err := describeShares(ctx, d.scope, topic)
	for _, b := range having {
		d.topics[b] = append(d.topics[b], topic)
	}
	d.routes = append(d.routes, topic)
	return contents, having, err
}

// PlanTopicDeletion counts what would be lost with a topic, and with its groups' redriven messages under POP.
func (c *Cluster) PlanTopicDeletion(ctx context.Context, topic string, scope Scope) (*Deletion, error) {
	brokers, configs, err := c.surveyTopic(ctx, topic, scope)
	if err != nil {
		return nil, err
	}
	// An earlier run may have left only a route.
	if cmp.Or(configs...) == nil && !c.isRouted(ctx, topic, brokers) {
		return nil, fmt.Errorf("topic %s does not exist", topic)
	}
	d := &Deletion{Topic: topic, Losses: []Loss{}, scope: brokers, topics: map[*broker][]string{}}
	contents, having, err := d.include(ctx, topic)
	if err != nil {
		return nil, err
	}
	groups, err := c.consumersOf(ctx, having, topic)
	if err != nil {
		return nil, err
	}
	d.having, d.Brokers = having, namesOf(having)
	d.lose(LostMessages, topic, "", contents.Messages)
	for _, g := range groups {
		if g.Topic == topic && !g.Broadcast {
			d.lose(LostUnread, topic, g.Group, g.Lag)
		}
	}
	if contents.Timers == nil {
		d.lose(LostUncounted, topic, "", 0)
	} else {
		d.lose(LostTimers, topic, "", *contents.Timers)
		d.lose(LostTransactions, topic, "", *contents.Transactions)
	}
	for _, g := range groups {
		if g.Topic != topic {
			d.lose(LostRetries, g.Topic, g.Group, g.Lag)
			if _, _, err := d.include(ctx, g.Topic); err != nil {
				return nil, err
			}
		} else if !g.Uncommitted {
			d.lose(LostOffsets, topic, g.Group, g.Lag)
		}
	}
	for _, topics := range d.topics {
		slices.Reverse(topics)
	}
	return d, nil
}

// PlanGroupDeletion counts what would be lost with a group, its offsets, and its retry and dead-letter topics.
// It fails for a group that has members, whose next heartbeat would make it again.
func (c *Cluster) PlanGroupDeletion(ctx context.Context, group string, scope Scope) (*Deletion, error) {
	brokers, findings, err := c.surveyGroup(ctx, group, GroupSettings{}, scope)
	if err != nil {
		return nil, err
	}
	contents, err := c.describeGroup(ctx, brokers, group)
	if err != nil {
		return nil, err
	}
	if members := contents.Members; len(members) > 0 {
		return nil, fmt.Errorf("group %s has %s, such as %q at %s: stop its consumers first", group, Count(int64(len(members)), "member"), members[0].ID, members[0].Address)
	}
	d := &Deletion{Group: group, Losses: []Loss{}, scope: brokers, topics: map[*broker][]string{}}
	for _, t := range contents.Topics {
		if !isRetryTopicOf(group, t.Topic) {
			d.lose(LostOffsets, t.Topic, group, t.Lag)
		}
	}
	retries, err := c.includeOwnTopics(ctx, d)
	if err != nil {
		return nil, err
	}
	for i, b := range brokers {
		offsets, err := b.progress(ctx, group, "") // They can outlast the group's settings.
		if err != nil {
			return nil, err
		}
		if findings[i].config != nil || len(d.topics[b])+len(offsets) > 0 {
			d.having, d.Brokers = append(d.having, b), append(d.Brokers, b.name)
		}
	}
	if d.having == nil {
		return nil, fmt.Errorf("group %s does not exist", group)
	}
	d.lose(LostRetries, "", group, retries+*cmp.Or(contents.PendingRetries, new(int64)))
	d.lose(LostDeadLetters, "", group, *cmp.Or(contents.DeadLetters, new(int64)))
	if contents.PendingRetries == nil || contents.DeadLetters == nil {
		d.lose(LostUncounted, "", group, 0)
	}
	return d, nil
}

// includeOwnTopics adds a group's retry and dead-letter topics, and what other groups would lose with them.
// It counts the due retries anew, since the group's lag leaves out the topics in which it has no offset.
func (c *Cluster) includeOwnTopics(ctx context.Context, d *Deletion) (retries int64, err error) {
	own := []string{record.RetryPrefix + d.Group, record.DeadLetterPrefix + d.Group}
	for _, b := range d.scope {
		names, err := b.allTopics(ctx)
		if err != nil {
			return 0, err
		}
		own = append(own, slices.DeleteFunc(names, func(name string) bool { return !isRetryTopicOf(d.Group, name) || slices.Contains(own, name) })...)
	}
	for _, topic := range own {
		_, having, err := d.include(ctx, topic)
		if err != nil {
			return 0, err
		}
		if isRetryTopicOf(d.Group, topic) {
			lags, _, err := c.groupLags(ctx, having, d.Group, topic)
			if err != nil {
				return 0, err
			}
			for _, q := range lags {
				retries += q.Lag
			}
		}
		readers, err := c.consumersOf(ctx, having, topic)
		if err != nil {
			return 0, err
		}
		for _, r := range readers {
			if r.Group != d.Group && r.Group != redriveGroup {
				d.lose(LostOffsets, topic, r.Group, r.Lag)
			}
		}
	}
	return retries, nil
}

// Delete carries out a plan on the brokers, and then on every name server.
func (c *Cluster) Delete(ctx context.Context, d *Deletion) ([]Outcome, error) {
	ctx = context.WithoutCancel(ctx)
	var done outcomes
	var cleared []*broker
	for _, b := range d.scope {
		if !slices.Contains(d.having, b) {
			cleared = append(cleared, b)
			continue
		}
		done.add(Outcome{Broker: b.name}, func(o *Outcome) error {
			err := b.delete(ctx, d, o)
			if err == nil {
				cleared = append(cleared, b)
			}
			return err
		})
	}
	if len(cleared) == 0 || d.Group != "" && len(d.topics) == 0 {
		return done, done.err()
	}
	for _, address := range c.namesrvAddresses() {
		done.add(Outcome{Namesrv: address}, func(o *Outcome) error {
			return c.withNamesrv(ctx, address, func(names *client.Conn) error {
				for _, topic := range d.routes {
					if err := dropRoute(ctx, names, topic, cleared); err != nil {
						return err
					}
				}
				o.did(Deleted, "routes to "+strings.Join(namesOf(cleared), ","))
				return nil
			})
		})
	}
	return done, done.err()
}

// delete takes the group last, so that a second run still finds it.
func (b *broker) delete(ctx context.Context, d *Deletion, o *Outcome) error {
	for _, topic := range d.topics[b] {
		if _, err := b.do(ctx, request(wire.DeleteTopic, client.Fields{"topic": topic})); err != nil {
			return err
		}
		o.did(Deleted, "topic "+topic)
	}
	if d.Group == "" {
		return nil
	}
	_, err := b.do(ctx, request(wire.DeleteGroup, client.Fields{"groupName": d.Group, "cleanOffset": "true"}))
	if err == nil {
		o.did(Deleted, "group "+d.Group)
	}
	return err
}
