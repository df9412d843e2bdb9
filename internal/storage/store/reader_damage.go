package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// nearby is how far around an offset the Reader first looks for sound frames.
const nearby = 32 << 10

// fetchRepaired is fetch for slots that are known to be frames. Those that it leaves nil are lost, or have expired.
func (r *Reader) fetchRepaired(out *Records) (err error) {
	for range maxAttempts {
		if err = r.fetch(out); err != nil || !r.hasPeers() {
			return err
		}
		if err = r.repairSlots(r.background, out.slots, backgroundTimeout); !errors.Is(err, errRepaired) {
			return err
		}
		for i := range out.slots {
			out.slots[i].Frame = nil
		}
	}
	return err
}

// repairSlots asks for the slots without a frame to be repaired. It returns errRepaired if some were, and nil if all are lost.
func (r *Reader) repairSlots(ctx context.Context, slots []segment.Slot, timeout time.Duration) error {
	var damaged []segment.Range
	for i := range slots {
		if slot := &slots[i]; slot.Frame == nil && slot.Offset >= r.log.Start() {
			damaged = append(damaged, rangeOf(slot))
			r.damage.add(rangeOf(slot), byRead)
		}
	}
	return r.damage.awaitRepair(ctx, timeout, damaged...)
}

// checkDamageAt follows a read that found no frame at an offset, which may be anything below the log's end.
// If the offset lies in damage, it has that repaired. A strict read fails if the damage stays.
func (r *Reader) checkDamageAt(ctx context.Context, offset, logEnd int64, strict bool) error {
	start, end, ok := r.log.Bounds(offset)
	if !ok || !strict && !r.hasPeers() {
		return nil
	}
	segmentRange := segment.Range{From: start, To: min(end, logEnd)}
	from, sound := r.scanStartFor(offset, segmentRange)
	if sound {
		return nil
	}
	damage, _, err := r.log.Repairer.Check(ctx, segment.Range{From: from, To: segmentRange.To}, offset+1)
	i := slices.IndexFunc(damage, func(d segment.Range) bool { return d.From <= offset && offset < d.To })
	if errors.Is(err, segment.ErrExpired) {
		return nil
	} else if i < 0 {
		return err
	}
	r.damage.add(damage[i], byRead)
	if err := r.damage.awaitRepair(ctx, backgroundTimeout, damage[i]); err != nil || !strict {
		return err
	}
	return fmt.Errorf("%w at log offset %d", ErrDamaged, offset+segment.FrameHeaderSize)
}

// scanStartFor returns an offset from which a scan can tell whether another one lies in damage,
// unless it finds that one inside a sound frame. It reads little in the usual case, so that
// a client cannot make the store scan megabytes with each offset that it makes up.
func (r *Reader) scanStartFor(offset int64, within segment.Range) (from int64, sound bool) {
	for reach := int64(nearby); reach < segment.MaxBatchSize/4; reach *= 4 {
		window := segment.Range{From: max(offset-reach, within.From), To: min(offset+reach, within.To)}
		b, err := r.log.Reader.ReadRaw(window)
		if err != nil {
			break // the scan will report it
		}
		from = -1
		for at, f := range r.log.Secrets().ValidFrames(b, window.From) {
			switch {
			case at > offset:
			case offset < at+int64(len(f)):
				return 0, true
			case f.Kind() == segment.KindBatchHeader:
				from = at
			}
		}
		if from >= 0 {
			return from, false
		}
	}
	// A scan that begins inside a frame takes the rest of it for damage, but no frame reaches this far.
	return max(within.From, disk.AlignDown(offset-segment.MaxBatchSize)), false
}

// lostMessages is the error for a queue's offsets [from, to).
func lostMessages(q *Queue, from, to int64) error {
	return fmt.Errorf("%w: queue %d of topic %s has lost what it had at the offsets %d to %d", ErrDamaged, q.id, q.topic.name, from, to-1)
}

// crossGaps moves a strict read past the gaps that it begins at, if any. It fails unless an import left them.
func (r *Reader) crossGaps(ctx context.Context, q *Queue, out *Records) error {
	first, after := out.Next, r.pipeline.Committer.Committed()
	var noticed int64 // the log offset at which the last gap was made
	err := q.entries.Scan(first, out.Max, func(offset int64, e queue.Entry) bool {
		if !e.IsGap() {
			after = e.LogOffset
			return false
		}
		out.Next, noticed = offset+1, e.LogOffset
		return true
	})
	if err != nil || out.Next == first {
		return err
	}
	// An imported log never begins at 0. In any other log, only a scan can tell an import's gaps from damage.
	if r.log.Start() > 0 {
		before, err := logOffsetBefore(q, first, out.Min)
		if err != nil {
			return err
		}
		if noticed > before { // a rebuilt file's gaps have the log offset of the message before them
			after = noticed
		}
		if damaged, err := r.hasDamage(ctx, max(before-segment.FrameHeaderSize, r.log.Start()), after); errors.Is(err, segment.ErrExpired) {
			return queue.ErrTrimmed
		} else if err != nil || !damaged {
			return err
		}
	}
	return lostMessages(q, first, out.Next)
}

// logOffsetBefore finds a queue's last message below an offset, or returns 0.
func logOffsetBefore(q *Queue, offset, oldest int64) (logOffset int64, err error) {
	for ; offset > oldest && logOffset == 0 && err == nil; offset -= maxExamined {
		err = q.entries.Scan(max(offset-maxExamined, oldest), offset, func(_ int64, e queue.Entry) bool {
			if !e.IsGap() {
				logOffset = e.LogOffset
			}
			return true
		})
	}
	return logOffset, err
}

// hasDamage scans the log in [from, to), and reports the first damage that it finds.
func (r *Reader) hasDamage(ctx context.Context, from, to int64) (found bool, err error) {
	err = r.log.Reader.Scan(ctx, from, to, visitor{
		frame: func(int64, segment.Frame) error {
			if found {
				return errFound
			}
			return nil
		},
		damage: func(damaged segment.Range, _ []byte) {
			found = true
			r.damage.report(damaged)
		},
	})
	if found {
		return true, nil
	}
	return false, err
}
