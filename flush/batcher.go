package flush

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// FullBatch is the size at which a batch stops growing: larger writes are no
// faster, and everyone in a batch waits for all of it.
const FullBatch = 4 << 20

// maxReservations is more than a batch can hold.
const maxReservations = segment.MaxBatchSize

type batch struct {
	segment.Batch
	// filling counts the reservations that are not done. It starts at maxReservations and is
	// corrected when the batch closes, which spares each reservation an atomic addition.
	filling      sync.WaitGroup
	reservations int
	// due is when Config.CommitWait ends, if there is one.
	due time.Time

	// compressible says that sealing will probably compress the batch, and taken that a
	// compressor has it. The batcher's lock guards both.
	compressible, taken bool
	// The compressor sets compressed, and then ends compressing.
	compressing sync.WaitGroup
	compressed  atomic.Bool
}

func (b *batch) endReservations() {
	b.filling.Add(b.reservations - maxReservations)
	b.reservations = 0
}

// A batcher hands out space in the write buffers, and cuts it into batches for the writer.
type batcher struct {
	config  Config
	log     *segment.Log
	out     *segment.Writer
	tail    *TailCache
	applied *wait.Watermark
	// work wakes the writer, and compressorWork a compressor.
	work, compressorWork wait.Signal

	mu sync.Mutex
	// reserved is the end of the last reservation. Next also counts the batch headers and padding after it.
	reserved, next int64
	segmentEnd     int64
	buffer         *writeBuffer
	open           *batch   // still growing
	closed         []*batch // waiting for the writer
	free           []*batch // for reuse
	// stopped is the error that appends get, once there is one.
	stopped error
}

// newBatcher begins at the log offset end, whose block already holds the bytes of partial.
func newBatcher(config Config, log *segment.Log, out *segment.Writer, tail *TailCache, applied *wait.Watermark, end int64, partial []byte) *batcher {
	q := &batcher{
		config: config, log: log, out: out, tail: tail, applied: applied,
		work: wait.NewSignal(), compressorWork: wait.NewSignal(),
		reserved: end, next: end, segmentEnd: end,
	}
	if start, segmentEnd, ok := log.Bounds(end); ok && end > start {
		q.segmentEnd = segmentEnd
	}
	q.buffer, _ = tail.nextBuffer(end, end)
	copy(q.buffer.bytes, partial)
	return q
}

func (q *batcher) maxAppend() int { return q.tail.bufferSize - 2*disk.BlockSize }

func (q *batcher) reservedEnd() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.reserved
}

// stop makes further appends fail with err. The writer stops once it has written the others.
func (q *batcher) stop(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped = err
	q.work.Raise()
}

// reserve is Pipeline.TryReserve.
func (q *batcher) reserve(ctx context.Context, size int, class Class, order func(end int64) error) (Reservation, error) {
	if q.config.Follows {
		return Reservation{}, ErrFollowing
	}
	if size > q.maxAppend()+AppendSlack {
		return Reservation{}, fmt.Errorf("a reservation of %d bytes can never fit in a batch: raise the segment size", size)
	}
	for {
		q.mu.Lock()
		if err := q.stopped; err != nil {
			q.mu.Unlock()
			return Reservation{}, err
		}
		need := q.makeRoom(int64(size), class)
		if need == (shortage{}) {
			buffer := q.buffer
			offset, b, err := q.add(size, order)
			q.mu.Unlock()
			if err != nil {
				return Reservation{}, err
			}
			// The buffer cannot be reused before the reservation is done.
			return Reservation{Offset: offset, Bytes: buffer.slice(offset, offset+int64(size)), batch: b}, nil
		}
		q.mu.Unlock()

		if need.limit > 0 {
			return Reservation{}, &NoRoomError{Limit: need.limit}
		}
		if err := q.applied.Wait(ctx, need.applied); err != nil {
			return Reservation{}, err
		}
	}
}

// A shortage says how far the log's limit or the applied watermark must advance before an append fits.
type shortage struct{ limit, applied int64 }

// makeRoom moves on to the next write buffer or segment until size bytes fit. It always
// leaves room for one more batch header, so that an empty batch can pad out either.
func (q *batcher) makeRoom(size int64, class Class) shortage {
	margin := class.margin(q.log)
	for {
		start, end := q.next, q.next+size+segment.BatchHeaderSize
		if q.open == nil {
			end += segment.BatchHeaderSize
		}
		fitsSegment := end <= q.segmentEnd
		if !fitsSegment {
			start = q.segmentEnd + segment.HeaderSize
			end = start + size + 2*segment.BatchHeaderSize
		}
		switch {
		case end+margin > q.log.Limit():
			return shortage{limit: end + margin}
		case q.next == q.segmentEnd: // enter the next segment
			_, q.segmentEnd, _ = q.log.Bounds(start)
			q.next = start
		case fitsSegment && end <= q.buffer.end():
			return shortage{}
		case !fitsSegment && q.segmentEnd <= q.buffer.end(): // pad out the segment
			q.closeBatch(q.segmentEnd)
		case q.open != nil || q.next%disk.BlockSize != 0: // the next buffer must begin with a new block
			q.padBatch()
		default:
			buffer, needApplied := q.tail.nextBuffer(q.next, q.applied.Load())
			if buffer == nil {
				return shortage{applied: needApplied}
			}
			q.buffer = buffer
		}
	}
}

// add grows the open batch by size bytes, for which makeRoom has made room, and returns their offset.
func (q *batcher) add(size int, order func(end int64) error) (int64, *batch, error) {
	offset := q.next
	if q.open == nil {
		offset += segment.BatchHeaderSize
	}
	if err := order(offset + int64(size)); err != nil {
		return 0, nil, err
	}
	b := q.openBatch()
	b.reservations++
	b.Length += size
	q.next += int64(size)
	q.reserved = q.next
	// A compressed write is made of small batches, so that they can be compressed side by side.
	if b.Length >= FullBatch || b.compressible && b.Length >= segment.PadFrom || q.config.Mode == Each {
		q.endBatch()
		q.work.Raise()
	}
	return offset, b, nil
}

// openBatch returns the open batch, and starts one if there is none.
func (q *batcher) openBatch() *batch {
	if q.open != nil {
		return q.open
	}
	var b *batch
	if n := len(q.free); n > 0 {
		b, q.free = q.free[n-1], q.free[:n-1]
	} else {
		b = new(batch)
	}
	b.Reset(q.next)
	b.compressible, b.taken = q.out.Compresses(q.next), false
	b.compressed.Store(false)
	b.filling.Add(maxReservations)
	if q.config.CommitWait > 0 {
		b.due = time.Now().Add(q.config.CommitWait)
	}
	q.open = b
	q.next += segment.BatchHeaderSize
	q.work.Raise()
	return b
}

// endBatch closes the open batch, with padding only if it is large.
func (q *batcher) endBatch() {
	if q.open.Length+segment.BatchHeaderSize >= segment.PadFrom {
		q.padBatch()
	} else {
		q.closeBatch(q.next)
	}
}

// padBatch closes the open batch, or an empty one, at a block's end.
func (q *batcher) padBatch() {
	q.openBatch()
	q.closeBatch(disk.AlignUp(q.next))
}

// closeBatch closes the open batch, or an empty one, with padding up to end.
func (q *batcher) closeBatch(end int64) {
	b := q.openBatch()
	b.endReservations()
	b.Blocks = q.buffer.slice(disk.AlignDown(b.Offset), end)
	q.next, q.buffer.used = end, end
	q.open, q.closed = nil, append(q.closed, b)
	// The writer compresses a lone small batch itself, which saves waking a compressor.
	if b.compressible && (len(q.closed) > 1 || b.Length >= segment.PadFrom) {
		q.compressorWork.Raise()
	}
}

// addEmptyBatch reports whether it could open a batch without waiting.
func (q *batcher) addEmptyBatch() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped != nil || q.makeRoom(0, Control) != (shortage{}) {
		return false
	}
	q.openBatch()
	return true
}

// take recycles the batches in w, and replaces them with those of the next write, if
// there are any. While the open batch is waiting out CommitWait, it returns the time left.
func (q *batcher) take(w *write) (gathering time.Duration, stopped bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.free, w.batches = append(q.free, w.batches...), w.batches[:0]
	if len(q.closed) == 0 && q.open != nil {
		if q.config.CommitWait > 0 && q.stopped == nil {
			if left := time.Until(q.open.due); left > 0 {
				return left, false
			}
		}
		q.endBatch()
	}
	if len(q.closed) > 0 {
		n := q.batchesInNextWrite()
		w.batches = append(w.batches, q.closed[:n]...)
		q.closed = slices.Delete(q.closed, 0, n)
	}
	return 0, q.stopped != nil
}

// batchesInNextWrite counts the first closed batch, and the adjoining ones that are compressed already.
func (q *batcher) batchesInNextWrite() (n int) {
	first := q.closed[0]
	for n = 1; n < len(q.closed) && q.config.Mode != Each; n++ {
		if b := q.closed[n]; !b.compressed.Load() || b.Offset != q.closed[n-1].End() || b.End()-first.Offset > FullBatch {
			break
		}
	}
	return n
}

// awaitUnwritten waits for the callers that are still filling batches which a failed writer will never take.
func (q *batcher) awaitUnwritten() {
	if q.open != nil {
		q.open.endReservations()
		q.open.filling.Wait()
	}
	for _, b := range q.closed {
		b.filling.Wait()
	}
}
