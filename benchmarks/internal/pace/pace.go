// Package pace sleeps precisely enough to send at a fixed rate. Go's own timers
// wake up to a millisecond late, which would count as the broker's latency.
package pace

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// MaxSleep bounds how long a sleeper takes to notice the end of its context.
const MaxSleep = 50 * time.Millisecond

// Precisely ties the goroutine to its thread, and takes from that the 50 µs by which Linux may lengthen a sleep.
func Precisely() (restore func()) {
	const least, threadsDefault = 1, 0
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, least, 0, 0, 0) // without it, sleeps are only less precise
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, threadsDefault, 0, 0, 0)
		runtime.UnlockOSThread()
	}
}

// SleepUntil returns no sooner than due, unless ctx ends.
func SleepUntil(ctx context.Context, due time.Time) {
	for left := time.Until(due); left > 0 && ctx.Err() == nil; left = time.Until(due) {
		pause := unix.NsecToTimespec(int64(min(left, MaxSleep)))
		_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
	}
}
