package segment

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A cold read is one that has to go to the device.
const (
	// coldReadTimeout is the longest that a read waits for its share of the rate.
	coldReadTimeout = 2 * time.Second
	// coldReadBurst is for how long an unused rate is saved up.
	coldReadBurst = 100 * time.Millisecond
	// coldReadSize is the most that a commit should find ahead of it on the device.
	coldReadSize = 256 << 10
	// writerBusyFor is how long after its last write the writer counts as busy.
	writerBusyFor = 50 * time.Millisecond
)

// ErrColdLimit means that readers have used up the rate at which they may read the disk.
var ErrColdLimit = errors.New("reads of the disk are at their limit")

// A throttle keeps the consumers of a backlog from slowing down commits. It limits their rate, and beside a busy
// writer it allows one read at a time, for as much of the time as commits can bear. A nil throttle allows everything.
//
// A read is charged as it happens and may overdraw the rate. The next request waits for that debt.
type throttle struct {
	limiter *rate.Limiter // in bytes; nil for no limit
	created time.Time
	// busyUntil is the time after created until which the writer is busy.
	busyUntil atomic.Int64

	// turn is held for a read beside a busy writer, and for the pause before it.
	turn  wait.SlowLock
	pacer pacer
}

func (t *throttle) setRate(bytesPerSecond int64) {
	t.limiter = nil
	if bytesPerSecond > 0 {
		burst := max(int(float64(bytesPerSecond)*coldReadBurst.Seconds()), disk.BlockSize)
		t.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), burst)
	}
}

func (t *throttle) now() time.Duration { return time.Since(t.created) }

func (t *throttle) noteWrite() { t.busyUntil.Store(int64(t.now() + writerBusyFor)) }

func (t *throttle) noteCommit(took time.Duration) { t.pacer.noteCommit(t.now(), took) }

func (t *throttle) writerIsBusy() bool {
	return t != nil && t.now() < time.Duration(t.busyUntil.Load())
}

// debt is how long the rate needs to cover all that has been read.
func (t *throttle) debt() time.Duration {
	if t == nil || t.limiter == nil {
		return 0
	}
	return time.Duration(max(-t.limiter.Tokens(), 0) / float64(t.limiter.Limit()) * float64(time.Second))
}

// admit waits for the debt before a read that a consumer is waiting for. It holds up only the
// first read of a lease: a request that could be rejected half way might never complete.
func (t *throttle) admit(lease *Lease) error {
	if lease.admitted {
		return nil
	}
	debt := t.debt()
	if debt > coldReadTimeout {
		return ErrColdLimit
	}
	time.Sleep(debt)
	lease.admitted = true
	return nil
}

// read runs a read of size bytes, and charges it to the rate.
func (t *throttle) read(size int, read func() error) error {
	if t != nil && t.limiter != nil {
		// The limiter ignores a charge that is larger than its burst.
		for burst := t.limiter.Burst(); size > 0; size -= burst {
			t.limiter.ReserveN(time.Now(), min(size, burst))
		}
	}
	if !t.writerIsBusy() {
		return read()
	}
	t.turn.Lock()
	defer t.turn.Unlock()
	time.Sleep(t.pacer.pause(t.now()))
	t.pacer.beginRead(t.now())
	err := read()
	t.pacer.endRead(t.now())
	return err
}

// pieceSize is how much of a window one read should take.
func (t *throttle) pieceSize() int {
	if t.writerIsBusy() {
		return coldReadSize
	}
	return windowSize
}
