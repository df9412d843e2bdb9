package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/segment"
)

// A Hole is a range of a leader's log, from one batch boundary to another, that has
// damage which the leader cannot repair. A follower adds the range to its own log as damage,
// and then repairs that like any other, which gives it the frames that are sound. It travels as JSON.
type Hole struct {
	segment.Range
	SegmentStart, SegmentEnd int64
	// Epochs are those that begin in it.
	Epochs []Epoch `json:"Tenures"`
}

func (h *Hole) Error() string {
	return fmt.Sprintf("the log is damaged between the offsets %d and %d", h.From, h.To)
}

// holeAt says why batches cannot be read: ErrRepairing, or a *Hole.
func (r *Replicator) holeAt(ctx context.Context, batches Batches, limit int64, buffer []byte) error {
	from := batches.Offset
	damage, end, err := r.log.Repairer.Check(ctx, segment.Range{From: from, To: min(limit, batches.SegmentEnd)}, from+1)
	if err != nil {
		return err
	}
	for _, d := range damage {
		r.damage.add(d, byScan)
	}
	for _, d := range damage {
		// The leader waits only for its first try. If a replica is away, the follower will ask that one itself.
		if isUntried, err := r.damage.status(d, noTimeout); r.hasPeers() && (isUntried || errors.Is(err, errRepaired)) {
			return ErrRepairing
		}
	}
	if len(damage) == 0 && r.log.Reader.ReadBatches(ctx, &batches, limit, buffer) == nil {
		return ErrRepairing // the repair has just ended, and the next read will succeed
	}
	from = batches.Offset
	return &Hole{
		Range: segment.Range{From: from, To: end}, SegmentStart: batches.SegmentStart, SegmentEnd: batches.SegmentEnd,
		Epochs: slices.DeleteFunc(r.History().Epochs, func(e Epoch) bool { return e.Start >= end || e.Start < from-segment.HeaderSize }),
	}
}

// FollowHole returns the *Realignment that adds a hole to a follower's log.
func (r *Replicator) FollowHole(ctx context.Context, h *Hole) error {
	if err := r.awaitSegment(ctx, h.SegmentStart, h.SegmentEnd); err != nil {
		return err
	}
	end := r.pipeline.Reserved()
	if h.From != max(end, h.SegmentStart+segment.HeaderSize) || h.To <= h.From || h.To > h.SegmentEnd || len(h.Epochs) > maxEpochs {
		return fmt.Errorf("got damage from log offset %d to %d, and this log ends at %d", h.From, h.To, end)
	}
	return &Realignment{End: end, Hole: h}
}
