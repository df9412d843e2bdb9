package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/explain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// Explain asks every broker of a topic what has become of the messages with a key or an id. The group may be empty.
func (c *Cluster) Explain(ctx context.Context, topic, key, group string) ([]explain.Story, error) {
	brokers, err := c.brokersOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	var found, guesses []explain.Story
	var unknownGroup error
	for _, b := range brokers {
		stories, err := b.explain(ctx, topic, key, group)
		switch {
		case client.HasCode(err, wire.UnknownRequest):
			c.warn(fmt.Sprintf("broker %q cannot explain its messages, so they are left out: try uringmq find", b.name))
		case client.HasCode(err, wire.NoGroup):
			unknownGroup = err
		case err != nil:
			return nil, err
		case len(stories) >= explain.MaxStories:
			c.warn(fmt.Sprintf("broker %q may have older messages with that key: name one by the id that uringmq find shows", b.name))
		}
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
	case len(found) > 0:
		slices.SortStableFunc(found, func(a, b explain.Story) int { return a.StoreTime.Compare(b.StoreTime) })
		return found, nil
	case len(guesses) > 0:
		return guesses, nil
	}
	return nil, unknownGroup
}

func (b *broker) explain(ctx context.Context, topic, key, group string) (stories []explain.Story, err error) {
	response, err := b.do(ctx, request(wire.ExplainMessage, client.Fields{"topic": topic, "key": key, "consumerGroup": group}))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(response.Body, &stories); err != nil {
		return nil, fmt.Errorf("broker %q: its response cannot be read: %w", b.name, err)
	}
	return stories, nil
}

// mayHaveIssued goes by the port alone, since a route may give a broker's host by another name.
func (b *broker) mayHaveIssued(offsetID string) bool {
	host, _, ok := record.ParseOffsetID(offsetID)
	return ok && strings.HasSuffix(b.address, fmt.Sprint(":", host.Port()))
}
