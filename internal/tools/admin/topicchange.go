package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func (c *Cluster) surveyTopic(ctx context.Context, topic string, scope Scope) ([]*broker, []*topicConfig, error) {
	if c.ownTopics[topic] {
		return nil, nil, fmt.Errorf("the topic name %s is reserved for the route of a broker or a cluster", topic)
	}
	return survey(ctx, c, scope, func(ctx context.Context, b *broker) (*topicConfig, error) { return b.topicConfig(ctx, topic) })
}

// CreateTopic makes a topic on the brokers that lack it. Settings that are not named are those that it has on another broker, if any.
// It fails if the topic exists with other settings than the named ones.
func (c *Cluster) CreateTopic(ctx context.Context, topic string, s TopicSettings, scope Scope) ([]Outcome, error) {
	brokers, configs, err := c.surveyTopic(ctx, topic, scope)
	if err != nil {
		return nil, err
	}
	for i, old := range configs {
		if old == nil {
			continue
		}
		if changes := differences(old.settings(), old.with(s).settings()); changes != nil {
			return nil, fmt.Errorf("topic %s exists on broker %q with other settings; uringmq topic alter would change %s", topic, brokers[i].name, strings.Join(changes, ", "))
		}
	}
	model := cmp.Or(configs...)
	if model == nil {
		if model, err = c.configElsewhere(ctx, topic, brokers[0].cluster); err != nil {
			return nil, err
		}
	}
	config := cmp.Or(model, &topicConfig{Config: topics.Plain(DefaultQueues)}).with(s)

	var done outcomes
	made := map[string]topicConfig{}
	for i, b := range brokers {
		done.add(Outcome{Broker: b.name}, func(o *Outcome) error {
			if configs[i] != nil {
				return nil
			}
			if err := b.putTopic(context.WithoutCancel(ctx), topic, config, nil); err != nil {
				return err
			}
			made[b.name] = config
			o.did(Created, differences(nil, config.settings())...)
			return nil
		})
	}
	c.awaitQueues(ctx, topic, made)
	return done, done.err()
}

// configElsewhere returns a topic's settings on the first of a cluster's brokers that has it and responds, or nil.
func (c *Cluster) configElsewhere(ctx context.Context, topic, cluster string) (*topicConfig, error) {
	route, err := routeOf(ctx, c.names, topic)
	for _, b := range c.brokers {
		if b.cluster != cluster || !routesToAny(route, []*broker{b}) {
			continue
		}
		if config, _ := b.topicConfig(ctx, topic); config != nil { // It may be the one that the scope was to leave out.
			return config, nil
		}
	}
	return nil, err
}

// AlterTopic changes the named settings on the brokers that have the topic.
//
// Queues that a lower count takes away stay readable for as long as somebody has yet to consume what they hold, unless force is set.
func (c *Cluster) AlterTopic(ctx context.Context, topic string, s TopicSettings, scope Scope, force bool) ([]Outcome, error) {
	brokers, configs, err := c.surveyTopic(ctx, topic, scope)
	if err != nil {
		return nil, err
	}
	if cmp.Or(configs...) == nil {
		return nil, fmt.Errorf("topic %s does not exist", topic)
	}
	var done outcomes
	altered := map[string]topicConfig{}
	for i, b := range brokers {
		if configs[i] == nil {
			continue
		}
		done.add(Outcome{Broker: b.name}, func(o *Outcome) error {
			a := alteration{Cluster: c, broker: b, topic: topic, config: *configs[i]}
			err := a.apply(context.WithoutCancel(ctx), configs[i].with(s), force)
			if changes := differences(configs[i].settings(), a.config.settings()); changes != nil {
				altered[b.name] = a.config
				o.did(Altered, changes...)
				a.warnOfEffects(*configs[i])
			}
			return err
		})
	}
	c.awaitQueues(ctx, topic, altered)
	return done, done.err()
}

// An alteration changes a topic on one broker.
type alteration struct {
	*Cluster
	broker *broker
	topic  string
	// config is what the broker has.
	config topicConfig
}

func (a *alteration) put(ctx context.Context, config topicConfig) error {
	if differences(a.config.settings(), config.settings()) == nil {
		return nil
	}
	err := a.broker.putTopic(ctx, a.topic, config, a.config.Attributes)
	if err == nil {
		a.config = config
	}
	return err
}

func (a *alteration) apply(ctx context.Context, wanted topicConfig, force bool) error {
	if wanted.ReadQueues >= a.config.ReadQueues {
		return a.put(ctx, wanted)
	}
	draining := wanted
	draining.ReadQueues = a.config.ReadQueues
	queues, _, err := a.broker.contents(ctx, a.topic)
	if err != nil {
		return err
	}
	leaving := queues[min(wanted.ReadQueues, len(queues)):]
	unread, err := a.unreadIn(ctx, leaving)
	if err != nil {
		return err
	}
	if unread == "" || force {
		if err := a.put(ctx, wanted); err != nil {
			return err
		}
		// Producers keep their routes for a while, so a send may have come between the look and the change.
		late, err := a.arrivedIn(ctx, leaving)
		if err != nil {
			return fmt.Errorf("a last message may have reached the queues that were taken away: %w", err)
		}
		unread = cmp.Or(unread, late)
	}
	switch which := fmt.Sprintf("on broker %q, the queues from %d on", a.broker.name, wanted.ReadQueues); {
	case unread == "":
	case force:
		a.warn(fmt.Sprintf("%s are out of consumers' reach, although %s; raising --queues brings them back", which, unread))
	default:
		if err := a.put(ctx, draining); err != nil {
			return fmt.Errorf("%s must stay readable, since %s: %w", which, unread, err)
		}
		a.warn(fmt.Sprintf("%s are closed to producers but stay readable, since %s; run this again once they are consumed, or add --force", which, unread))
	}
	return nil
}

// unreadIn says what consumers would miss without the topic's last queues, or nothing.
func (a *alteration) unreadIn(ctx context.Context, leaving []Queue) (string, error) {
	var stored int64
	for _, q := range leaving {
		stored += q.Messages
	}
	if stored == 0 {
		return a.pending(ctx)
	}
	groups, err := a.broker.groupsOf(ctx, a.topic)
	if err != nil {
		return "", err
	}
	if len(groups) == 0 {
		return fmt.Sprintf("no group has consumed their %s", Count(stored, "message")), nil
	}
	for _, group := range groups {
		lags, err := a.broker.lags(ctx, group, a.topic)
		if err != nil {
			return "", err
		}
		var unread int64
		for _, q := range lags {
			if q.Queue >= leaving[0].Queue {
				unread += q.Lag
			}
		}
		if unread > 0 {
			return fmt.Sprintf("group %s has yet to consume %s there", group, Count(unread, "message")), nil
		}
	}
	return a.pending(ctx)
}

// pending is unreadIn for the messages that have yet to enter their queues.
func (a *alteration) pending(ctx context.Context) (string, error) {
	_, others, err := a.broker.contents(ctx, a.topic)
	switch {
	case err != nil:
		return "", err
	case others == nil:
		return "the broker does not say whether timers or transactions are still to enter them", nil
	case others.Timers+others.Transactions > 0:
		return fmt.Sprintf("%s and %s may yet enter them", Count(others.Timers, "pending timer"), Count(others.Transactions, "undecided transaction")), nil
	}
	return "", nil
}

// arrivedIn is unreadIn for the messages that have come since the queues were described.
func (a *alteration) arrivedIn(ctx context.Context, queues []Queue) (string, error) {
	// A message stops being pending before it is in its queue, so the ends are read last.
	if pending, err := a.pending(ctx); pending != "" || err != nil {
		return pending, err
	}
	for _, q := range queues {
		end, err := a.broker.offset(ctx, q.queue().Request(wire.GetMaxOffset))
		if err != nil {
			return "", err
		}
		if end > q.End {
			return "messages are still arriving there", nil
		}
	}
	return "", nil
}

func (a *alteration) warnOfEffects(old topicConfig) {
	if old.Perm&^a.config.Perm&topics.PermRead != 0 {
		a.warn(fmt.Sprintf("on broker %q, no consumer gets the topic's messages until it is readable again", a.broker.name))
	}
	if isOrdered := a.config.Order || a.config.Attributes[typeAttribute] == "FIFO"; isOrdered && old.WriteQueues != a.config.WriteQueues {
		a.warn(fmt.Sprintf("on broker %q, keys now map to other queues, so a key's new messages may overtake its unread ones", a.broker.name))
	}
}

// Count spells a number of things.
func Count(n int64, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(n) + " " + thing
}
