// Package pop lets any number of consumers share a topic's queues. Each message is leased to one of them, which
// acknowledges it, or it is given out again when its invisible time ends. A message never moves or is copied for that.
//
// A Cursor is a group in a queue: a lease.Window, with its ranges also in the order of their deadlines. A change goes into the
// log before it goes into the window, under the cursor's lock. So the log has a cursor's changes in their order, and since a
// crash keeps a prefix of the log, nothing comes back once its acknowledgement is durable.
//
// The group's committed offset follows the first message that is not done. Lag, retention and pull consumers go by it.
// It is saved later than the window, so of the two the one that is further counts. Only a redirect or Move takes a cursor back.
//
// A Share is a group in a topic. It lists the cursors that may have something to give, and the consumers that wait for that.
//
// Locks are taken in the order cursor, table, share.
package pop

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// cursorCost is the memory of a cursor, with its window's copy in the store, without the group's name.
	cursorCost = 1536
	// leaseCost is that of a message in flight, if it has a range to itself.
	leaseCost = 192
	// MaxInFlight bounds the messages of a topic that a group has been given and is not done with.
	MaxInFlight = 1 << 20
	// ownInFlight is how many of them a group may have even when other groups have used up their part of the memory.
	ownInFlight = 1024
)

// A Table has the cursors of all groups.
type Table struct {
	store   *store.Store
	offsets *offsets.Table
	// stored pays for cursors, and live for leases.
	stored, live *quota.Quota
	holders      holders

	mu     sync.RWMutex
	shares map[string]map[*store.Topic]*Share
	// cursors has those of all shares, and isUsed says that it has ever had one.
	cursors map[cursorKey]*Cursor
	isUsed  atomic.Bool
}

type cursorKey struct {
	group string
	queue *store.Queue
}

// New returns an empty table.
func New(s *store.Store, committed *offsets.Table, stored, live *quota.Quota) *Table {
	return &Table{store: s, offsets: committed, stored: stored, live: live, shares: map[string]map[*store.Topic]*Share{}, cursors: map[cursorKey]*Cursor{}}
}

// Load takes the store's windows, whether or not there is room.
func (t *Table) Load() {
	for _, stored := range t.store.Leases().Windows() {
		topic := stored.Queue.Topic()
		if _, origin, _ := record.SplitRetryTopic(topic.Name()); origin != "" {
			if topic, _ = t.store.Topic(origin); topic == nil {
				continue // Its committed offset is enough for a later topic of that name.
			}
		}
		c := t.cursorIn(t.Share(stored.Group, topic), stored.Queue)
		c.apply(stored.Changes)
		// Retention goes by the offset, so it should not wait for the group to come back.
		_ = t.offsets.Advance(c.share.group, c.queue, c.window.First().From) // The next change tries again.
	}
}

// Share returns that of a group in a topic. One that is left without a cursor ends by itself.
func (t *Table) Share(group string, topic *store.Topic) *Share {
	if s := t.find(group, topic); s != nil {
		return s
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.shares[group] == nil {
		t.shares[group] = map[*store.Topic]*Share{}
	}
	if t.shares[group][topic] == nil {
		t.shares[group][topic] = &Share{table: t, group: group, topic: topic, retryTopic: []byte(record.PopRetryTopic(group, topic.Name()))}
	}
	return t.shares[group][topic]
}

func (t *Table) find(group string, topic *store.Topic) *Share {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.shares[group][topic]
}

// Cursor returns that of a group in a queue, or nil.
func (t *Table) Cursor(group string, q *store.Queue) *Cursor {
	if !t.isUsed.Load() {
		return nil
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.cursors[cursorKey{group, q}]
}

// cursorIn returns the share's cursor in a queue, or nil if the share has ended.
func (t *Table) cursorIn(s *Share, q *store.Queue) *Cursor {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := cursorKey{s.group, q}
	if t.shares[s.group][s.topic] != s {
		return nil
	}
	// A retry topic's cursor may be left from a deleted topic of the same name.
	if c := t.cursors[key]; c == nil || c.share != s {
		c = newCursor(s, q)
		t.cursors[key], s.cursors = c, append(s.cursors, c)
		t.stored.Add(c.cost())
		t.isUsed.Store(true)
	}
	return t.cursors[key]
}

// checkRoom rejects cursors for which there is no memory.
func (t *Table) checkRoom(s *Share, queues []*store.Queue) error {
	var cost int64
	for _, q := range queues {
		if t.Cursor(s.group, q) == nil {
			cost += costOfCursor(s.group)
		}
	}
	if err := t.stored.Check(cost, quota.High); err != nil {
		return errs.NoMemory.Errorf("there is no memory for group %s to receive from topic %s: %v", s.group, s.topic.Name(), err)
	}
	return nil
}

// Pops reports whether a group has consumed a topic by POP, and has not pulled from it since.
func (t *Table) Pops(group string, topic *store.Topic) bool {
	s := t.find(group, topic)
	return s != nil && slices.ContainsFunc(t.cursorsOf(s), func(c *Cursor) bool { return c.isStored.Load() })
}

// HasGuests reports whether a group has consumers of a topic that are online without being members.
func (t *Table) HasGuests(group string, topic *store.Topic) bool {
	s := t.find(group, topic)
	return s != nil && time.Now().UnixMilli() < s.guestsUntil.Load()
}

// HasReceivers reports whether a group has lately asked for messages of a topic.
func (t *Table) HasReceivers(group string, topic *store.Topic) bool {
	s := t.find(group, topic)
	return s != nil && s.hasReceivers()
}

// HasAnyReceivers is HasReceivers for any topic.
func (t *Table) HasAnyReceivers(group string) bool {
	return slices.ContainsFunc(t.sharesOf(group), (*Share).hasReceivers)
}

func (t *Table) cursorsOf(s *Share) []*Cursor {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return s.cursors
}

func (t *Table) sharesOf(group string) []*Share {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.shares[group]))
}

func (t *Table) allShares() (all []*Share) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, byTopic := range t.shares {
		all = slices.AppendSeq(all, maps.Values(byTopic))
	}
	return all
}

// Wake has a group's waiting consumers look again, after a change of its queues.
func (t *Table) Wake(group string) {
	for _, s := range t.sharesOf(group) {
		s.wakeAll()
	}
}

// Invalidate is Wake for a change of the group's settings or offsets, after which any cursor may have something to give.
func (t *Table) Invalidate(group string) {
	for _, s := range t.sharesOf(group) {
		for _, c := range t.cursorsOf(s) {
			s.list(c)
		}
		s.wakeAll()
	}
}

// ForgetGroup drops a group's windows, and then calls dropOffsets. Its consumers get nothing
// in between, or they would begin at an offset that is about to go, and be left without one.
func (t *Table) ForgetGroup(ctx context.Context, group string, dropOffsets func()) error {
	shares := t.sharesOf(group)
	var cursors []*Cursor
	for _, s := range shares {
		cursors = append(cursors, t.cursorsOf(s)...)
	}
	for i, c := range cursors {
		if err := c.forget(ctx); err != nil {
			for _, forgotten := range cursors[:i] {
				forgotten.reopen()
			}
			return err
		}
	}
	dropOffsets()
	for _, s := range shares {
		t.end(s, false)
	}
	return nil
}

// end frees a share. Whoever still has it, or one of its cursors, finds them closed.
func (t *Table) end(s *Share, onlyIfEmpty bool) {
	t.mu.Lock()
	cursors := s.cursors
	if onlyIfEmpty && len(cursors) > 0 {
		t.mu.Unlock()
		return
	}
	s.cursors = nil
	if t.shares[s.group][s.topic] == s {
		delete(t.shares[s.group], s.topic)
	}
	if len(t.shares[s.group]) == 0 {
		delete(t.shares, s.group)
	}
	for _, c := range cursors {
		if key := (cursorKey{s.group, c.queue}); t.cursors[key] == c {
			delete(t.cursors, key)
		}
	}
	t.mu.Unlock()
	for _, c := range cursors {
		c.close()
		t.stored.Add(-c.cost())
	}
	s.close()
}

// Housekeep frees what belongs to deleted topics, and renews or ends the leases that have holders. It is due every second.
func (t *Table) Housekeep(ctx context.Context) (failure error) {
	renews := t.holders.nextRound()
	for _, s := range t.allShares() {
		cursors := t.cursorsOf(s)
		if isDeleted := s.topic.Err() != nil; isDeleted || len(cursors) == 0 {
			t.end(s, !isDeleted)
			continue
		}
		if s.hasNewQueues() {
			s.wakeAll()
		}
		if !renews || s.held.Load() == 0 {
			continue
		}
		for _, c := range cursors {
			if err := c.renew(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
				failure = err
			}
		}
	}
	return failure
}

// Progress is how far a group has come in a queue.
type Progress struct {
	// Next is the first offset that has never been given out. Below it, all but InFlight messages are done.
	Next, InFlight int64
}

// Progress waits for nothing, so it works while the disk hangs.
func (t *Table) Progress(group string, q *store.Queue) (p Progress, ok bool) {
	c := t.Cursor(group, q)
	if c == nil || !c.isStored.Load() {
		return p, false
	}
	return Progress{c.next.Load(), c.inFlight.Load()}, true
}

// Lease returns the lease of a message, which is the zero value if it has never been given out, or reports that it is done.
func (t *Table) Lease(ctx context.Context, group string, q *store.Queue, offset int64) (l lease.Lease, done bool, err error) {
	c := t.Cursor(group, q)
	if c == nil {
		return l, false, nil
	}
	if err := c.lock.LockContext(ctx); err != nil {
		return l, false, err
	}
	defer c.lock.Unlock()
	if r := c.window.From(offset); r.From <= offset {
		return r.Lease, false, nil
	}
	return l, true, nil
}
