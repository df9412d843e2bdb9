package flush

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// FullBatch is the size at which a batch stops growing: larger writes are no
// faster, and everyone in a batch waits for all of it.
const FullBatch = 4 << 20

// maxReserve bounds the prepared room that messages may not use.
const maxReserve = 16 << 20

// A Class says how far into the reserve at the end of the prepared segments an
// append may go. The reserve keeps a store working when its disk is full.
type Class int

// The classes, as halves of the reserve that each must leave. All but Vital
// also leave what the log holds back.
const (
	// Vital appends are those that let retention free space.
	Vital Class = iota
	// Control appends are topics and consumers' offsets.
	Control
	// Message appends stay out of the reserve.
	Message
)

// A NoRoomError is what TryReserve returns instead of waiting for a segment.
type NoRoomError struct {
	// Limit is how far segments must reach for the append to fit.
	Limit int64
}

func (e *NoRoomError) Error() string {
	return fmt.Sprintf("no segment reaches log offset %d yet", e.Limit)
}

type batch struct {
	segment.Batch
	// filling counts the callers that are still copying into the batch. It starts at more
	// than there can be, and is corrected at the end, which spares each claim an atomic step.
	filling sync.WaitGroup
	claims  int
	// due is when Config.CommitWait ends, if there is one.
	due time.Time

	// packs says that it is likely to be compressed, and taken that a packer prepares it. Both are under the lock.
	packs, taken bool
	packing      sync.WaitGroup
	packed       atomic.Bool
}

func (b *batch) endClaims() {
	b.filling.Add(b.claims - segment.MaxBatchSize)
	b.claims = 0
}

// A Claim is space in the log. Its holder fills Bytes with sealed frames and
// calls Done at once: the whole batch waits for it.
type Claim struct {
	Offset int64
	Bytes  []byte
	batch  *batch
}

// End is the offset to wait for.
func (c Claim) End() int64 { return c.Offset + int64(len(c.Bytes)) }

// Done hands the bytes over.
func (c Claim) Done() { c.batch.filling.Done() }

// AppendSlack is how far a claim may pass MaxAppend. A batch still has room for it, with its stamps.
const AppendSlack = disk.BlockSize / 2

// MaxAppend is the most that one Reserve should ask for.
func (p *Pipeline) MaxAppend() int { return p.tail.chunkSize - 2*disk.BlockSize }

// Reserve claims size bytes within one batch, so that a crash keeps all of them
// or none. It waits while the buffer is full, and for segments. Just before the claim is made it
// calls order, under the lock, with the offset that the claim will end at; an
// error from order cancels the claim.
func (p *Pipeline) Reserve(ctx context.Context, size int, class Class, order func(end int64) error) (Claim, error) {
	for {
		claim, err := p.TryReserve(ctx, size, class, order)
		if err == nil {
			return claim, nil
		}
		noRoom, ok := errors.AsType[*NoRoomError](err)
		if !ok {
			return Claim{}, err
		}
		if err := p.log.AwaitLimit(ctx, noRoom.Limit); err != nil {
			return Claim{}, err
		}
	}
}

// TryReserve is Reserve for a caller that may hold up the very goroutine that makes segments.
func (p *Pipeline) TryReserve(ctx context.Context, size int, class Class, order func(end int64) error) (Claim, error) {
	if p.config.Follows {
		return Claim{}, ErrFollowing
	}
	if size > p.MaxAppend()+AppendSlack {
		return Claim{}, fmt.Errorf("a claim of %d bytes can never fit in a batch: raise the segment size", size)
	}
	for {
		p.mu.Lock()
		if err := p.refusal; err != nil {
			p.mu.Unlock()
			return Claim{}, err
		}
		lack := p.makeRoom(int64(size), class)
		if lack == (shortage{}) {
			c := p.chunk
			offset, b, err := p.claim(size, order)
			if p.mu.Unlock(); err != nil {
				return Claim{}, err
			}
			// The chunk stays in its place until the claim is done.
			return Claim{Offset: offset, Bytes: c.slice(offset, offset+int64(size)), batch: b}, nil
		}
		p.mu.Unlock()

		if lack.limit > 0 {
			return Claim{}, &NoRoomError{Limit: lack.limit}
		}
		if err := p.applied.Wait(ctx, lack.applied); err != nil {
			return Claim{}, err
		}
	}
}

// A shortage is what has to advance, and how far, before an append fits.
type shortage struct{ limit, applied int64 }

// makeRoom moves on to the next chunk or segment until size bytes fit. It
// always leaves room for one more stamp, whose batch can pad out either.
func (p *Pipeline) makeRoom(size int64, class Class) shortage {
	reserve := min(p.log.SegmentSize()/4, maxReserve) / 2 * int64(class)
	if class != Vital {
		reserve += p.log.HeldBack()
	}
	for {
		start, end := p.assigned, p.assigned+size+segment.StampSize
		if p.open == nil {
			end += segment.StampSize
		}
		fits := end <= p.segmentEnd
		if !fits {
			start = p.segmentEnd + segment.HeaderSize
			end = start + size + 2*segment.StampSize
		}
		switch {
		case end+reserve > p.log.Limit():
			return shortage{limit: end + reserve}
		case p.assigned == p.segmentEnd:
			_, p.segmentEnd, _ = p.log.Bounds(start)
			p.assigned = start
		case fits && end <= p.chunk.end():
			return shortage{}
		case !fits && p.segmentEnd <= p.chunk.end():
			p.closeBatch(p.segmentEnd)
		default:
			if p.open != nil || p.assigned%disk.BlockSize != 0 {
				p.padBatch()
				continue
			}
			next, needApplied := p.tail.next(p.assigned, p.applied.Load())
			if next == nil {
				return shortage{applied: needApplied}
			}
			p.chunk = next
		}
	}
}

func (p *Pipeline) claim(size int, order func(end int64) error) (offset int64, _ *batch, _ error) {
	offset = p.assigned
	if p.open == nil {
		offset += segment.StampSize
	}
	if err := order(offset + int64(size)); err != nil {
		return 0, nil, err
	}
	b := p.openBatch()
	b.claims++
	b.Length += size
	p.assigned += int64(size)
	p.claimed = p.assigned
	// A packed write is made of small batches, so that they can be compressed side by side.
	if b.Length >= FullBatch || b.packs && b.Length >= segment.PadFrom || p.config.Mode == Each {
		p.endBatch()
		p.work.Raise()
	}
	return offset, b, nil
}

func (p *Pipeline) openBatch() *batch {
	if p.open != nil {
		return p.open
	}
	if n := len(p.idle); n > 0 {
		p.open, p.idle = p.idle[n-1], p.idle[:n-1]
	} else {
		p.open = new(batch)
	}
	p.open.Reset(p.assigned)
	p.open.packs, p.open.taken = !p.writer.Skips() && p.log.Packs(p.assigned), false
	p.open.packed.Store(false)
	p.open.filling.Add(segment.MaxBatchSize)
	if wait := p.config.CommitWait; wait > 0 {
		p.open.due = time.Now().Add(wait)
	}
	p.assigned += segment.StampSize
	p.work.Raise()
	return p.open
}

// endBatch ends the open batch, with padding only if it is large.
func (p *Pipeline) endBatch() {
	if p.open.Length+segment.StampSize >= segment.PadFrom {
		p.padBatch()
	} else {
		p.closeBatch(p.assigned)
	}
}

// padBatch ends the open batch, or an empty one, at a block's end.
func (p *Pipeline) padBatch() {
	p.openBatch()
	p.closeBatch(disk.AlignUp(p.assigned))
}

// closeBatch ends the open batch, or an empty one, with padding up to end.
func (p *Pipeline) closeBatch(end int64) {
	b := p.openBatch()
	b.endClaims()
	b.Blocks = p.chunk.slice(disk.AlignDown(b.Offset), end)
	p.assigned, p.chunk.used = end, end
	if p.open, p.closed = nil, append(p.closed, b); b.packs && (len(p.closed) > 1 || b.Length >= segment.PadFrom) {
		p.packable.Raise()
	}
}
