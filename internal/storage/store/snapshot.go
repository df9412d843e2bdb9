package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/segment"
)

// snapshotSize is more than a snapshot takes, even if each of its frames gets a
// batch of its own and the smallest segments waste a frame's worth each.
func (c *catalog) snapshotSize() int64 {
	const perTopic = 3 * (segment.StampSize + 2*segment.FrameHeaderSize)
	return int64(c.textBytes+c.stateKeys*changeHeaderSize+c.queues*queueEndSize+len(c.byID)*perTopic) * 3 / 2
}

// A catalogCopy is the catalog and the queues' ends at one log offset.
type catalogCopy struct {
	topics    []topicCopy
	state     map[uint32]map[string]string
	lastID    uint32
	storeTime int64
}

type topicCopy struct {
	*Topic
	spec   topicSpec
	ends   []int64
	timers Held
}

// copyCatalog must run while the pipeline is frozen. So that this is brief, the copy shares the maps of state.
func (s *Store) copyCatalog() catalogCopy {
	c := catalogCopy{state: maps.Clone(s.catalog.state), lastID: s.catalog.lastID, storeTime: s.views.storeTime}
	clear(s.catalog.unshared)
	for _, t := range s.catalog.byID {
		ends := make([]int64, len(t.Queues()))
		for i, q := range t.Queues() {
			ends[i] = q.applied
		}
		c.topics = append(c.topics, topicCopy{t, topicSpec{t.name, len(ends), t.Settings()}, ends, t.timers})
	}
	return c
}

// inOrder returns the topics by id, so that what is written of them is reproducible.
func (c *catalogCopy) inOrder() []topicCopy {
	slices.SortFunc(c.topics, func(a, b topicCopy) int { return cmp.Compare(a.id, b.id) })
	return c.topics
}

// snapshot durably repeats, as ordinary frames, all that the log has said about
// topics, state and the queues' ends. After it the log before it can expire.
func (s *Store) snapshot(class flush.Class) error {
	ctx := context.Background()
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	if err := s.Sync(ctx); err != nil {
		return err
	}
	var catalog catalogCopy
	var covered int64
	s.pipeline.Frozen(func(applied int64) { catalog, covered = s.copyCatalog(), applied })

	var size int64
	for _, frame := range catalog.frames() {
		size += int64(len(frame.payload))
		if _, err := s.appendControl(ctx, class, frame, func(int64) error { return nil }); err != nil {
			return err
		}
	}
	if err := s.Sync(ctx); err != nil {
		return err
	}
	s.keeper.snapshotCovers, s.keeper.snapshotDue = covered, s.pipeline.Claimed()+max(0, 2*size-s.options.SegmentSize/8)
	return nil
}

func (c *catalogCopy) frames() []control {
	frames := []control{countersFrame(c.lastID, c.storeTime)}
	for _, t := range c.inOrder() {
		frames = append(frames, t.spec.frame(t.id))
		for id, next := range t.ends {
			frames = extend(frames, kindQueueEnds, t.id, func(b []byte) []byte { return appendQueueEnd(b, id, next) })
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(c.state)) {
		for _, key := range slices.Sorted(maps.Keys(c.state[topic])) {
			frames = extend(frames, kindState, topic, Change{Key: key, Value: c.state[topic][key]}.appendTo)
		}
	}
	return frames
}
