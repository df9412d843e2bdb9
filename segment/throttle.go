package segment

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	// coldPatience is the longest that a read waits for its share of the rate.
	coldPatience = 2 * time.Second
	// coldCredit is how much of an unused rate is saved up.
	coldCredit = 100 * time.Millisecond
	// writerQuiet is how long after its last write the writer counts as busy.
	writerQuiet = 50 * time.Millisecond
	// coldPiece is the most that a commit should find ahead of it on the device.
	coldPiece = 256 << 10
)

// ErrColdLimit means that readers have used up the rate at which they may read the disk.
var ErrColdLimit = errors.New("reads of the disk are at their limit")

// A pacer keeps consumers of a backlog to a rate, and beside a busy writer to one
// small read at a time, for half of the time. A nil pacer holds nobody back.
type pacer struct {
	rate    int64 // bytes a second, or 0 for any
	opened  time.Time
	quietAt atomic.Int64 // the time after opened from which the writer is not busy

	mu sync.Mutex
	// paid is when the rate will have covered all that has been read.
	paid time.Time

	turn   wait.SlowLock
	rested time.Time
}

// LimitColdReads sets how many bytes a second paced reads may fetch. It comes before any of them.
func (l *Log) LimitColdReads(rate int64) { l.pacer.rate = rate }

func (p *pacer) noteWrite() { p.quietAt.Store(int64(time.Since(p.opened) + writerQuiet)) }

func (p *pacer) besideWriter() bool {
	return p != nil && time.Since(p.opened) < time.Duration(p.quietAt.Load())
}

func (p *pacer) debt() time.Duration {
	if p == nil || p.rate == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(time.Until(p.paid), 0)
}

func (l *Log) pacerOf(lease *Lease) *pacer {
	if lease.Paced {
		return &l.pacer
	}
	return nil
}

// admit comes before a read that the lease's holder is waiting for. It holds
// up only the first: one that was refused half way would never get any further.
func (l *Log) admit(lease *Lease) error {
	if lease.admitted {
		return nil
	}
	debt := l.pacerOf(lease).debt()
	if debt > coldPatience {
		return ErrColdLimit
	}
	time.Sleep(debt)
	lease.admitted = true
	return nil
}

// read runs a read of size bytes, and counts it against the rate.
func (p *pacer) read(size int, read func() error) error {
	if p != nil && p.rate > 0 {
		p.mu.Lock()
		if earliest := time.Now().Add(-coldCredit); p.paid.Before(earliest) {
			p.paid = earliest
		}
		p.paid = p.paid.Add(time.Duration(int64(size) * int64(time.Second) / p.rate))
		p.mu.Unlock()
	}
	if !p.besideWriter() {
		return read()
	}
	p.turn.Lock()
	defer p.turn.Unlock()
	time.Sleep(time.Until(p.rested))
	began := time.Now()
	err := read()
	p.rested = time.Now().Add(time.Since(began))
	return err
}
