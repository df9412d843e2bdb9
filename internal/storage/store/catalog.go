package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// maxControlPayload is where a list is cut into another frame. With one more
// item, it still fits in the smallest segment's batch.
const maxControlPayload = 8 << 10

// CreateTopic returns the named topic, made durably if it does not exist.
func (s *Store) CreateTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return s.changeTopic(ctx, topicSpec{name, queues, settings}, func(*Topic) bool { return false })
}

// PutTopic is CreateTopic, except that a topic that exists takes the settings
// and grows to that many queues. It never loses queues.
func (s *Store) PutTopic(ctx context.Context, name string, queues int, settings []byte) (*Topic, error) {
	return s.changeTopic(ctx, topicSpec{name, queues, settings}, func(t *Topic) bool {
		return queues > len(t.Queues()) || !slices.Equal(settings, t.Settings())
	})
}

func (s *Store) changeTopic(ctx context.Context, spec topicSpec, outdated func(*Topic) bool) (t *Topic, err error) {
	switch err := record.CheckTopic(spec.name); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case spec.queues < 1 || spec.queues > MaxTopicQueues:
		return nil, invalid("a topic has 1 to %d queues, not %d", MaxTopicQueues, spec.queues)
	case len(spec.settings) > MaxSettingsSize:
		return nil, invalid("the topic's settings have %d bytes, more than the limit of %d", len(spec.settings), MaxSettingsSize)
	}
	err = s.withLock(ctx, &s.controlMu, func() error {
		s.catalog.mu.RLock()
		id, total := s.catalog.lastID+1, s.catalog.queues+spec.queues
		t = s.catalog.byName[spec.name]
		s.catalog.mu.RUnlock()
		if t != nil {
			if !outdated(t) {
				return nil
			}
			id, total = t.id, total-len(t.Queues())
		}
		if total > MaxQueues {
			return invalid("the store would have %d queues, more than the limit of %d", total, MaxQueues)
		}
		err := s.commitControl(ctx, spec.frame(id), func(int64) error { return nil })
		t = s.topicByID(id)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// DeleteTopic durably deletes a topic with its messages and its state.
func (s *Store) DeleteTopic(ctx context.Context, name string) error {
	return s.withLock(ctx, &s.controlMu, func() error {
		t, err := s.Topic(name)
		if err != nil {
			return err
		}
		return s.commitControl(ctx, control{kind: kindTopicDeleted, topic: t.id}, func(int64) error {
			t.deleted.Store(true)
			return nil
		})
	})
}

// ChangeState submits changes to the broker's state: to that which goes with a
// topic and is deleted with it or, given nil, to that which goes with none.
func (s *Store) ChangeState(ctx context.Context, t *Topic, changes ...Change) (ticket Receipt, err error) {
	for _, c := range changes {
		if size := len(c.Key) + len(c.Value); size > MaxSettingsSize {
			return Receipt{}, invalid("a key and its value have %d bytes, more than the limit of %d", size, MaxSettingsSize)
		}
	}
	if err := s.checkStateRoom(t, changes); err != nil {
		return Receipt{}, err
	}
	for _, frame := range stateFrames(t.idOrZero(), changes) {
		err = s.withLock(ctx, &s.controlMu, func() (err error) {
			ticket.end, err = s.appendControl(ctx, flush.Control, frame, func(int64) error {
				if t == nil {
					return nil
				}
				return t.Err()
			})
			return err
		})
		if err != nil {
			return Receipt{}, err
		}
	}
	return ticket, nil
}

func (s *Store) checkStateRoom(t *Topic, changes []Change) error {
	c := &s.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, change := range changes {
		if _, known := c.state[t.idOrZero()][change.Key]; !known && !change.Delete && c.stateKeys >= MaxStateKeys {
			return invalid("the store holds %d keys of state, which is the limit", c.stateKeys)
		}
	}
	return nil
}

func stateFrames(topic uint32, changes []Change) []control {
	var frames []control
	for _, c := range changes {
		frames = extend(frames, kindState, topic, c.appendTo)
	}
	return frames
}

// extend adds an item to the last of frames, or to a new one.
func extend(frames []control, kind segment.Kind, topic uint32, appendItem func([]byte) []byte) []control {
	last := len(frames) - 1
	if last < 0 || frames[last].kind != kind || frames[last].topic != topic || len(frames[last].payload) >= maxControlPayload {
		frames, last = append(frames, control{kind: kind, topic: topic}), last+1
	}
	frames[last].payload = appendItem(frames[last].payload)
	return frames
}

// withLock runs change under a lock that the keeper may need before it makes
// the next segment. So it waits for segments without the lock, and tries again.
func (s *Store) withLock(ctx context.Context, lock *wait.SlowLock, change func() error) error {
	for {
		if err := lock.LockContext(ctx); err != nil {
			return err
		}
		err := change()
		lock.Unlock()
		noRoom, ok := errors.AsType[*flush.NoRoomError](err)
		if !ok {
			return err
		}
		if err := s.log.AwaitLimit(ctx, noRoom.Limit); err != nil {
			return err
		}
	}
}

func (s *Store) appendControl(ctx context.Context, class flush.Class, c control, order func(int64) error) (end int64, err error) {
	reserve := s.pipeline.TryReserve
	if class == flush.Vital {
		reserve = s.reserveVital
	}
	claim, err := reserve(ctx, c.size(), class, order)
	if err != nil {
		return 0, err
	}
	defer claim.Done()
	s.sealControl(claim.Bytes, claim.Offset, &c)
	return claim.End(), nil
}

func (s *Store) sealControl(f segment.Frame, offset int64, c *control) {
	copy(f.Payload(), c.payload)
	s.log.Secrets().Seal(f, offset, c.kind, c.topic)
}

// commitControl cannot be cancelled once the frame is in the log: the next
// change must find this one applied.
func (s *Store) commitControl(ctx context.Context, c control, order func(int64) error) error {
	end, err := s.appendControl(ctx, flush.Control, c, order)
	if err != nil {
		return err
	}
	return s.pipeline.Sync(context.WithoutCancel(ctx), end)
}
