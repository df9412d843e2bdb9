// Package offsets keeps each consumer group's committed offset in each queue, as state in the store's log.
//
// A live consumer keeps its offset itself, and would overwrite any change with its next commit. So a reset, the
// deletion of a topic, and a store that has gone back in time each leave a redirect, which holds until the consumer has moved.
package offsets

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Table is the offsets of all groups. Changes are in memory at once, and in the log after Save.
type Table struct {
	store *store.Store
	// slave is nil except on a slave.
	slave   *Slave
	changes *store.StateBuffer
	memory  *quota.Quota

	mu        sync.Mutex
	committed committed
	redirects redirects
	verified  verified
}

type key struct {
	group string
	queue *store.Queue
}

// Load reads the offsets from s. On a slave, changes go to side instead of the log.
func Load(ctx context.Context, s *store.Store, side *Slave, memory *quota.Quota) (*Table, error) {
	t := &Table{store: s, slave: side, changes: s.Catalog().NewStateBuffer(), memory: memory}
	t.committed.init(memory, t.verified.forget)
	t.redirects.init(memory, t.changes, side != nil)
	if _, err := t.Follow(store.Changes{TooMany: true}); err != nil || side != nil {
		return t, err
	}
	// An offset beyond its queue's end is from another history, and nothing says where that parted from this one.
	for k, e := range t.committed.byKey {
		if offset := e.get(); offset > k.queue.Visible() {
			s.Options().Logger.Warn("a group's offset is beyond its queue's end, so it starts that queue again",
				"group", k.group, "topic", k.queue.Topic().Name(), "queue", k.queue.ID(), "offset", offset, "end", k.queue.Visible())
			_ = t.committed.set(k, 0) // It has an offset, so there is room.
		}
	}
	for _, topic := range s.Topics() {
		t.AfterCreation(topic)
	}
	_, _ = t.Save(ctx) // What fails stays unsaved, and a full disk must not prevent a start.
	return t, nil
}

// Get returns the next offset that the group will consume from q.
func (t *Table) Get(group string, q *store.Queue) (offset int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.redirects.find(group, "", q); r != nil {
		return r.target(q), true
	}
	if t.slave != nil {
		if offset, ok = t.slave.get(key{group, q}); ok {
			return offset, true
		}
	}
	return t.committed.get(key{group, q})
}

// Set moves a group's offset, forwards or back. It does nothing while a redirect has yet to reach the queue's consumer.
func (t *Table) Set(group string, q *store.Queue, offset int64) error {
	return t.SetThrough(new(Handle), group, q, offset)
}

// A Handle spares most of one consumer's commits in one queue the table's lock. The zero value is ready.
type Handle struct{ entry *entry }

// SetThrough is Set for a caller that keeps a handle for this group and queue.
func (t *Table) SetThrough(h *Handle, group string, q *store.Queue, offset int64) error {
	if h.entry != nil && h.entry.advance(offset) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{group, q}
	switch {
	case t.redirects.find(group, "", q) != nil:
		return nil
	case t.slave != nil:
		if _, err := t.committed.reserve(group, q.Topic()); err != nil {
			return err
		}
		return t.slave.set(k, offset)
	}
	// A tool's commit looks the same as that of a consumer from another history, so it counts, but is suspect.
	recovered := q.Recovered()
	if old, known := t.committed.get(k); known && 0 < recovered && old <= recovered && recovered < offset && !t.verified.hasAny(k) {
		t.verified.put(k, verification{suspect: true})
	}
	if err := t.committed.set(k, offset); err != nil || !t.committed.unsaved[k] {
		return err
	}
	limit := int64(math.MaxInt64)
	if 0 < recovered && offset <= recovered {
		limit = recovered // The commit that passes it needs the check above.
	}
	h.entry = t.committed.byKey[k]
	h.entry.open(limit)
	return nil
}

// Save submits the changes to the log. The receipt covers every Set before the call.
func (t *Table) Save(ctx context.Context) (store.Receipt, error) {
	if t.slave != nil {
		return store.Receipt{}, nil
	}
	t.mu.Lock()
	t.committed.moveChanges(t.changes)
	t.mu.Unlock()
	return t.changes.Flush(ctx)
}

// A Target is where a reset puts a group in one queue.
type Target struct {
	Queue  *store.Queue
	Offset int64
}

// Reset moves a group's offsets, all or none, and redirects its consumers.
func (t *Table) Reset(group string, targets []Target) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	room := maxAllOffsets - len(t.committed.byKey)
	for _, target := range targets {
		if _, known := t.committed.byKey[key{group, target.Queue}]; !known {
			room--
		}
	}
	if room < 0 {
		return errFull
	}
	for _, target := range targets {
		k := key{group, target.Queue}
		if _, err := t.committed.reserve(group, k.queue.Topic()); err != nil {
			return err // The topic is gone, or the first queue has found no room for the group.
		}
		t.noteJump(k, target.Offset)
		if _, err := t.move(k, target.Offset); err != nil {
			return err
		}
		clearLost(t.changes, k)
	}
	return nil
}

// IsRedirected reports whether a redirect holds the group's offset in a queue.
func (t *Table) IsRedirected(group string, q *store.Queue) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.redirects.find(group, "", q) != nil
}

// move sets a group's offset, and redirects its consumer there.
func (t *Table) move(k key, offset int64) (*redirect, error) {
	if err := t.committed.set(k, offset); err != nil {
		return nil, err
	}
	return t.redirects.put(keyOf(k.group, "", k.queue), k.queue.Topic().ID(), offset), nil
}

// clearLost has the count of the messages that expired unread begin again.
func clearLost(changes *store.StateBuffer, k key) {
	// Dead letters beyond the bookmark count for their owner.
	if owner, ok := strings.CutPrefix(k.queue.Topic().Name(), record.DeadLetterPrefix); ok && k.group == record.RedriveGroup && owner != k.group {
		clearLost(changes, key{owner, k.queue})
	}
	if k.queue.Lost(k.group) > 0 {
		changes.Add(k.queue.Topic(), store.Change{Key: k.queue.LostKey(k.group), Delete: true})
	}
}
