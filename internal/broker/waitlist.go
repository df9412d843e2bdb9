package broker

import (
	"container/heap"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A waitList is one consumer's parked fetches. It ends the waits that no message ends: at their deadlines, or all at once.
//
// One timer serves them all, and is moved only to an earlier time. So a consumer whose
// fetches get their messages in time sets it once in each MaxWait, and not for each fetch.
type waitList struct {
	// interrupts counts the calls of interrupt.
	interrupts atomic.Int64

	// mu is taken before the lock of a queue's watchers.
	mu      sync.Mutex
	fetches byDeadline
	// timer fires at firesAt, unless that is zero.
	timer   *time.Timer
	firesAt time.Time
}

// A listing is a fetch's place in a waitList, whose lock guards it.
type listing struct {
	deadline time.Time
	index    int
	// listed says that the fetch may still wait, and watched that its watcher has been used for this request.
	listed, watched bool
}

func (l *waitList) add(f *Fetch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.interrupts != l.interrupts.Load() {
		return
	}
	f.listing.deadline = time.Now().Add(f.maxWait)
	heap.Push(&l.fetches, f)
	l.setTimer()
}

func (l *waitList) watch(f *Fetch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.listing.listed {
		f.listing.watched = true
		f.watcher.Watch(f.queue, f.next)
	} else {
		f.wake(context.Canceled)
	}
}

func (l *waitList) remove(f *Fetch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.listing.listed {
		heap.Remove(&l.fetches, f.listing.index)
	}
}

// interrupt ends the wait of every fetch that has been admitted, also of one that has yet to park. Any goroutine may call it.
func (l *waitList) interrupt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interrupts.Add(1)
	for len(l.fetches) > 0 {
		l.endFirst()
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	l.fetches, l.firesAt = nil, time.Time{}
}

func (l *waitList) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for now := time.Now(); len(l.fetches) > 0 && !l.fetches[0].listing.deadline.After(now); {
		l.endFirst()
	}
	l.firesAt = time.Time{}
	l.setTimer()
}

// endFirst ends the wait with the earliest deadline. A fetch that its owner is reading finds out in its next watch.
func (l *waitList) endFirst() {
	f := heap.Pop(&l.fetches).(*Fetch)
	wasWaiting := f.listing.watched && f.watcher.Cancel()
	if wasWaiting {
		f.wake(context.Canceled)
	}
}

func (l *waitList) setTimer() {
	if len(l.fetches) == 0 {
		return
	}
	first := l.fetches[0].listing.deadline
	if !l.firesAt.IsZero() && !first.Before(l.firesAt) {
		return
	}
	l.firesAt = first
	if l.timer == nil {
		l.timer = time.AfterFunc(time.Until(first), l.expire)
	} else {
		l.timer.Reset(time.Until(first))
	}
}

// byDeadline implements heap.Interface.
type byDeadline []*Fetch

func (h byDeadline) Len() int           { return len(h) }
func (h byDeadline) Less(i, j int) bool { return h[i].listing.deadline.Before(h[j].listing.deadline) }

func (h byDeadline) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].listing.index, h[j].listing.index = i, j
}

func (h *byDeadline) Push(fetch any) {
	f := fetch.(*Fetch)
	f.listing.index, f.listing.listed = len(*h), true
	*h = append(*h, f)
}

func (h *byDeadline) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	f.listing.listed = false
	(*h)[last] = nil
	*h = (*h)[:last]
	return f
}
