package flush

import (
	"context"
	"fmt"
	"math"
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

// overlapFrom is the size from which a batch is padded to a whole block, and may be written beside the write
// before it. Below it, the padding would waste more than a sixteenth of the log on average.
const overlapFrom = 32 << 10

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
	// work wakes a writing goroutine, and compressorWork a compressor.
	work, compressorWork wait.Signal
	// overlapSize is overlapFrom, or less with tiny segments.
	overlapSize int

	mu sync.Mutex
	// reserved is the end of the last reservation. Next also counts the batch headers and padding after it.
	reserved, next int64
	segmentEnd     int64
	buffer         *writeBuffer
	open           *batch   // still growing
	closed         []*batch // waiting for the writer
	free           []*batch // for reuse
	// hasNews says that the writer may find more to do than when it was last told.
	hasNews bool
	// writing says that a write is in flight. Its owner comes back for more, so a new batch is no news.
	writing bool
	// stopped is the error that appends get, once there is one.
	stopped error
}

// newBatcher begins at the log offset end, whose block already holds the bytes of partial.
func newBatcher(config Config, log *segment.Log, out *segment.Writer, tail *TailCache, applied *wait.Watermark, end int64, partial []byte) *batcher {
	q := &batcher{
		config: config, log: log, out: out, tail: tail, applied: applied,
		work: wait.NewSignal(), compressorWork: wait.NewSignal(),
		overlapSize: min(overlapFrom, tail.bufferSize/8),
		reserved:    end, next: end, segmentEnd: end,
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
	for {
		r, need, err := q.reserveNow(size, class, order, true)
		switch {
		case err != nil || need == (shortage{}):
			return r, err
		case need.limit > 0:
			return Reservation{}, &NoRoomError{Limit: need.limit}
		}
		if err := q.applied.Wait(ctx, need.applied); err != nil {
			return Reservation{}, err
		}
	}
}

// reserveNow never waits. Without wakesWriter, the caller must see to it that the reservation is written.
func (q *batcher) reserveNow(size int, class Class, order func(end int64) error, wakesWriter bool) (r Reservation, need shortage, err error) {
	if q.config.Follows {
		return r, need, ErrFollowing
	}
	if size > q.maxAppend()+AppendSlack {
		return r, need, fmt.Errorf("a reservation of %d bytes can never fit in a batch: raise the segment size", size)
	}
	q.mu.Lock()
	err = q.stopped
	if err == nil {
		need = q.makeRoom(int64(size), class)
	}
	if err == nil && need == (shortage{}) {
		r, err = q.add(size, order)
	}
	wake := q.hasNews && (wakesWriter || r.batch == nil)
	q.hasNews = false
	q.mu.Unlock()
	if wake {
		q.work.Raise()
	}
	return r, need, err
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

// add grows the open batch by size bytes, for which makeRoom has made room.
func (q *batcher) add(size int, order func(end int64) error) (Reservation, error) {
	offset := q.next
	if q.open == nil {
		offset += segment.BatchHeaderSize
	}
	end := offset + int64(size)
	if err := order(end); err != nil {
		return Reservation{}, err
	}
	b := q.openBatch()
	q.hasNews = q.hasNews || b.Length < q.overlapSize && b.Length+size >= q.overlapSize
	b.reservations++
	b.Length += size
	q.next, q.reserved = end, end
	// A compressed write is made of small batches, so that they can be compressed side by side.
	if b.Length >= FullBatch || b.compressible && b.Length >= segment.PadFrom || q.config.Mode == Each {
		q.endBatch()
	}
	// The buffer cannot be reused before the reservation is done.
	return Reservation{Offset: offset, Bytes: q.buffer.slice(offset, end), batch: b}, nil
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
	q.open, q.hasNews = b, q.hasNews || !q.writing
	q.next += segment.BatchHeaderSize
	return b
}

// endBatch closes the open batch. A large one is padded, so that the next write need not wait for it.
func (q *batcher) endBatch() {
	b := q.open
	if b.Length+segment.BatchHeaderSize >= segment.PadFrom || b.Length >= q.overlapSize && !b.compressible && !b.Replicated {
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
	q.open, q.closed, q.hasNews = nil, append(q.closed, b), true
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

// A window says which batch the next write may begin with.
type window struct {
	// An open batch must have minSize bytes. Any batch must begin below before, and have at most maxSize bytes.
	minSize, maxSize int
	before           int64
}

var anyBatch = window{maxSize: segment.MaxBatchSize, before: math.MaxInt64}

// A backlog says what is left in the batcher after a take.
type backlog struct {
	// waiting says that there are batches, closed that one of them is complete, and stopped that no more will come.
	waiting, closed, stopped bool
	// blocked says that writes are in flight. Whoever completes the last of them takes what is waiting.
	blocked bool
	// gathering is the time left while the open batch is waiting out CommitWait.
	gathering time.Duration
}

// take recycles the batches in w, and replaces them with those of the next write, if any are ready and fit the window.
// Writing says whether other writes are in flight.
func (q *batcher) take(w *write, allowed window, writing bool) (left backlog) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.free, w.batches = append(q.free, w.batches...), w.batches[:0]
	if b := q.open; len(q.closed) == 0 && b != nil && b.Length >= allowed.minSize && b.Length <= allowed.maxSize && b.Offset < allowed.before {
		if q.config.CommitWait > 0 && q.stopped == nil {
			left.gathering = max(time.Until(b.due), 0)
		}
		if left.gathering == 0 {
			q.endBatch()
		}
	}
	if len(q.closed) > 0 {
		if b := q.closed[0]; b.Offset < allowed.before && int(b.End()-b.Offset) <= allowed.maxSize {
			n := q.batchesInNextWrite()
			w.batches = append(w.batches, q.closed[:n]...)
			q.closed = slices.Delete(q.closed, 0, n)
		}
	}
	q.hasNews, q.writing, left.blocked = false, writing || len(w.batches) > 0, writing
	left.waiting, left.closed, left.stopped = len(q.closed) > 0 || q.open != nil, len(q.closed) > 0, q.stopped != nil
	return left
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
