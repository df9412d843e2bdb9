package store

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
)

// MaxHalves bounds the undecided transactions, which are in memory.
const MaxHalves = 1 << 18

// A half is an undecided transaction's message. Its Due is when to ask about it first.
type half struct {
	timerindex.Entry
	// settled is set, under halvesMu, once its outcome is in the pipeline.
	settled bool
	// index is its place in the catalog's dueHeap.
	index int
}

// A dueHeap is a container/heap with the earliest Due first.
type dueHeap []*half

func (d dueHeap) Len() int           { return len(d) }
func (d dueHeap) Less(i, j int) bool { return d[i].Due < d[j].Due }

func (d dueHeap) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].index, d[j].index = i, j
}

func (d *dueHeap) Push(x any) {
	h := x.(*half)
	h.index, *d = len(*d), append(*d, h)
}

func (d *dueHeap) Pop() any {
	last := len(*d) - 1
	h := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return h
}

// appendDue adds the handles, at index i and below it, that are due by now.
func (d dueHeap) appendDue(handles []int64, i int, now int64) []int64 {
	if i >= len(d) || d[i].Due > now {
		return handles
	}
	handles = d.appendDue(append(handles, d[i].Handle), 2*i+1, now)
	return d.appendDue(handles, 2*i+2, now)
}

// Prepare submits a message that enters no queue until Settle says so. The
// ticket's LogOffset is its handle. From checkAt on, Overdue lists it.
func (q *Queue) Prepare(ctx context.Context, draft *record.Message, checkAt int64) (Receipt, error) {
	return q.hold(ctx, draft, kindHalf, checkAt)
}

// Reopen makes a half message of one that was settled, under the handle that it had, and returns once
// Settle can find it. The caller sees to it that the handle is not undecided, and was never committed.
func (q *Queue) Reopen(ctx context.Context, handle int64, draft *record.Message, checkAt int64) error {
	s := q.topic.store
	moves := []outgoing{{queue: q, kind: kindHalf, draft: *draft, hold: hold{handle, checkAt}}}
	size := moves[0].size()
	if err := cmp.Or(draft.Check(), s.checkFits(size+releaseMargin), s.checkHeldRoom(kindHalf, size), s.awaitFiler(ctx)); err != nil {
		return err
	}
	ticket, err := s.appendMoves(ctx, s.pipeline.Reserve, flush.Message, moves, nil)
	if err != nil {
		return err
	}
	return s.pipeline.Sync(ctx, ticket.end)
}

// Overdue returns the handles of the half messages whose checkAt has come, in order.
func (s *Store) Overdue(now int64) (handles []int64) {
	s.catalog.mu.RLock()
	handles = s.catalog.halvesByDue.appendDue(nil, 0, now)
	s.catalog.mu.RUnlock()
	slices.Sort(handles)
	return handles
}

func (s *Store) halvesWhere(wanted func(timerindex.Entry) bool) (entries []timerindex.Entry) {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	for _, h := range s.catalog.halves {
		if wanted(h.Entry) {
			entries = append(entries, h.Entry)
		}
	}
	return entries
}

func (s *Store) findHalf(handle int64) (*half, timerindex.Entry) {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	if h := s.catalog.halves[handle]; h != nil {
		return h, h.Entry
	}
	return nil, timerindex.Entry{}
}

// An Outcome is what becomes of a half message. The zero value leaves it undecided.
type Outcome struct {
	Decided bool
	// Queue is the one that Draft enters, or nil for a rollback.
	Queue *Queue
	Draft record.Message
}

// Settle shows decide the undecided half message with the handle and its queue,
// and submits the outcome. The record lasts until Settle returns. For a handle
// that is settled, or was never one, it returns ErrNotFound.
func (s *Store) Settle(ctx context.Context, handle int64, decide func(record.Record, *Queue) (Outcome, error)) (ticket Receipt, err error) {
	// In Memory mode a producer can have its answer before the views have the frame.
	if handle >= s.pipeline.Applied() {
		if _, err := s.readableEnd(ctx); err != nil {
			return Receipt{}, err
		}
	}
	if err := s.awaitFiler(ctx); err != nil {
		return Receipt{}, err
	}
	if err := s.enter(); err != nil {
		return Receipt{}, err
	}
	defer s.leave()
	var out Records
	defer out.Release()
	err = s.withLock(ctx, &s.halvesMu, func() error {
		h, at := s.findHalf(handle)
		if h == nil || h.settled {
			return fmt.Errorf("%w: no undecided transaction has the log offset %d", ErrNotFound, handle)
		}
		moves, err := s.readHeld([]timerindex.Entry{at}, kindHalf, &out)
		outcome, lost := Outcome{Decided: true}, len(moves) == 0
		if !lost {
			outcome, err = decide(out.List[0], moves[0].queue)
		}
		if err != nil || !outcome.Decided {
			return err
		}
		var rollback *control
		if outcome.Queue == nil {
			moves, rollback = nil, new(rollbackFrame(handle))
		} else if err := outcome.Draft.Check(); err != nil {
			return err
		} else {
			moves[0].queue, moves[0].draft = outcome.Queue, outcome.Draft
			moves[0].release()
		}
		ticket, err = s.appendMoves(ctx, s.pipeline.TryReserve, flush.Message, moves, rollback)
		if h.settled = err == nil; h.settled && lost {
			return fmt.Errorf("%w: the half message at log offset %d is damaged, or its topic deleted", ErrNotFound, handle)
		}
		return err
	})
	return ticket, err
}

// endHalf does nothing with a timer's handle.
func (v *views) endHalf(handle int64) {
	c := &v.store.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeHalf(handle)
}

// putHalf and removeHalf need the catalog's lock.
func (c *catalog) putHalf(e timerindex.Entry) {
	if h := c.halves[e.Handle]; h != nil { // it was carried forward
		c.unlistHalf(h)
		h.Entry = e
		c.listHalf(h)
		return
	}
	h := &half{Entry: e}
	c.halves[e.Handle], c.halfBytes = h, c.halfBytes+frameBytes(e)
	c.listHalf(h)
}

func (c *catalog) removeHalf(handle int64) {
	if h := c.halves[handle]; h != nil {
		c.halfBytes -= frameBytes(h.Entry)
		delete(c.halves, handle)
		c.unlistHalf(h)
	}
}

func (c *catalog) listHalf(h *half) {
	if c.halvesOf[h.Topic] == nil {
		c.halvesOf[h.Topic] = map[*half]bool{}
	}
	c.halvesOf[h.Topic][h] = true
	heap.Push(&c.halvesByDue, h)
}

func (c *catalog) unlistHalf(h *half) {
	heap.Remove(&c.halvesByDue, h.index)
	delete(c.halvesOf[h.Topic], h)
	if len(c.halvesOf[h.Topic]) == 0 {
		delete(c.halvesOf, h.Topic)
	}
}
