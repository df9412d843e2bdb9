package store

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// Held messages outlive retention: before their segment expires, the keeper
// copies them to the log's end under the same handles.

// workingSegments are those of a log at its size limit that hold nothing which
// could expire: the one being written, and those prepared ahead with room to carry one.
const workingSegments = 4

// heldLimit leaves half of the rest to messages. Any more, and the same held
// ones would be copied round and round.
func (o *Options) heldLimit() int64 {
	if o.RetentionSize == 0 {
		return math.MaxInt64
	}
	return max((o.RetentionSize-workingSegments*o.SegmentSize)/2, o.SegmentSize/4)
}

// sizeLimit is the retention size, unless that has been set too low for what is held.
func (s *Store) sizeLimit() int64 {
	timers, halves := s.Pending()
	if held := timers.Bytes + halves.Bytes; held > s.options.heldLimit() {
		return 2*held + workingSegments*s.options.SegmentSize
	}
	return s.options.RetentionSize
}

// holdBack keeps room prepared, even on a full disk, for what must be written before a segment can expire.
func (v *views) holdBack() {
	s := v.store
	held := s.catalog.timers.Bytes + s.catalog.halfBytes
	s.log.HoldBack(s.catalog.snapshotSize() + min(held, s.options.SegmentSize)*9/8)
}

// carry copies the held messages below a log offset, and reports whether there were any.
func (s *Store) carry(below int64) (carried bool, err error) {
	for {
		timers, err := s.timersBetween(0, below)
		if err == nil {
			err = s.copyHeld(timers, kindTimer, &s.timersMu, s.agenda.IsPending)
		}
		if err != nil {
			return false, err
		} else if len(timers) == 0 {
			break
		}
		carried = true
	}
	halves := s.halvesWhere(func(e timerindex.Entry) bool { return e.LogOffset < below })
	slices.SortFunc(halves, timerindex.ByLogOffset)
	return carried || len(halves) > 0, s.copyHeld(halves, kindHalf, &s.halvesMu, func(e timerindex.Entry) bool {
		h, _ := s.findHalf(e.Handle)
		return h != nil && !h.settled
	})
}

// copyHeld takes entries in log order. It holds the lock for one claim at a time, so that releases come in between.
func (s *Store) copyHeld(entries []timerindex.Entry, kind segment.Kind, lock *wait.SlowLock, isPending func(timerindex.Entry) bool) error {
	for len(entries) > 0 {
		count := s.moveCount(entries)
		lock.Lock()
		err := s.copySome(slices.DeleteFunc(slices.Clone(entries[:count]), func(e timerindex.Entry) bool { return !isPending(e) }), kind)
		if lock.Unlock(); err == nil {
			entries = entries[count:]
		} else if !errors.Is(err, ErrNotFound) { // which means that a topic was deleted meanwhile
			return err
		}
	}
	return s.background.Err()
}

// copySome returns once the views have the copies.
func (s *Store) copySome(entries []timerindex.Entry, kind segment.Kind) error {
	var out Records
	defer out.Release()
	moves, err := s.readHeld(entries, kind, &out)
	if err != nil {
		return err
	}
	now := s.Now().UnixMilli()
	for i := range moves {
		moves[i].hold.due = correctedDue(out.List[i], moves[i].hold, now)
	}
	var sweep *control
	if kind == kindTimer && len(entries) > 0 {
		// The originals end in the same claim, so no crash leaves two of one timer.
		sweep = new(sweepFrame(timerindex.Sweep{Below: entries[len(entries)-1].LogOffset + 1, Through: timerindex.Last}, nil))
	} else if len(moves) == 0 {
		return nil
	}
	ticket, err := s.appendMoves(context.Background(), s.reserveVital, flush.Vital, moves, sweep)
	if err != nil {
		return err
	}
	return s.pipeline.AwaitApplied(ticket.end)
}

// reserveVital is for the keeper, which has to make its own segments.
func (s *Store) reserveVital(ctx context.Context, size int, class flush.Class, order func(int64) error) (flush.Claim, error) {
	for {
		claim, err := s.pipeline.TryReserve(ctx, size, class, order)
		if _, noRoom := errors.AsType[*flush.NoRoomError](err); !noRoom {
			return claim, err
		}
		if err := s.log.Prepare(); err != nil {
			return flush.Claim{}, err
		}
	}
}
