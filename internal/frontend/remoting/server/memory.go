package server

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	// spareShare is the part of the free spare memory that one connection may have, as
	// switches divide their buffers: the more connections want some, the less each gets.
	spareShare = 4
	// requestCost is a goroutine's stack, and what its request keeps.
	requestCost = 8 << 10
	// memoryTimeout refuses a request just before its client's own 3 s run out.
	memoryTimeout = 2500 * time.Millisecond
	// smallFrame is the size up to which an answer needs no memory from the budget.
	smallFrame = 4 << 10
	// maxListings is how many are built at once. The size of one is known only afterwards.
	maxListings = 2
)

var errNoMemory = wire.Errorf(wire.Busy, "other connections are using the memory that this request needs (--memory): try again later")

// A pool is memory in two halves. The spare half is lent without a lock or a wait. A
// connection that gets none of it queues for the reserve, with one need at a time. So those
// that are stuck hold little of the reserve, and none waits for it while holding part of it.
type pool struct {
	budget  *Budget
	half    int64
	lent    atomic.Int64
	reserve reserve
	waiting atomic.Int32
}

func (p *pool) init(b *Budget, size int64) {
	p.budget, p.half, p.reserve.free = b, size/2, size/2
}

// An account is what one connection has of a pool.
type account struct {
	pool *pool

	mu        sync.Mutex
	returned  sync.Cond
	spare     int64
	inReserve bool
}

func (a *account) init(p *pool) { a.pool, a.returned.L = p, &a.mu }

// A Hold is memory that a connection has been lent. The zero value is none.
type Hold struct {
	account  *account
	size     int64
	reserved bool
	// exclusive marks the one need with which the connection has queued in hold.
	exclusive bool
	// since is the uptime at which it queued, or 0.
	since time.Duration
}

// IsReserved reports whether others may have to wait for this memory.
func (h *Hold) IsReserved() bool { return h.reserved }

// borrow takes more of the spare half, if the connection's share allows what it then has.
func (a *account) borrow(more int64) bool {
	p := a.pool
	for {
		lent := p.lent.Load()
		if (a.spare+more)*spareShare > p.half-lent {
			return false
		}
		if more == 0 || p.lent.CompareAndSwap(lent, lent+more) {
			a.spare += more
			return true
		}
	}
}

// resize changes a hold of spare memory. It fails, and changes nothing, if size is beyond the connection's share.
func (a *account) resize(h *Hold, size int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.borrow(size - h.size) {
		return false
	}
	h.account, h.size = a, size
	return true
}

// hold waits for memory. If it has to queue, it first waits for gate.
func (a *account) hold(ctx context.Context, size int64, gate sync.Locker) (Hold, error) {
	a.mu.Lock()
	for !a.borrow(size) {
		if !a.inReserve {
			a.inReserve = true
			a.mu.Unlock()
			gate.Lock()
			gate.Unlock() //nolint:staticcheck // only the wait matters
			return a.queueExclusively(ctx, size)
		}
		a.returned.Wait()
	}
	a.mu.Unlock()
	return Hold{account: a, size: size}, nil
}

func (a *account) queueExclusively(ctx context.Context, size int64) (Hold, error) {
	h, err := a.queue(ctx, size)
	if err == nil {
		h.exclusive = true
		return h, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inReserve = false
	a.returned.Broadcast()
	return h, err
}

func (a *account) trySpare(size int64) (h Hold, ok bool) {
	ok = a.resize(&h, size)
	return h, ok
}

// tryReserve gives a need that is larger than the reserve all of it.
func (a *account) tryReserve(size int64) (h Hold, ok bool) {
	size = min(size, a.pool.half)
	if !a.pool.reserve.tryAcquire(size) {
		return Hold{}, false
	}
	return Hold{account: a, size: size, reserved: true}, true
}

// queue waits for the reserve, and has slow clients closed meanwhile.
func (a *account) queue(ctx context.Context, size int64) (Hold, error) {
	return a.queueSince(ctx, size, uptime())
}

// queueSince keeps the place of a request that has queued before.
func (a *account) queueSince(ctx context.Context, size int64, since time.Duration) (Hold, error) {
	if h, ok := a.tryReserve(size); ok {
		return h, nil
	}
	p := a.pool
	size = min(size, p.half)
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	p.budget.sweepSoon()
	if !p.reserve.acquire(ctx, size, since) {
		return Hold{}, errNoMemory
	}
	return Hold{account: a, size: size, reserved: true, since: since}, nil
}

// holdInTime waits for memory for no longer than a client waits for its answer.
func (a *account) holdInTime(size int64) (Hold, error) {
	if h, ok := a.trySpare(size); ok {
		return h, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), memoryTimeout)
	defer cancel()
	return a.queue(ctx, size)
}

// Release gives the memory back. It may be called again.
func (h *Hold) Release() {
	a := h.account
	if h.size == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if h.reserved {
		a.pool.reserve.release(h.size)
		a.inReserve = a.inReserve && !h.exclusive
	} else {
		a.pool.lent.Add(-h.size)
		a.spare -= h.size
	}
	*h = Hold{}
	a.returned.Broadcast()
}

// HoldRequest waits until one more of the connection's requests may have a goroutine, and keep some bytes.
func (c *Conn) HoldRequest(kept int) Hold {
	// Holders finish or are closed, also when the server stops, so this needs no deadline.
	h, _ := c.requests.hold(context.Background(), int64(requestCost+kept), &c.mu)
	return h
}

// HoldGoroutines is for a request that starts many. It fails if there is no memory in time.
func (c *Conn) HoldGoroutines(count int) (Hold, error) {
	return c.work.holdInTime(int64(count) * requestCost)
}

// HoldListing waits for a turn to build an answer that grows with the server's tables.
// Release it before the answer is written.
func (c *Conn) HoldListing() (Hold, error) { return c.work.holdInTime(c.work.pool.half / maxListings) }

// HoldFrame covers a frame that has been built, until it is written. It fails if there is no memory in time.
func (c *Conn) HoldFrame(size int) (Hold, error) {
	if size <= smallFrame {
		return Hold{}, nil
	}
	if h, ok := c.frames.trySpare(int64(size)); ok {
		return h, nil
	}
	// No pool covers a frame while it waits, so together they may be as large as the largest.
	unlent := &c.options.Budget.unlent
	defer unlent.Add(-int64(size))
	if unlent.Add(int64(size)) > max(wire.MaxFrameSize, int64(size)) {
		return Hold{}, errNoMemory
	}
	return c.frames.holdInTime(int64(size))
}

// HoldOutput waits for the memory of an answer. Its caller must have no other such hold.
// A connection that is stuck in a write does not queue ahead of others. One that is ending does not wait.
func (c *Conn) HoldOutput(size int) (Hold, error) {
	if c.IsBroken() {
		return Hold{}, net.ErrClosed
	}
	return c.output.hold(c.open, int64(max(size, 1)), &c.mu)
}

// Budget is the one that the connection shares.
func (c *Conn) Budget() *Budget { return c.options.Budget }

// CloseSlowReaders is for a limit of the session's own, which such clients may have filled.
func (c *Conn) CloseSlowReaders() { c.options.Budget.sweepSoon() }
