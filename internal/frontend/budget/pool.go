package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// sharedDivisor limits a connection to a quarter of what is free in the shared half. Switches
// divide their buffers by the same rule: the more connections want memory, the less each gets.
const sharedDivisor = 4

// A pool is memory in two halves: the shared one, and the overflow.
type pool struct {
	half       int64
	sharedUsed atomic.Int64
	overflow   semaphore
	// waiting counts the requests that queue for the overflow.
	waiting      atomic.Int32
	lastPriority atomic.Uint64
}

func (p *pool) init(size int64) { p.half, p.overflow.free = size/2, size/2 }

// A Priority orders the requests that queue for a pool by when each first did. The zero value is that of a new request.
type Priority uint64

func (p *pool) priorityOr(known Priority) Priority {
	if known != 0 {
		return known
	}
	return Priority(p.lastPriority.Add(1))
}

// A share is what one connection has of a pool.
type share struct {
	account *Account
	pool    *pool

	mu         sync.Mutex
	released   sync.Cond
	sharedUsed int64
	// overflowing says that a request of reserveInOrder has part of the overflow, or queues for it.
	overflowing bool
}

func (s *share) init(a *Account, p *pool) { s.account, s.pool, s.released.L = a, p, &s.mu }

// takeShared changes the connection's use of the shared half, if it may have the result. The caller has the lock.
func (s *share) takeShared(more int64) bool {
	p := s.pool
	for {
		used := p.sharedUsed.Load()
		if (s.sharedUsed+more)*sharedDivisor > p.half-used {
			return false
		}
		if more == 0 || p.sharedUsed.CompareAndSwap(used, used+more) {
			s.sharedUsed += more
			return true
		}
	}
}

// resize changes a reservation in the shared half, or reports false.
func (s *share) resize(r *Reservation, size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.takeShared(size - r.size) {
		return false
	}
	r.share, r.size = s, size
	return true
}

func (s *share) tryShared(size int64) (r Reservation, ok bool) {
	ok = s.resize(&r, size)
	return r, ok
}

// tryOverflow gives all of the overflow to a request that needs more than that.
func (s *share) tryOverflow(size int64) (r Reservation, ok bool) {
	size = min(size, s.pool.half)
	if !s.pool.overflow.tryAcquire(size) {
		return Reservation{}, false
	}
	return Reservation{share: s, size: size, overflow: true}, true
}

func (s *share) try(size int64, mayOverflow bool) (r Reservation, ok bool) {
	if r, ok = s.tryShared(size); ok || !mayOverflow {
		return r, ok
	}
	return s.tryOverflow(size)
}

// queue waits for the overflow, and has slow clients closed meanwhile.
func (s *share) queue(ctx context.Context, size int64, priority Priority) (Reservation, error) {
	if r, ok := s.tryOverflow(size); ok {
		return r, nil
	}
	p := s.pool
	size, priority = min(size, p.half), p.priorityOr(priority)
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	s.account.budget.CloseSlowClients()
	if !p.overflow.acquire(ctx, size, priority) {
		return Reservation{}, s.account.errBusy
	}
	return Reservation{share: s, size: size, overflow: true, priority: priority}, nil
}

// reserve takes memory from either half, and waits for at most MemoryTimeout.
func (s *share) reserve(size int64) (Reservation, error) {
	if r, ok := s.tryShared(size); ok {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.account.budget.MemoryTimeout)
	defer cancel()
	return s.queue(ctx, size, 0)
}

// reserveInOrder lets only one of the connection's requests into the overflow at a time, and only once
// the write in progress has ended. So a client that is stuck has little of it, and does not queue ahead of others.
func (s *share) reserveInOrder(ctx context.Context, size int64) (Reservation, error) {
	if s.takeSharedOrBeginOverflow(size) {
		return Reservation{share: s, size: size}, nil
	}
	s.account.client.AwaitWrite()
	r, err := s.queue(ctx, size, 0)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.overflowing = false
		s.released.Broadcast()
		return Reservation{}, err
	}
	r.inOrder = true
	return r, nil
}

func (s *share) takeSharedOrBeginOverflow(size int64) (tookShared bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.takeShared(size) {
		if !s.overflowing {
			s.overflowing = true
			return false
		}
		s.released.Wait()
	}
	return true
}

// A Reservation is memory that a connection has taken from a pool. The zero value is none.
type Reservation struct {
	share *share
	size  int64
	// inOrder marks the reservation that has set its share's overflowing.
	overflow, inOrder bool
	priority          Priority
}

// IsZero reports whether the reservation has no memory.
func (r *Reservation) IsZero() bool { return r.size == 0 }

// IsOverflow reports whether others may have to wait for this memory.
func (r *Reservation) IsOverflow() bool { return r.overflow }

// IsWanted reports whether others are waiting for this memory now.
func (r *Reservation) IsWanted() bool { return r.overflow && r.share.pool.waiting.Load() > 0 }

// TimeSlice returns how long the holder of overflow may keep it, if all that wait are to get theirs within round.
func (r *Reservation) TimeSlice(round time.Duration) time.Duration {
	p := r.share.pool
	holders, waiting := p.half/r.size, max(p.waiting.Load(), 1)
	return min(round, round*time.Duration(holders)/time.Duration(waiting))
}

// Priority returns the priority with which the holder queues again after a Release.
func (r *Reservation) Priority() Priority { return r.share.pool.priorityOr(r.priority) }

// Release gives the memory back. It may be called again.
func (r *Reservation) Release() {
	if r.size == 0 {
		return
	}
	s := r.share
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.overflow {
		s.pool.overflow.release(r.size)
		s.overflowing = s.overflowing && !r.inOrder
	} else {
		s.pool.sharedUsed.Add(-r.size)
		s.sharedUsed -= r.size
	}
	*r = Reservation{}
	s.released.Broadcast()
}
