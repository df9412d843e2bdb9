package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Explain asks every broker of a topic what has become of the messages with a key or an id. The group may be empty.
// The stories end with one in the state explain.Unanswered for each broker that has not told. It fails if none has.
func (c *Cluster) Explain(ctx context.Context, topic, key, group string) ([]explain.Story, error) {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	unanswered, err := c.masterlessStories(ctx, topic)
	if err != nil {
		return nil, err
	}
	var found, guesses []explain.Story
	var failure, unknownGroup error
	var told, lackGroup int
	for _, b := range brokers {
		stories, err := b.explain(ctx, topic, key, group)
		if client.HasCode(err, wire.NoGroup) { // It may have the message all the same.
			unknownGroup, lackGroup = err, lackGroup+1
			stories, err = b.explainToNewcomer(ctx, topic, key, group)
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			failure, unanswered = errors.Join(failure, explainOwnRequest(err)), append(unanswered, explain.NoAnswer(topic, b.name, explainOwnRequest(err)))
			continue
		case len(stories) >= explain.MaxStories:
			c.warn(fmt.Sprintf("broker %q may have older messages with that key: name one by the id that uringmq find shows", b.name))
		}
		told++
		for _, story := range stories {
			if story.UniqueKey != "" || !story.StoreTime.IsZero() {
				found = append(found, story)
			} else if story.ID == "" || b.mayHaveIssued(story.ID) {
				guesses = append(guesses, story)
			}
		}
	}
	// What one broker lacks is no news if another has it.
	switch {
	case told == 0:
		return nil, failure
	case lackGroup == told && len(unanswered) == 0:
		return nil, unknownGroup
	case len(found) > 0:
		slices.SortStableFunc(found, func(a, b explain.Story) int { return a.StoreTime.Compare(b.StoreTime) })
		return append(found, unanswered...), nil
	}
	return append(guesses, unanswered...), nil
}

// masterlessStories stand for those of a topic's brokers that cannot be asked.
func (c *Cluster) masterlessStories(ctx context.Context, topic string) (stories []explain.Story, err error) {
	if len(c.masterless) == 0 {
		return nil, nil
	}
	route, err := routeOf(ctx, c.names, topic)
	for _, b := range c.masterless {
		if routesToAny(route, []*broker{b}) {
			stories = append(stories, explain.NoAnswer(topic, b.name, fmt.Errorf("broker %q has no master", b.name)))
		}
	}
	return stories, err
}

func (b *broker) explain(ctx context.Context, topic, key, group string) ([]explain.Story, error) {
	return decode[[]explain.Story](b.do(ctx, request(wire.ExplainMessage, client.Fields{"topic": topic, "key": key, "consumerGroup": group})))
}

// explainToNewcomer is explain for a group that the broker does not know.
func (b *broker) explainToNewcomer(ctx context.Context, topic, key, group string) ([]explain.Story, error) {
	stories, err := b.explain(ctx, topic, key, "")
	for i := range stories {
		s := &stories[i]
		s.Groups, s.MoreGroups = []explain.Fate{}, 0
		if s.State == explain.Stored {
			s.Groups = append(s.Groups, explain.NeverCame(group))
		}
	}
	return stories, err
}

// mayHaveIssued goes by the port alone, since a route may give a broker's host by another name.
func (b *broker) mayHaveIssued(offsetID string) bool {
	host, _, ok := record.ParseOffsetID(offsetID)
	return ok && strings.HasSuffix(b.address, fmt.Sprint(":", host.Port()))
}
