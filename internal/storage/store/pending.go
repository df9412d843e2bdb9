package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// A held message is in the log but in no queue: a timer until it is due, a half
// message until its transaction is decided. Its handle is the log offset that it
// first had. It enters its queue as an ordinary message that names that handle,
// which ends a transaction. A timer is ended by a sweep in the same claim, so a
// crash keeps both or neither.

// ErrTooManyPending means that a timer or a half message would pass a limit on those that are pending.
var ErrTooManyPending = errors.New("too many messages are pending")

const (
	// releaseMargin is the most that a held message's claim can grow by at its release.
	releaseMargin = 512
	// maxMoveSize and maxMoveCount bound one claim of held messages that are delivered or carried forward.
	maxMoveSize, maxMoveCount = 1 << 20, 1024
)

// Held counts messages, and the bytes of their frames.
type Held struct{ Count, Bytes int64 }

func (h *Held) add(count, bytes int64) { h.Count, h.Bytes = h.Count+count, h.Bytes+bytes }

// Pending returns the timers and the half messages that have been written and not released.
func (s *Store) Pending() (timers, halves Held) {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	return s.catalog.timers, Held{int64(len(s.catalog.halves)), s.catalog.halfBytes}
}

// hold appends a held message, if it is within the limits.
func (q *Queue) hold(ctx context.Context, draft *record.Message, kind segment.Kind, due int64) (Receipt, error) {
	s := q.topic.store
	o := []outgoing{{queue: q, kind: kind, draft: *draft, hold: hold{due: due}}}
	if err := cmp.Or(draft.Check(), s.checkFits(o[0].size()+releaseMargin), s.checkHeldRoom(kind, o[0].size())); err != nil {
		return Receipt{}, err
	}
	if err := s.awaitFiler(ctx); err != nil {
		return Receipt{}, err
	}
	return s.appendMoves(ctx, s.pipeline.Reserve, flush.Message, o, nil)
}

func (s *Store) checkHeldRoom(kind segment.Kind, size int) error {
	timers, halves := s.Pending()
	switch limit := s.options.heldLimit(); {
	case kind == kindTimer && timers.Count >= MaxTimers:
		return fmt.Errorf("%w: the limit is %d timers", ErrTooManyPending, MaxTimers)
	case kind == kindHalf && halves.Count >= MaxHalves:
		return fmt.Errorf("%w: the limit is %d undecided transactions", ErrTooManyPending, MaxHalves)
	case timers.Bytes+halves.Bytes+int64(size) > limit:
		return fmt.Errorf("%w: with this retention size, timers and undecided transactions may take %s", ErrTooManyPending, humanize.IBytes(uint64(limit)))
	}
	return nil
}

// checkHeldFit refuses segments so small that a held message could neither enter its queue nor be carried.
func (s *Store) checkHeldFit() error {
	need := int64(s.views.largestHeld + releaseMargin + 2*disk.BlockSize)
	if timers, halves := s.Pending(); timers.Count+halves.Count > 0 && need > int64(segment.BatchLimit(s.options.SegmentSize)) {
		return invalid("pending timers and transactions of up to %d bytes need a segment size of %s or more",
			s.views.largestHeld, humanize.IBytes(uint64(2*disk.AlignUp(need))))
	}
	return nil
}

// An outgoing is a message, or a held one, on its way into the log.
type outgoing struct {
	queue *Queue
	kind  segment.Kind
	draft record.Message
	// hold has the handle 0 for a new one.
	hold  hold
	place record.Place
}

func (o *outgoing) size() int {
	size := segment.FrameHeaderSize + o.draft.Size(o.queue.topic.name)
	if o.kind != kindMessage {
		size += holdSize
	}
	return size
}

type reserveFunc func(ctx context.Context, size int, class flush.Class, order func(end int64) error) (flush.Claim, error)

// appendMoves is Submit for any mix of queues and kinds, with a control frame after them if there is one.
// The ticket is that of the last of them.
func (s *Store) appendMoves(ctx context.Context, reserve reserveFunc, class flush.Class, moves []outgoing, closing *control) (ticket Receipt, err error) {
	size, now := 0, s.Now().UnixMilli()
	for i := range moves {
		size += moves[i].size()
	}
	if closing != nil {
		size += closing.size()
	}
	claim, err := reserve(ctx, size, class, func(end int64) error {
		for i := range moves {
			if err := moves[i].queue.topic.Err(); err != nil {
				return err
			}
		}
		storeTime := s.nextStoreTime(now)
		for i := range moves {
			o, q := &moves[i], moves[i].queue
			if o.place = (record.Place{Topic: q.topic.name, QueueID: int32(q.id), StoreTime: storeTime}); o.kind == kindMessage {
				o.place.QueueOffset = q.next
				q.next++
				q.claimedEnd.Store(end)
			}
		}
		return nil
	})
	if err != nil {
		return Receipt{}, err
	}
	defer claim.Done()
	at, space := claim.Offset, claim.Bytes
	for i := range moves {
		o := &moves[i]
		f := segment.Frame(space[:o.size()])
		o.place.LogOffset = at + segment.FrameHeaderSize
		r := f.Payload()[:o.draft.Size(o.place.Topic)]
		if o.draft.Encode(r, &o.place); o.kind != kindMessage {
			hold{cmp.Or(o.hold.handle, o.place.LogOffset), o.hold.due}.appendTo(r)
		}
		s.log.Secrets().Seal(f, at, o.kind, o.queue.topic.id)
		ticket.QueueOffset, ticket.LogOffset, at, space = o.place.QueueOffset, o.place.LogOffset, at+int64(len(f)), space[len(f):]
	}
	if ticket.end = claim.End(); closing != nil {
		s.sealControl(space, at, closing)
	}
	return ticket, nil
}

// moveCount is how many of the entries, which are some, go in one claim.
func (s *Store) moveCount(entries []timerindex.Entry) (count int) {
	room := min(s.pipeline.MaxAppend(), maxMoveSize) - releaseMargin
	for _, e := range entries[:min(len(entries), maxMoveCount)] {
		if room -= segment.FrameHeaderSize + int(e.Size); room < 0 {
			break
		}
		count++
	}
	return max(count, 1)
}

// readHeld returns each entry as a move to where it is now. It leaves out those
// of deleted topics, and those that are damaged. The moves are views of out.
func (s *Store) readHeld(entries []timerindex.Entry, kind segment.Kind, out *Records) (moves []outgoing, err error) {
	out.Release()
	if err := s.doubtOfViews(heldTimeout); err != nil {
		return nil, err
	}
	for _, e := range entries {
		out.want(e.LogOffset, int(e.Size))
	}
	byOffset := func(slot segment.Slot, offset int64) int { return cmp.Compare(slot.Offset, offset) }
	slices.SortFunc(out.slots, func(a, b segment.Slot) int { return byOffset(a, b.Offset) })
	if err := s.fetchMended(out, heldTimeout); err != nil {
		return nil, err
	}
	for _, e := range entries {
		t := s.topicByID(e.Topic)
		if t == nil || t.Err() != nil {
			continue
		}
		i, _ := slices.BinarySearchFunc(out.slots, e.LogOffset-segment.FrameHeaderSize, byOffset)
		slot := &out.slots[i]
		if slot.Frame == nil || slot.Frame.Kind() != kind {
			s.reportDamage(s.log.Locate(slot.Offset, int64(slot.Size)))
			s.logger.Error("a pending message was lost to damage", "topic", t.name, "log_offset", e.Handle)
			continue
		}
		r, h := splitHeld(slot.Frame)
		out.List = append(out.List, r)
		moves = append(moves, outgoing{queue: t.Queues()[r.QueueID()], kind: kind, draft: r.Draft(), hold: h})
	}
	return moves, nil
}

// release turns a held message into the one that enters its queue.
func (o *outgoing) release() {
	o.kind, o.draft.Settles = kindMessage, o.hold.handle
	o.draft.DropSpent()
}

// applyHeld enters a timer or a half message in the views.
func (v *views) applyHeld(offset int64, f segment.Frame) {
	s := v.store
	r, h := splitHeld(f)
	t, e := v.queueOf(f, r).topic, heldEntry(f)
	v.noteStoreTime(offset, r.StoreTime())
	isNew := h.handle == e.LogOffset
	if isNew {
		v.heldTime.Store(max(v.heldTime.Load(), r.StoreTime()))
	}
	s.index.Add(t.id, heldLabels(f), locationOf(f), r.StoreTime())
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	if s.catalog.timers.Count == 0 && len(s.catalog.halves) == 0 && !v.headless {
		v.largestHeld = 0
	}
	if v.largestHeld = max(v.largestHeld, len(f)); f.Kind() == kindHalf {
		s.catalog.putHalf(e)
	} else if s.agenda.Add(e); isNew {
		s.catalog.countTimers(t.id, Held{1, int64(len(f))})
	}
}

func heldEntry(f segment.Frame) timerindex.Entry {
	r, h := splitHeld(f)
	return timerindex.Entry{Key: timerindex.Key{Due: h.due, Handle: h.handle}, LogOffset: r.LogOffset(), Size: int32(len(f.Payload())), Topic: f.Topic()}
}

// heldLabels are what the index knows a held message by. A timer has all its keys, wherever it has been
// carried. A half message has only the unique key, where it was first stored, for a repeated send to find.
func heldLabels(f segment.Frame) *record.Labels {
	switch r, _ := splitHeld(f); {
	case f.Kind() == kindTimer:
		return new(r.Properties().Labels())
	case isCarried(f):
		return new(record.Labels)
	default:
		return &record.Labels{UniqueKey: r.Properties().Get(record.PropertyUniqueKey)}
	}
}

// isCarried is true of a held message's copy.
func isCarried(f segment.Frame) bool {
	if f.Kind() == kindMessage {
		return false
	}
	r, h := splitHeld(f)
	return h.handle != r.LogOffset()
}

func frameBytes(e timerindex.Entry) int64 { return segment.FrameHeaderSize + int64(e.Size) }
