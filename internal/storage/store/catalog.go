package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// The limits of a store's catalog.
const (
	MaxTopicQueues = 1 << 17
	MaxQueues      = 1 << 19
	MaxStateKeys   = 1 << 21
	// maxSettingsSize bounds a topic's settings, and a key and value of state together.
	maxSettingsSize = 8 << 10
)

// The Catalog changes topics and the broker's state. The state is pairs of strings, which
// belong to one topic and are deleted with it or, where the topic is nil, belong to none.
//
// A change is a frame in the log, and takes effect when that frame is applied.
type Catalog struct {
	*core
	table    *catalogTable
	appender *appender
	// mu orders the changes, and keeps them out of a snapshot that is being written.
	mu wait.SlowLock
	// submitted is under mu.
	submitted submittedState
}

// CreateTopic returns the named topic, made durably if it does not exist.
func (c *Catalog) CreateTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return c.changeTopic(ctx, topicSpec{name, queues, settings}, func(*Topic) bool { return false })
}

// PutTopic is CreateTopic, except that a topic that exists takes the settings
// and grows to that many queues. It never loses queues.
func (c *Catalog) PutTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return c.changeTopic(ctx, topicSpec{name, queues, settings}, func(t *Topic) bool {
		return queues > len(t.Queues()) || !slices.Equal(settings, t.Settings())
	})
}

func (c *Catalog) changeTopic(ctx context.Context, spec topicSpec, outdated func(*Topic) bool) (t *Topic, err error) {
	switch err := record.CheckTopic(spec.name); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case spec.queues < 1 || spec.queues > MaxTopicQueues:
		return nil, invalid("a topic has 1 to %d queues, not %d", MaxTopicQueues, spec.queues)
	case len(spec.settings) > maxSettingsSize:
		return nil, invalid("the topic's settings have %d bytes, more than the limit of %d", len(spec.settings), maxSettingsSize)
	case spec.isExtended():
		if err := c.useExtendedFrames(); err != nil {
			return nil, err
		}
	}
	err = c.withLock(ctx, &c.mu, func() (err error) {
		if t, err = c.table.topic(spec.name); err == nil && !outdated(t) {
			return nil
		}
		id, err := c.table.idFor(spec)
		if err != nil {
			return err
		}
		err = c.commit(ctx, spec.frame(id), nil)
		t = c.table.topicByID(id)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// DeleteTopic durably deletes a topic with its messages and its state.
func (c *Catalog) DeleteTopic(ctx context.Context, name string) error {
	return c.withLock(ctx, &c.mu, func() error {
		t, err := c.table.topic(name)
		if err != nil {
			return err
		}
		return c.commit(ctx, control{kind: kindTopicDeleted, topic: t.id}, func() error {
			t.deleted.Store(true)
			return nil
		})
	})
}

// commit cannot be cancelled once the frame is in the log, because the next change must find this one applied.
func (c *Catalog) commit(ctx context.Context, frame control, order func() error) error {
	end, err := c.appender.appendControl(ctx, priorityControl, frame, order)
	if err != nil {
		return err
	}
	return c.pipeline.Sync(context.WithoutCancel(ctx), end)
}

// State returns a copy of the state that belongs to a topic or, given nil, to none.
func (c *Catalog) State(t *Topic) map[string]string { return c.table.stateOf(t) }

// StateValue returns one value of that state.
func (c *Catalog) StateValue(t *Topic, key string) (value string, ok bool) {
	return c.table.stateValue(t, key)
}

// ChangeState submits changes to the state that belongs to a topic or, given nil, to none.
func (c *Catalog) ChangeState(ctx context.Context, t *Topic, changes ...Change) (receipt Receipt, err error) {
	for _, change := range changes {
		if size := len(change.Key) + len(change.Value); size > maxSettingsSize {
			return Receipt{}, invalid("a key and its value have %d bytes, more than the limit of %d", size, maxSettingsSize)
		}
	}
	if err := c.table.checkStateRoom(t, changes...); err != nil {
		return Receipt{}, err
	}
	var checkTopic func() error
	if t != nil {
		checkTopic = t.Err
	}
	for _, frame := range stateFrames(t.idOrZero(), changes) {
		err = c.withLock(ctx, &c.mu, func() (err error) {
			receipt.end, err = c.appender.appendControl(ctx, priorityControl, frame, checkTopic)
			return err
		})
		if err != nil {
			return Receipt{}, err
		}
	}
	return receipt, nil
}
