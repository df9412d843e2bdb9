package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// ErrDamaged means that a read with Records.Strict has met messages that were lost to damage.
var ErrDamaged = errors.New("the log is damaged")

// lostMessages is the error for the offsets [from, to).
func (q *Queue) lostMessages(from, to int64) error {
	return fmt.Errorf("%w: queue %d of topic %s has lost what it had at the offsets %d to %d", ErrDamaged, q.id, q.topic.name, from, to-1)
}

// crossGaps moves a strict read past the gaps that it begins at, if any. It fails unless an import left them.
func (q *Queue) crossGaps(ctx context.Context, out *Records) error {
	s, first := q.topic.store, out.Next
	var noticed int64 // the log offset at which the last gap was made
	after := s.pipeline.Committed()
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
	// An imported log never begins at 0. In one that may be imported, only the log itself can tell.
	if s.log.Start() > 0 {
		before, err := q.logOffsetBefore(first, out.Min)
		if err != nil {
			return err
		}
		if noticed > before { // a repaired file's gaps have the log offset of the message before them
			after = noticed
		}
		from := max(before-segment.FrameHeaderSize, s.log.Start())
		if damaged, err := s.isDamaged(ctx, from, after, from, after); errors.Is(err, segment.ErrExpired) {
			return queue.ErrTrimmed
		} else if err != nil || !damaged {
			return err
		}
	}
	return q.lostMessages(first, out.Next)
}

// logOffsetBefore finds the last message below an offset, or returns 0.
func (q *Queue) logOffsetBefore(offset, oldest int64) (logOffset int64, err error) {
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

// checkSoundAt returns ErrDamaged if the frame of a record at logOffset would begin in damage. End is the log's.
func (s *Store) checkSoundAt(ctx context.Context, logOffset, end int64) error {
	at := logOffset - segment.FrameHeaderSize
	start, _, ok := s.log.Bounds(at)
	if !ok || logOffset >= end {
		return nil
	}
	// A scan that begins inside a frame takes its rest for damage, but no frame reaches this far.
	from := max(start, disk.AlignDown(at-segment.MaxBatchSize))
	damaged, err := s.isDamaged(ctx, from, min(disk.AlignUp(at+1), end), at, at)
	switch {
	case damaged:
		return fmt.Errorf("%w at log offset %d", ErrDamaged, logOffset)
	case errors.Is(err, segment.ErrExpired):
		return nil
	}
	return err
}

// mendAt has damage mended in which the frame of a record at logOffset would begin. The offset may be anything.
func (s *Store) mendAt(ctx context.Context, logOffset, end int64) error {
	at := logOffset - segment.FrameHeaderSize
	start, segmentEnd, ok := s.log.Bounds(at)
	if !ok || logOffset >= end {
		return nil
	}
	from := max(start, disk.AlignDown(at-segment.MaxBatchSize))
	damage, _, err := s.log.Check(ctx, segment.Range{From: from, To: min(segmentEnd, end)}, at+1)
	for _, r := range damage {
		// A scan that begins inside a frame takes its rest for damage, but no frame reaches this far.
		if r.From <= at && at < r.To {
			s.noteDamage(r, byRead)
			return s.awaitMend(ctx, r, heldTimeout)
		}
	}
	if errors.Is(err, segment.ErrExpired) {
		return nil
	}
	return err
}

// isDamaged scans the log in [from, to) for damage that touches [first, last], and reports what it finds.
func (s *Store) isDamaged(ctx context.Context, from, to, first, last int64) (bool, error) {
	search := damageSearch{store: s, first: first, last: last}
	err := s.log.Scan(ctx, from, to, &search)
	if search.found {
		return true, nil
	}
	return false, err
}

type damageSearch struct {
	store       *Store
	first, last int64
	found       bool
}

func (d *damageSearch) Frame(int64, segment.Frame) error {
	if d.found {
		return errFound
	}
	return nil
}

func (d *damageSearch) Damage(damage segment.Damage, offset int64, _ []byte) {
	if offset <= d.last && offset+damage.Length > d.first {
		d.found = true
		d.store.reportDamage(damage)
	}
}
