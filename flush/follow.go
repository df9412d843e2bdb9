package flush

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// ErrFollowing is what an append gets from a pipeline that replicates another node's log.
var ErrFollowing = errors.New("this node is a replica, and takes no writes")

// Follow appends another node's batches, which must come next, in a segment that
// is preallocated. Small batches share a write. It is for one goroutine.
func (p *Pipeline) Follow(ctx context.Context, s segment.BatchRange) error {
	at := p.Reserved()
	opensSegment := s.SegmentStart == at && s.Offset == at+segment.HeaderSize
	if s.Offset != at && !opensSegment {
		return fmt.Errorf("got the log from offset %d instead of %d", s.Offset, at)
	}
	for b, err := range s.Verify(p.log.Secrets()) {
		if before := p.syncer.config.BeforeFollow; err == nil && before != nil {
			err = before(b.Frames())
		}
		if err != nil {
			return err
		}
		if err := p.batcher.follow(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

// follow copies a batch into the write buffers, and waits while they are full.
func (q *batcher) follow(ctx context.Context, b segment.VerifiedBatch) error {
	for {
		needApplied, err := q.tryFollow(b)
		if err != nil || needApplied == 0 {
			return err
		}
		if err := q.applied.Wait(ctx, needApplied); err != nil {
			return err
		}
	}
}

// tryFollow returns 0 if it has copied the batch, or else how far applied must advance first.
func (q *batcher) tryFollow(b segment.VerifiedBatch) (needApplied int64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped != nil {
		return 0, q.stopped
	}
	defer q.work.Raise()
	end := b.Offset + int64(len(b.Bytes))
	if q.open != nil && (end > q.buffer.end() || b.Offset != q.next || end-q.open.Offset >= segment.PadFrom) {
		q.closeBatch(q.next)
	}
	if end > q.buffer.end() {
		// The new buffer begins with the last partial block, whose batch headers are final only once it is written.
		var partial []byte
		if b.Offset%disk.BlockSize != 0 {
			if q.applied.Load() < b.Offset {
				return b.Offset, nil
			}
			partial = q.buffer.slice(disk.AlignDown(b.Offset), b.Offset)
		}
		buffer, needApplied := q.tail.nextBuffer(b.Offset, q.applied.Load())
		if buffer == nil {
			return needApplied, nil
		}
		copy(buffer.bytes, partial)
		q.buffer = buffer
	}
	copy(q.buffer.slice(b.Offset, end), b.Bytes)
	if q.open == nil {
		q.next = b.Offset
		q.openBatch().Replicated = true
	}
	q.open.Length = int(end-q.open.Offset) - segment.BatchHeaderSize - b.Padding
	q.next, q.reserved = end, end
	if b.Padding > 0 || end-q.open.Offset >= segment.PadFrom {
		q.closeBatch(end)
	}
	return 0, nil
}
