package flush

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// ErrFollowing is what an append gets from a pipeline that copies another node's log.
var ErrFollowing = errors.New("this node is a replica, and takes no writes")

// Stamped is the end of the batches that have been handed to the device.
func (p *Pipeline) Stamped() int64 { return p.stamped.Load() }

// AwaitStamped returns once Stamped has reached offset.
func (p *Pipeline) AwaitStamped(ctx context.Context, offset int64) error {
	return p.stamped.Wait(ctx, offset)
}

// CopyTail fills a stretch from the write buffers, up to a batch boundary that
// is stamped, and reports whether they still had its start. Buffer has MaxBatchSize bytes.
func (p *Pipeline) CopyTail(s *segment.Stretch, limit int64, buffer []byte) bool {
	t := p.tail
	var pins Pins
	defer pins.Release()
	t.mu.Lock()
	for _, c := range t.live {
		if c.first <= s.Offset && s.Offset < min(c.held, c.end()) {
			s.Bytes = c.slice(s.Offset, min(limit, s.SegmentEnd, c.held, c.end()))
			if pins.cache = t; t.pin(c, &pins) {
				t.mu.Unlock()
			} else {
				defer t.mu.Unlock()
			}
			s.Bytes = buffer[:copy(buffer, s.Bytes)]
			return true
		}
	}
	t.mu.Unlock()
	return false
}

// Follow appends another node's batches, which must come next in a segment that
// is prepared. Small ones share a write. It is for one goroutine.
func (p *Pipeline) Follow(ctx context.Context, s segment.Stretch) error {
	if at := p.Claimed(); s.Offset != at && (s.SegmentStart != at || s.Offset != at+segment.HeaderSize) {
		return fmt.Errorf("got the log from offset %d instead of %d", s.Offset, at)
	}
	for b, err := range p.log.Batches(s) {
		for placed := false; err == nil && !placed; {
			var needApplied int64
			if placed, needApplied, err = p.place(b); err == nil && !placed {
				err = p.applied.Wait(ctx, needApplied)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// place copies a batch into the buffer, or says how far applied must advance first.
func (p *Pipeline) place(b segment.CopiedBatch) (placed bool, needApplied int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal != nil {
		return false, 0, p.refusal
	}
	defer p.work.Raise()
	end := b.Offset + int64(len(b.Bytes))
	if end > p.chunk.end() || b.Offset != p.assigned || p.open != nil && end-p.open.Offset >= segment.PadFrom {
		if p.open != nil {
			p.closeBatch(p.assigned)
		}
	}
	if end > p.chunk.end() {
		// The new chunk begins with the last partial block, whose stamps are final once it is written.
		if b.Offset%disk.BlockSize != 0 && p.applied.Load() < b.Offset {
			return false, b.Offset, nil
		}
		var partial []byte
		if b.Offset%disk.BlockSize != 0 {
			partial = p.chunk.slice(disk.AlignDown(b.Offset), b.Offset)
		}
		next, needApplied := p.tail.next(b.Offset, p.applied.Load())
		if next == nil {
			return false, needApplied, nil
		}
		copy(next.bytes, partial)
		p.chunk = next
	}
	copy(p.chunk.slice(b.Offset, end), b.Bytes)
	if p.open == nil {
		p.assigned = b.Offset
		p.openBatch().Copied = true
	}
	p.open.Length = int(end-p.open.Offset) - segment.StampSize - b.Padding
	if p.assigned, p.claimed = end, end; b.Padding > 0 || end-p.open.Offset >= segment.PadFrom {
		p.closeBatch(end)
	}
	return true, 0, nil
}
