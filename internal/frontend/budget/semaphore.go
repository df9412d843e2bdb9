package budget

import (
	"container/list"
	"context"
	"sync"
)

// A semaphore is weighted, and serves its oldest and its newest waiter by turns. So none starves, and
// a live client gets past a crowd of stuck ones that came before it, which first-come order would not allow.
type semaphore struct {
	mu   sync.Mutex
	free int64
	// waiters has the oldest first.
	waiters    list.List
	newestNext bool
}

type waiter struct {
	size     int64
	priority Priority
	granted  chan struct{}
}

func (s *semaphore) tryAcquire(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters.Len() > 0 || size > s.free {
		return false
	}
	s.free -= size
	return true
}

// acquire reports false if ctx ends first.
func (s *semaphore) acquire(ctx context.Context, size int64, priority Priority) bool {
	w := &waiter{size, priority, make(chan struct{})}
	s.mu.Lock()
	entry := s.waiters.PushBack(w)
	before := entry.Prev()
	for before != nil && before.Value.(*waiter).priority > priority {
		before = before.Prev()
	}
	if before == nil {
		s.waiters.MoveToFront(entry)
	} else {
		s.waiters.MoveAfter(entry, before)
	}
	s.grant()
	s.mu.Unlock()
	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-w.granted:
		return true
	default:
		s.waiters.Remove(entry)
		s.grant()
		return false
	}
}

func (s *semaphore) release(size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += size
	s.grant()
}

func (s *semaphore) grant() {
	for s.waiters.Len() > 0 {
		next := s.waiters.Front()
		if s.newestNext {
			next = s.waiters.Back()
		}
		w := next.Value.(*waiter)
		if w.size > s.free {
			return
		}
		s.free, s.newestNext = s.free-w.size, !s.newestNext
		s.waiters.Remove(next)
		close(w.granted)
	}
}
