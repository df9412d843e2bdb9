package wait

import (
	"context"
	"sync"
)

// A SlowLock is a mutex for holding across I/O. A wait for it can be given up,
// and counts as blocked on the simulated device, whose clock stands still while
// any goroutine waits for a sync.Mutex. The zero value is unlocked.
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

// LockContext waits for the lock until ctx ends.
func (l *SlowLock) LockContext(ctx context.Context) error {
	select {
	case l.slot() <- struct{}{}:
		return nil
	default:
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
