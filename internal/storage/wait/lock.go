package wait

import (
	"context"
	"sync"
)

// A SlowLock is a mutex for holding across I/O. Unlike a wait for a sync.Mutex, a wait
// for it can be cancelled, and does not stop the simulated clock of testing/synctest.
// The zero value is unlocked.
type SlowLock struct {
	once sync.Once
	held chan struct{}
}

func (l *SlowLock) slot() chan struct{} {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	return l.held
}

// Lock waits for the lock.
func (l *SlowLock) Lock() { l.slot() <- struct{}{} }

// TryLock takes the lock if it is free.
func (l *SlowLock) TryLock() bool {
	select {
	case l.slot() <- struct{}{}:
		return true
	default:
		return false
	}
}

// LockContext waits for the lock until ctx ends. It takes a free lock even after that.
func (l *SlowLock) LockContext(ctx context.Context) error {
	if l.TryLock() {
		return nil
	}
	select {
	case l.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock frees the lock.
func (l *SlowLock) Unlock() { <-l.held }
