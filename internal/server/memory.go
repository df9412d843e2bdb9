package server

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// spareShare is the part of the free spare memory that one connection may have, as
	// switches divide their buffers: the more connections want some, the less each gets.
	spareShare = 4
	// requestCost is a goroutine's stack, and what its request keeps.
	requestCost = 8 << 10
)

// A pool is memory in two halves. The spare half is lent without a lock or a wait. A
// connection that gets none of it queues for the reserve, with one need at a time. So those
// that are stuck hold little of the reserve, and none waits for it while holding part of it.
type pool struct {
	budget  *Budget
	half    int64
	lent    atomic.Int64
	reserve *semaphore.Weighted
	waiting atomic.Int32
}

func (p *pool) init(b *Budget, size int64) {
	p.budget, p.half, p.reserve = b, size/2, semaphore.NewWeighted(size/2)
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
}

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

// hold waits for memory. If it has to queue, it first waits for gate, unless that is nil.
func (a *account) hold(size int64, gate sync.Locker) Hold {
	a.mu.Lock()
	for !a.borrow(size) {
		if !a.inReserve {
			a.inReserve = true
			if a.mu.Unlock(); gate != nil {
				gate.Lock()
				gate.Unlock() //nolint:staticcheck // only the wait matters
			}
			return a.queue(size)
		}
		a.returned.Wait()
	}
	a.mu.Unlock()
	return Hold{account: a, size: size}
}

// queue gives a need that is larger than the reserve all of it.
func (a *account) queue(size int64) Hold {
	p := a.pool
	if size = min(size, p.half); !p.reserve.TryAcquire(size) {
		p.waiting.Add(1)
		p.budget.sweepSoon()
		// Holders finish or are closed, also when the server stops, so this needs no deadline.
		_ = p.reserve.Acquire(context.Background(), size)
		p.waiting.Add(-1)
	}
	return Hold{account: a, size: size, reserved: true}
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
		a.pool.reserve.Release(h.size)
		a.inReserve = false
	} else {
		a.pool.lent.Add(-h.size)
		a.spare -= h.size
	}
	*h = Hold{}
	a.returned.Broadcast()
}

// HoldRequest waits until one more of the connection's requests may have a goroutine.
func (c *Conn) HoldRequest() Hold { return c.requests.hold(requestCost, &c.mu) }

// HoldOutput waits for the memory of an answer. Its caller must have no other such hold.
// A connection that is stuck in a write does not queue ahead of others.
func (c *Conn) HoldOutput(size int) Hold { return c.output.hold(int64(max(size, 1)), &c.mu) }

// CloseSlowReaders is for a limit of the session's own, which such clients may have filled.
func (c *Conn) CloseSlowReaders() { c.options.Budget.sweepSoon() }
