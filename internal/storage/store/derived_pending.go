package store

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// The limits on pending messages.
const (
	// maxTimers keeps the memory for the first blocks of their files to some 10 MiB.
	maxTimers = 1 << 27
	// maxRecalls bounds the recalled timers that are not due yet. They are all in memory, and take up to 100 MiB.
	maxRecalls = 1 << 21
	// maxHalves bounds the undecided transactions, which are all in memory.
	maxHalves = 1 << 18
	// workingSegments are the segments of a log at its size limit that cannot expire:
	// the one being written, and those prepared ahead with room to relocate one.
	workingSegments = 4
)

// A PendingCount counts timers or half messages, and the bytes of their frames.
type PendingCount struct{ Count, Bytes int64 }

func (p PendingCount) plus(other PendingCount) PendingCount {
	return PendingCount{p.Count + other.Count, p.Bytes + other.Bytes}
}

// pendingTable is the derived structure of what timers and half messages have in common: their limits.
// It sees a frame before timerTable and halfTable do.
type pendingTable struct {
	memoryOnly
	*core
	queues *queueTable
	timers *timerTable
	halves *halfTable

	// largest is an upper bound on the size of a pending message's frame.
	largest int
	// latestStoreTime is an upper bound on the time at which one was first stored.
	latestStoreTime atomic.Int64
}

func (*pendingTable) kinds() []segment.Kind { return []segment.Kind{kindTimer, kindHalf} }

func (p *pendingTable) apply(f *frame) error {
	if !isRelocated(f.Frame) {
		p.latestStoreTime.Store(max(p.latestStoreTime.Load(), f.StoreTime))
	}
	// Only this goroutine changes the counts. While the log's start has expired, that of the timers may be too low.
	if p.timers.total.Count == 0 && len(p.halves.byHandle) == 0 && !p.queues.startExpired {
		p.largest = 0
	}
	p.largest = max(p.largest, len(f.Frame))
	return nil
}

func (*pendingTable) dropTopic(*Topic) {}

func (p *pendingTable) checkpoint(c *checkpoint) func() error {
	c.LargestHeld, c.HeldTime = p.largest, p.latestStoreTime.Load()
	return nil
}

func (p *pendingTable) restore(c *checkpoint) {
	p.largest = c.LargestHeld
	p.latestStoreTime.Store(c.HeldTime)
}

func (p *pendingTable) count() PendingCount { return p.timers.count().plus(p.halves.count()) }

// byteLimit gives pending messages half of what the working segments leave of the
// retention size. With any more, the same ones would be relocated again and again.
func (p *pendingTable) byteLimit() int64 { return p.byteLimitAt(p.options.Retention().Size) }

func (p *pendingTable) byteLimitAt(retentionSize int64) int64 {
	if retentionSize == 0 {
		return math.MaxInt64
	}
	return max((retentionSize-workingSegments*p.options.SegmentSize)/2, p.options.SegmentSize/4)
}

// checkRoom rejects a new pending message that would pass a limit.
func (p *pendingTable) checkRoom(kind segment.Kind, size int) error {
	timers, halves := p.timers.count(), p.halves.count()
	switch limit := p.byteLimit(); {
	case kind == kindTimer && timers.Count >= maxTimers:
		return fmt.Errorf("%w: the limit is %d timers", ErrTooManyPending, maxTimers)
	case kind == kindHalf && halves.Count >= maxHalves:
		return fmt.Errorf("%w: the limit is %d undecided transactions", ErrTooManyPending, maxHalves)
	case timers.Bytes+halves.Bytes+int64(size) > limit:
		return fmt.Errorf("%w: with this retention size, timers and undecided transactions may take %s", ErrTooManyPending, humanize.IBytes(uint64(limit)))
	}
	return nil
}

// checkSegmentSize rejects segments so small that a pending message could neither enter its queue nor be relocated.
func (p *pendingTable) checkSegmentSize() error {
	need := int64(p.largest + releaseMargin + 2*disk.BlockSize)
	if p.count().Count > 0 && need > int64(segment.BatchLimit(p.options.SegmentSize)) {
		return invalid("pending timers and transactions of up to %d bytes need a segment size of %s or more",
			p.largest, humanize.IBytes(uint64(2*disk.AlignUp(need))))
	}
	return nil
}
