package store

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// views applies frames to the catalog, the queues, the index and the agenda. It is the
// pipeline's flush.Sink, and touches only memory.
type views struct {
	store *Store
	// headless is set while rebuilding from, or following, a log whose start has
	// expired. A queue then begins wherever it is first seen.
	headless  bool
	losses    []loss
	lastTopic *Topic
	storeTime int64
	steps     atomic.Pointer[[]timeStep]
	// heldTime is the latest store time of a held message that may be pending.
	heldTime atomic.Int64
	// savedClock is the checkpoint's, or nil.
	savedClock *clock.State
	// newest holds the last store time in each segment that has messages.
	newest     []segmentTime
	segmentEnd int64
	messages   atomic.Int64

	// largestHeld bounds the frames of the held messages that are pending.
	largestHeld int

	tenures []Tenure
	// committed is the highest offset that a stamp or a checkpoint says so of.
	committed int64

	unstaged []*Queue
	staged   []stagedEnd
	awaited  bool
}

type segmentTime struct {
	Start, StoreTime int64
	// Elapsed is a reading of the clock from after that message was written, once Dated is set.
	Elapsed time.Duration
	Dated   bool
}

type stagedEnd struct {
	queue     *Queue
	end       int64
	logOffset int64
}

func (v *views) Apply(frames []byte, offset int64) (awaited bool) {
	v.awaited = false
	messages := 0
	for at, f := range segment.Frames(frames, offset) {
		if err := v.apply(at, f); err != nil {
			panic(err) // this process made the frame
		}
		if f.Kind() == kindMessage {
			messages++
		}
	}
	v.messages.Add(int64(messages))
	v.holdBack()
	if filer := &v.store.filer; offset >= filer.checkpointDue.Load() {
		filer.wake.Raise()
	}
	return v.awaited
}

func (v *views) Stage(logOffset int64) {
	for _, q := range v.unstaged {
		q.unstaged = false
		v.staged = append(v.staged, stagedEnd{q, q.applied, logOffset})
	}
	clear(v.unstaged)
	v.unstaged = v.unstaged[:0]
}

func (v *views) Publish(logOffset int64) {
	n := 0
	for ; n < len(v.staged) && v.staged[n].logOffset <= logOffset; n++ {
		v.staged[n].queue.visible.Advance(v.staged[n].end)
	}
	v.staged = slices.Delete(v.staged, 0, n)
}

// finishReplay opens the queues at the ends that the log gave them. A gated
// store must not be read until all of that is committed.
func (v *views) finishReplay() {
	v.headless = v.headless && v.store.options.Follows
	// A follower takes its queues' offsets from its leader, so it must skip none itself.
	if s := v.store; !s.options.Follows && v.guardOffsets() {
		s.filer.checkpointDue.Store(0)
		if s.options.Peers != nil {
			s.keeper.guardUnlogged.Store(true)
			s.RequestSnapshot()
		}
	}
	v.holdBack()
	v.Stage(0)
	v.Publish(0)
	for _, t := range v.store.Topics() {
		for _, q := range t.Queues() {
			q.next, q.recovered = q.applied, q.applied
			q.visible.Advance(q.applied)
		}
	}
}

func (v *views) apply(offset int64, f segment.Frame) error {
	switch f.Kind() {
	case kindMessage:
		v.applyMessage(offset, f)
	case kindTimer, kindHalf:
		v.applyHeld(offset, f)
	case segment.KindStamp:
		v.applyStamp(offset, f)
	default:
		if err := v.applyControl(offset, f); err != nil {
			return fmt.Errorf("%w: the frame of kind %d at log offset %d: %w", segment.ErrIncompatible, f.Kind(), offset, err)
		}
	}
	return nil
}

// queueOf returns the queue of a frame's record.
func (v *views) queueOf(f segment.Frame, r record.Record) *Queue {
	t := v.lastTopic
	if t == nil || t.id != f.Topic() {
		if t = v.store.topicByID(f.Topic()); t == nil {
			// The topic's own frame has expired, and a snapshot further on repeats it.
			t = v.store.putTopic(f.Topic(), topicSpec{name: string(r.Topic())}, nil)
		}
		v.lastTopic = t
	}
	return v.queue(t, int(r.QueueID()))
}

func (v *views) applyMessage(offset int64, f segment.Frame) {
	r := record.Record(f.Payload())
	q := v.queueOf(f, r)
	labels := r.Properties().Labels()
	entry := entryOf(r, &labels)
	if v.skipTo(q, r.QueueOffset(), entry.LogOffset); r.QueueOffset() == q.applied {
		q.entries.Append(entry)
		q.applied, q.hasEntries = q.applied+1, true
	}
	if !q.unstaged {
		q.unstaged, v.unstaged = true, append(v.unstaged, q)
	}
	v.awaited = v.awaited || q.parked.Load() > 0
	v.store.index.Add(q.topic.id, &labels, locationOf(f), r.StoreTime())
	if v.noteStoreTime(offset, r.StoreTime()); r.Settles() != 0 {
		v.endHalf(r.Settles())
	}
}

func locationOf(f segment.Frame) index.Location {
	return index.Location{LogOffset: record.Record(f.Payload()).LogOffset(), Size: len(f.Payload())}
}

func entryOf(r record.Record, labels *record.Labels) queue.Entry {
	return queue.Entry{LogOffset: r.LogOffset(), Size: int32(len(r)), TagCode: record.TagCode(labels.Tag)}
}

// queue adds queues to a topic whose frame about them was not seen.
func (v *views) queue(t *Topic, id int) *Queue {
	if id >= len(t.Queues()) {
		v.store.putTopic(t.id, topicSpec{t.name, id + 1, t.Settings()}, nil)
	}
	return t.Queues()[id]
}

func (v *views) applyControl(offset int64, f segment.Frame) error {
	c, payload := &v.store.catalog, f.Payload()
	switch f.Kind() {
	case kindTopic:
		spec, err := parseTopic(payload)
		if err != nil {
			return err
		}
		known := 0
		if t := v.store.topicByID(f.Topic()); t != nil {
			known = len(t.Queues())
		}
		for _, q := range v.store.putTopic(f.Topic(), spec, nil).Queues()[known:] {
			q.vouchedAt = offset
		}
	case kindTopicDeleted:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.remove(f.Topic())
	case kindState:
		for len(payload) > 0 {
			change, rest, err := parseChange(payload)
			if err != nil {
				return err
			}
			c.change(f.Topic(), change)
			payload = rest
		}
	case kindQueueEnds:
		if len(payload)%queueEndSize != 0 {
			return errShortPayload
		}
		if t := v.store.topicByID(f.Topic()); t != nil {
			for b := range slices.Chunk(payload, queueEndSize) {
				id, next := parseQueueEnd(b)
				if id >= MaxTopicQueues {
					return errBeyondLimits
				}
				v.skipTo(v.queue(t, id), next, offset)
			}
		}
	case kindCounters:
		if len(payload) < countersSize {
			return errShortPayload
		}
		lastID, storeTime := parseCounters(payload)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lastID, v.storeTime = max(c.lastID, lastID), max(v.storeTime, storeTime)
	case kindSweep:
		return v.applySweep(payload)
	case kindRollback:
		if len(payload) < rollbackSize {
			return errShortPayload
		}
		v.endHalf(int64(be.Uint64(payload)))
	default:
		return errUnknownKind
	}
	return nil
}
