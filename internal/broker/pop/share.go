package pop

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Share is a group in a topic. A consumer visits only the cursors that are listed, in turn, so idle queues cost it nothing.
// A cursor that gets listed wakes one waiting consumer, and that one wakes the next if it leaves something.
type Share struct {
	table      *Table
	group      string
	topic      *store.Topic
	retryTopic []byte
	// cursors is under the table's lock, and is only appended to.
	cursors []*Cursor
	// These are the sums of the cursors' counts.
	inFlight, held atomic.Int64
	attached       atomic.Pointer[attachment]
	// Until these times, in Unix milliseconds, it counts as having consumers, and some that are not members.
	receiversUntil, guestsUntil atomic.Int64

	mu sync.Mutex
	// listed has cursors, and waiting has waiters, the next in turn first.
	listed, waiting list.List
	// byAttempt has the ordered cursors by the id of the request that last took from them.
	byAttempt map[string]*Cursor
	closed    bool
}

// An attachment is the queues that a share has cursors for.
type attachment struct {
	// queues counts those of the topic, of which only the first readable are consumed.
	queues, readable int
	retries          *store.Queue
}

// readiness is the part of a cursor that its share's lock guards.
type readiness struct {
	// element is nil unless the cursor is listed.
	element *list.Element
	// The watcher waits for a message while isWatching, and the timer for a deadline unless firesAt is zero.
	watcher    *store.Watcher
	isWatching bool
	timer      *time.Timer
	firesAt    time.Time
}

// A waiter is a consumer that has found nothing. Only is set if it wants just one queue.
type waiter struct {
	only  []*Cursor
	woken chan struct{}
}

// RetryTopic is the name of the topic with the group's redriven messages, and the retries from when it pulled.
func (s *Share) RetryTopic() []byte { return s.retryTopic }

// Attach gives the share cursors in the topic's readable queues, and in that of its retry topic unless it is nil.
// A group that has no offset in one starts where start says. All get theirs at once, so none starts later than another.
func (s *Share) Attach(ctx context.Context, readable int, retries *store.Queue, start func(*store.Queue) (int64, error)) error {
	now := attachment{len(s.topic.Queues()), readable, retries}
	if known := s.attached.Load(); known != nil && *known == now {
		return nil
	}
	queues := slices.Clip(s.topic.Queues()[:readable])
	if retries != nil {
		queues = append(queues, retries)
	}
	if err := s.table.offsets.Reserve(s.group, s.topic); err != nil {
		return err
	}
	if err := s.table.checkRoom(s, queues); err != nil {
		return err
	}
	cursors := make([]*Cursor, len(queues))
	for i, q := range queues {
		c := s.table.cursorIn(s, q)
		if c == nil {
			return nil // Wait returns at once.
		}
		if _, err := c.change(ctx, func() error { return c.begin(start) }); ignoreClosed(err) != nil {
			return err
		}
		cursors[i] = c
	}
	s.attached.Store(&now)
	for _, c := range cursors {
		s.list(c)
	}
	return nil
}

// receiverTimeout is how long after its request a consumer is taken to be there still.
const receiverTimeout = 30 * time.Second

// NoteReceiver is for each request. A guest sends no heartbeats, as no consumer behind rocketmq-proxy does.
func (s *Share) NoteReceiver(maxWait time.Duration, isGuest bool) {
	until := time.Now().Add(maxWait + receiverTimeout).UnixMilli()
	s.receiversUntil.Store(until)
	if isGuest {
		s.guestsUntil.Store(until)
	}
}

func (s *Share) hasReceivers() bool { return time.Now().UnixMilli() < s.receiversUntil.Load() }

// IsAttached reports whether Attach has ever succeeded.
func (s *Share) IsAttached() bool { return s.attached.Load() != nil }

// begin gives the group an offset if it has none.
func (c *Cursor) begin(start func(*store.Queue) (int64, error)) (err error) {
	table, offset := c.share.table.offsets, c.window.First().From
	if table.Position(c.share.group, c.queue).IsKnown {
		return nil
	}
	if !c.isStored.Load() && !c.isRetry() {
		if offset, err = start(c.queue); err != nil {
			return err
		}
	}
	c.unsavedOffset = true
	return table.Advance(c.share.group, c.queue, offset)
}

func (c *Cursor) isRetry() bool { return c.queue.Topic() != c.share.topic }

// isReadable is false in a queue that has been taken out of its topic's route.
func (c *Cursor) isReadable() bool {
	a := c.share.attached.Load()
	return a != nil && (c.queue == a.retries || !c.isRetry() && c.queue.ID() < a.readable)
}

// hasNewQueues includes a retry topic that was made just before a consumer began to wait, and so has not woken it.
func (s *Share) hasNewQueues() bool {
	a := s.attached.Load()
	if a == nil || !s.hasReceivers() {
		return false
	}
	retries, _ := s.table.store.Topic(string(s.retryTopic))
	return a.queues != len(s.topic.Queues()) || retries != nil && retries.Queues()[0] != a.retries
}

// room returns how many more messages the group may have in flight, up to wanted, or why it may have none.
func (s *Share) room(wanted int) (int, error) {
	inFlight, priority := s.inFlight.Load(), quota.Normal
	if inFlight >= MaxInFlight {
		return 0, errs.TooManyLeases.Errorf("group %s has %d messages of topic %s in flight, which is the limit: acknowledge some", s.group, inFlight, s.topic.Name())
	}
	if inFlight < ownInFlight {
		priority = quota.High
	}
	if err := s.table.live.Check(int64(wanted)*leaseCost, priority); err != nil {
		return 0, errs.TooManyLeases.Errorf("group %s has %d messages of topic %s in flight, and there is no memory for more: %v", s.group, inFlight, s.topic.Name(), err)
	}
	return min(wanted, int(MaxInFlight-inFlight)), nil
}

// list says that a cursor may have something to give.
func (s *Share) list(c *Cursor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listLocked(c)
}

func (s *Share) listLocked(c *Cursor) {
	if c.element == nil && !s.closed {
		c.element = s.listed.PushBack(c)
		s.wakeOneLocked()
	}
}

func (s *Share) unlistLocked(c *Cursor) {
	if c.element != nil {
		s.listed.Remove(c.element)
		c.element = nil
	}
}

// unlist says that a cursor has nothing to give until wakeIn has passed, unless that is 0, or, if it wants messages,
// until one arrives. It reports whether the caller must start the cursor's watcher.
func (s *Share) unlist(c *Cursor, wakeIn time.Duration, wantsMessages bool) (mustWatch bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlistLocked(c)
	// The timer is only moved to an earlier time, so leases that are acknowledged in time seldom touch it.
	if at := time.Now().Add(wakeIn); wakeIn > 0 && (c.firesAt.IsZero() || at.Before(c.firesAt)) {
		c.firesAt = at
		if c.timer == nil {
			c.timer = time.AfterFunc(wakeIn, func() { s.noteDeadline(c) })
		} else {
			c.timer.Reset(wakeIn)
		}
	}
	mustWatch = wantsMessages && !c.isWatching
	c.isWatching = c.isWatching || wantsMessages
	return mustWatch
}

// unlistUnreadable looks again under the lock, so that it cannot undo an Attach.
func (s *Share) unlistUnreadable(c *Cursor) (isUnreadable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.isReadable() {
		return false
	}
	s.unlistLocked(c)
	return true
}

// remove unlists a cursor and stops its timer. It reports whether its watcher may be waiting.
func (s *Share) remove(c *Cursor) (wasWatching bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlistLocked(c)
	if c.timer != nil {
		c.timer.Stop()
	}
	c.firesAt = time.Time{}
	return c.isWatching
}

func (s *Share) noteMessage(c *Cursor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.isWatching = false
	s.listLocked(c)
}

func (s *Share) noteDeadline(c *Cursor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.firesAt = time.Time{}
	s.listLocked(c)
}

// nextListed returns the cursor whose turn it is, or nil, and counts those that are listed.
func (s *Share) nextListed() (c *Cursor, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.listed.Front()
	if first == nil {
		return nil, 0
	}
	s.listed.MoveToBack(first)
	return first.Value.(*Cursor), s.listed.Len()
}

// noteAttempt remembers which request took from an ordered cursor.
func (s *Share) noteAttempt(c *Cursor, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byAttempt[c.attemptID] == c {
		delete(s.byAttempt, c.attemptID)
	}
	c.attemptID = id
	if id == "" {
		return
	}
	if s.byAttempt == nil {
		s.byAttempt = map[string]*Cursor{}
	}
	s.byAttempt[id] = c
}

func (s *Share) takenBy(attemptID string) *Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byAttempt[attemptID]
}

func (s *Share) hasListedFor(w *waiter) bool {
	return w.only == nil && s.listed.Len() > 0 || slices.ContainsFunc(w.only, func(c *Cursor) bool { return c.element != nil })
}

// cursorsFor returns those of a consumer that names a queue, or nil if q is nil.
// No consumer can name the queue of the redriven messages, so they go to any, and first.
func (s *Share) cursorsFor(q *store.Queue) (cursors []*Cursor) {
	a := s.attached.Load()
	if q == nil || a == nil {
		return nil
	}
	for _, queue := range []*store.Queue{a.retries, q} {
		if c := s.table.Cursor(s.group, queue); c != nil {
			cursors = append(cursors, c)
		}
	}
	return cursors
}

// Wait returns once another Take is worth making, or ctx has ended. Unless it fails, the caller must Take, or call PassOn.
func (s *Share) Wait(ctx context.Context, r *Request) error {
	w := &waiter{only: s.cursorsFor(r.Queue), woken: make(chan struct{})}
	s.mu.Lock()
	if s.closed || s.hasListedFor(w) {
		s.mu.Unlock()
		return ctx.Err()
	}
	element := s.waiting.PushBack(w)
	s.mu.Unlock()
	select {
	case <-w.woken:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting.Remove(element)
	s.wakeOneLocked() // It may have been woken at the same moment.
	return ctx.Err()
}

// PassOn wakes a waiting consumer if there may be something for it.
func (s *Share) PassOn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeOneLocked()
}

func (s *Share) wakeOneLocked() {
	for e := s.waiting.Front(); e != nil && s.listed.Len() > 0; e = e.Next() {
		if w := e.Value.(*waiter); s.hasListedFor(w) {
			s.waiting.Remove(e)
			close(w.woken)
			return
		}
	}
}

func (s *Share) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.waiting.Len() > 0 {
		close(s.waiting.Remove(s.waiting.Front()).(*waiter).woken)
	}
}

func (s *Share) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.wakeAll()
}

// Backlog estimates the messages that could be given out now, from a few of the queues that have some.
func (s *Share) Backlog() (messages int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e, left := s.listed.Front(), 16; e != nil && left > 0; e, left = e.Next(), left-1 {
		c := e.Value.(*Cursor)
		messages += max(c.queue.Visible()-c.next.Load(), 0)
	}
	return messages
}
