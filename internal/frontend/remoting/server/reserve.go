package server

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// A reserve is a weighted semaphore that serves its oldest and its newest waiter by turns. So none starves,
// and a client that keeps asking gets past a crowd that came before it and has gone silent.
type reserve struct {
	mu   sync.Mutex
	free int64
	// waiters has the oldest first.
	waiters    list.List
	newestNext bool
}

type waiter struct {
	size    int64
	since   time.Duration
	granted chan struct{}
}

func (r *reserve) tryAcquire(size int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiters.Len() > 0 || size > r.free {
		return false
	}
	r.free -= size
	return true
}

// acquire reports false if ctx ends first. Since is the uptime at which the request first queued.
func (r *reserve) acquire(ctx context.Context, size int64, since time.Duration) bool {
	w := &waiter{size, since, make(chan struct{})}
	r.mu.Lock()
	entry := r.waiters.PushBack(w)
	before := entry.Prev()
	for before != nil && before.Value.(*waiter).since > since {
		before = before.Prev()
	}
	if before == nil {
		r.waiters.MoveToFront(entry)
	} else {
		r.waiters.MoveAfter(entry, before)
	}
	r.grant()
	r.mu.Unlock()
	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-w.granted:
		return true
	default:
		r.waiters.Remove(entry)
		r.grant()
		return false
	}
}

func (r *reserve) release(size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.free += size
	r.grant()
}

func (r *reserve) grant() {
	for r.waiters.Len() > 0 {
		next := r.waiters.Front()
		if r.newestNext {
			next = r.waiters.Back()
		}
		w := next.Value.(*waiter)
		if w.size > r.free {
			return
		}
		r.free, r.newestNext = r.free-w.size, !r.newestNext
		r.waiters.Remove(next)
		close(w.granted)
	}
}
