// Package wait holds what the store's goroutines wait on.
package wait

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A Watermark is a number that only rises, from zero, and can be waited for.
// Waiting allocates only while the number of
// concurrent waiters reaches a new peak.
type Watermark struct {
	value atomic.Int64

	mu      sync.Mutex
	waiting []*waiter
	idle    *waiter
	err     error
}

type waiter struct {
	target int64
	result chan error
	next   *waiter
}

// Load returns the current value.
func (m *Watermark) Load() int64 { return m.value.Load() }

// Advance raises the mark to value, unless it is already there.
func (m *Watermark) Advance(value int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value <= m.value.Load() {
		return
	}
	m.value.Store(value)
	m.waiting = slices.DeleteFunc(m.waiting, func(w *waiter) bool {
		if w.target > value {
			return false
		}
		w.result <- nil
		return true
	})
}

// Fail makes every wait for a higher value, present or future, return err.
// Fail(nil) lets waits block again.
func (m *Watermark) Fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err = err; err == nil {
		return
	}
	for _, w := range m.waiting {
		w.result <- err
	}
	m.waiting = nil
}

// Wait blocks until the mark has reached target.
func (m *Watermark) Wait(ctx context.Context, target int64) error {
	if m.value.Load() >= target {
		return nil
	}
	w, err := m.enlist(target)
	if w == nil {
		return err
	}
	select {
	case err = <-w.result:
		m.mu.Lock()
	case <-ctx.Done():
		m.mu.Lock()
		if i := slices.Index(m.waiting, w); i >= 0 {
			m.waiting = slices.Delete(m.waiting, i, i+1)
			err = ctx.Err()
		} else {
			err = <-w.result
		}
	}
	w.next, m.idle = m.idle, w
	m.mu.Unlock()
	return err
}

// enlist returns no waiter if the outcome is already known.
func (m *Watermark) enlist(target int64) (*waiter, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value.Load() >= target {
		return nil, nil
	}
	if m.err != nil {
		return nil, m.err
	}
	w := m.idle
	if w == nil {
		w = &waiter{result: make(chan error, 1)}
	}
	m.idle, w.target = w.next, target
	m.waiting = append(m.waiting, w)
	return w, nil
}
