// Package wait holds the primitives that goroutines wait on: watermarks, signals, a lock and a sleep.
// All of them block on channels or timers, so that testing/synctest can run its simulated clock past them.
package wait

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A Watermark is a number that only rises, from zero, and can be waited for.
// Waiters are reused, so a wait allocates only when their number reaches a new peak.
type Watermark struct {
	value atomic.Int64

	mu      sync.Mutex
	waiting []*waiter
	idle    *waiter // a list of those to reuse
	err     error
}

type waiter struct {
	target int64
	result chan error
	next   *waiter
}

// Load returns the current value.
func (wm *Watermark) Load() int64 { return wm.value.Load() }

// Advance raises the watermark to value, unless it is already there.
func (wm *Watermark) Advance(value int64) {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	if value <= wm.value.Load() {
		return
	}
	wm.value.Store(value)
	wm.waiting = slices.DeleteFunc(wm.waiting, func(w *waiter) bool {
		if w.target > value {
			return false
		}
		w.result <- nil
		return true
	})
}

// Fail makes every wait for a higher value, present or future, return err.
// Fail(nil) lets waits block again.
func (wm *Watermark) Fail(err error) {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	wm.err = err
	if err == nil {
		return
	}
	for _, w := range wm.waiting {
		w.result <- err
	}
	wm.waiting = nil
}

// Wait blocks until the watermark has reached target.
func (wm *Watermark) Wait(ctx context.Context, target int64) error {
	if wm.value.Load() >= target {
		return nil
	}
	w, err := wm.enlist(target)
	if w == nil {
		return err
	}
	select {
	case err = <-w.result:
		wm.mu.Lock()
	case <-ctx.Done():
		wm.mu.Lock()
		if i := slices.Index(wm.waiting, w); i >= 0 {
			wm.waiting = slices.Delete(wm.waiting, i, i+1)
			err = ctx.Err()
		} else {
			err = <-w.result
		}
	}
	w.next, wm.idle = wm.idle, w
	wm.mu.Unlock()
	return err
}

// enlist adds a waiter, or returns nil if the outcome is already known.
func (wm *Watermark) enlist(target int64) (*waiter, error) {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	if wm.value.Load() >= target {
		return nil, nil
	}
	if wm.err != nil {
		return nil, wm.err
	}
	w := wm.idle
	if w == nil {
		w = &waiter{result: make(chan error, 1)}
	}
	wm.idle, w.target = w.next, target
	wm.waiting = append(wm.waiting, w)
	return w, nil
}
