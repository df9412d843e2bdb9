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

	mu       sync.Mutex
	watchers []*Watcher
	idle     *waiter // a list of those to reuse
	err      error
}

// A Watcher waits for one watermark at a time, without a goroutine.
type Watcher struct {
	// Wake gets nil once the target is reached, or else the watermark's failure.
	// It runs under the watermark's lock, so it must not block or use the watermark.
	Wake func(error)

	target int64
	listed bool
}

// A waiter is the Watcher of a goroutine in Wait.
type waiter struct {
	Watcher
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
	wm.watchers = slices.DeleteFunc(wm.watchers, func(w *Watcher) bool {
		if w.target > value {
			return false
		}
		w.listed = false
		w.Wake(nil)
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
	for _, w := range wm.watchers {
		w.listed = false
		w.Wake(err)
	}
	wm.watchers = nil
}

// Notify has w woken once, when the watermark reaches target or fails. If that has happened already, it
// reports false and the failure, if any. A watcher that is still waiting gets the new target.
func (wm *Watermark) Notify(w *Watcher, target int64) (waiting bool, err error) {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	return wm.enlist(w, target)
}

func (wm *Watermark) enlist(w *Watcher, target int64) (waiting bool, err error) {
	if wm.value.Load() >= target {
		return false, nil
	}
	if wm.err != nil {
		return false, wm.err
	}
	if !w.listed {
		wm.watchers = append(wm.watchers, w)
	}
	w.target, w.listed = target, true
	return true, nil
}

// Cancel undoes Notify. It reports false if w was not waiting, and so has been woken.
func (wm *Watermark) Cancel(w *Watcher) bool {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	if !w.listed {
		return false
	}
	i := slices.Index(wm.watchers, w)
	wm.watchers, w.listed = slices.Delete(wm.watchers, i, i+1), false
	return true
}

// Wait blocks until the watermark has reached target.
func (wm *Watermark) Wait(ctx context.Context, target int64) error {
	if wm.value.Load() >= target {
		return nil
	}
	w, err := wm.beginWait(target)
	if w == nil {
		return err
	}
	select {
	case err = <-w.result:
	case <-ctx.Done():
		if wm.Cancel(&w.Watcher) {
			err = ctx.Err()
		} else {
			err = <-w.result
		}
	}
	wm.mu.Lock()
	defer wm.mu.Unlock()
	w.next, wm.idle = wm.idle, w
	return err
}

// beginWait returns nil if the outcome is already known.
func (wm *Watermark) beginWait(target int64) (*waiter, error) {
	wm.mu.Lock()
	defer wm.mu.Unlock()
	if wm.idle == nil {
		result := make(chan error, 1)
		wm.idle = &waiter{Watcher: Watcher{Wake: func(err error) { result <- err }}, result: result}
	}
	w := wm.idle
	if waiting, err := wm.enlist(&w.Watcher, target); !waiting {
		return nil, err
	}
	wm.idle = w.next
	return w, nil
}
