// Package offsets keeps each consumer group's position in each queue, as state in the store's log.
package offsets

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// MaxPositions is the number of pairs of group and queue from which no group can start on another topic.
	MaxPositions = store.MaxStateKeys / 4
	// maxAllPositions leaves the store room for other state, however many queues those topics have.
	maxAllPositions = 2 * MaxPositions
)

var errFull = errs.TooManyOffsets.Errorf("the broker holds %d consumer offsets, which is the limit", MaxPositions)

type key struct {
	group string
	queue *store.Queue
}

// A Table is the positions. Changes are in memory at once, and in the log after Save.
type Table struct {
	store   *store.Store
	side    *Side
	changes *store.StateBuffer
	memory  *quota.Quota

	mu        sync.Mutex
	positions map[key]int64
	// unsaved spares each commit the spelling of its change.
	unsaved map[key]bool
	// byGroup and byTopic have the same reservations.
	byGroup   map[string]map[*store.Topic]*reservation
	byTopic   map[*store.Topic]map[string]*reservation
	redirects map[redirectKey]*redirect
	// deleted has the names of the topics for whose successors redirects may be waiting.
	deleted  map[string]bool
	verified verified
	// unreserved has the keys that were verified without a reservation, oldest first.
	unreserved []key
	// redirectsMade lets a connection skip Admit until there is another.
	redirectsMade atomic.Int64
}

// Load reads the positions from s. On a slave, changes go to side instead of the log.
func Load(ctx context.Context, s *store.Store, side *Side, memory *quota.Quota) (*Table, error) {
	t := &Table{
		store: s, side: side, changes: s.NewStateBuffer(), memory: memory, positions: map[key]int64{}, unsaved: map[key]bool{},
		byGroup: map[string]map[*store.Topic]*reservation{}, byTopic: map[*store.Topic]map[string]*reservation{},
		redirects: map[redirectKey]*redirect{}, deleted: map[string]bool{},
	}
	if _, err := t.Follow(store.Changes{TooMany: true}); err != nil {
		return nil, err
	}
	// A position beyond its queue's end is from another history, of which nothing says where it parted from this one.
	for k, position := range t.positions {
		if position > k.queue.Visible() && side == nil {
			s.Options().Logger.Warn("a group's offset is beyond its queue's end, so it starts that queue again",
				"group", k.group, "topic", k.queue.Topic().Name(), "queue", k.queue.ID(), "offset", position, "end", k.queue.Visible())
			t.positions[k], t.unsaved[k] = 0, true
		}
	}
	for name := range t.deleted {
		if topic, err := s.Topic(name); err == nil && side == nil {
			t.AfterCreation(topic)
		}
	}
	_, _ = t.Save(ctx) // what fails stays unsaved, and a full disk must not prevent a start
	return t, nil
}

// Get returns the next offset that the group will consume from q.
func (t *Table) Get(group string, q *store.Queue) (position int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.redirectOf(group, "", q); r != nil {
		return r.target(q), true
	}
	if t.side != nil {
		if position, ok = t.side.get(key{group, q}); ok {
			return position, true
		}
	}
	position, ok = t.positions[key{group, q}]
	return position, ok
}

// Set moves a group's position, forwards or back. It does nothing while a redirect
// has yet to reach the queue's consumer.
func (t *Table) Set(group string, q *store.Queue, position int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch k := (key{group, q}); {
	case t.redirectOf(group, "", q) != nil:
		return nil
	case t.side != nil:
		if _, err := t.reserve(group, q.Topic()); err != nil {
			return err
		}
		return t.side.set(k, position)
	default:
		t.noteCommit(k, position)
		return t.set(k, position)
	}
}

func (t *Table) set(k key, position int64) error {
	old, known := t.positions[k]
	if !known {
		if len(t.positions) >= maxAllPositions {
			return errFull
		}
		r, err := t.reserve(k.group, k.queue.Topic())
		if err != nil {
			return err
		}
		r.positions++
	}
	if !known || old != position {
		t.positions[k], t.unsaved[k] = position, true
	}
	return nil
}

// clearLost has the count of expired messages begin again.
func (t *Table) clearLost(k key) {
	// Dead letters beyond the bookmark count for their owner.
	if owner, ok := strings.CutPrefix(k.queue.Topic().Name(), record.DeadLetterPrefix); ok && k.group == record.RedriveGroup && owner != k.group {
		t.clearLost(key{owner, k.queue})
	}
	if k.queue.Lost(k.group) > 0 {
		t.changes.Add(k.queue.Topic(), store.Change{Key: k.queue.LostKey(k.group), Delete: true})
	}
}

// Save submits the changes to the log. The ticket covers every Set before the call.
func (t *Table) Save(ctx context.Context) (store.Receipt, error) {
	if t.side != nil {
		return store.Receipt{}, nil
	}
	t.mu.Lock()
	for k := range t.unsaved {
		position, known := t.positions[k]
		t.changes.Add(k.queue.Topic(), store.Change{Key: k.queue.OffsetKey(k.group), Value: strconv.FormatInt(position, 10), Delete: !known})
	}
	t.unsaved = map[key]bool{}
	t.mu.Unlock()
	return t.changes.Flush(ctx)
}
