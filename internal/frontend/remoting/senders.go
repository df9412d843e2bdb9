package remoting

import (
	"sync"
	"sync/atomic"
	"time"
)

// On ext4, io_uring passes a write to the page cache to a kernel thread. The two wake-ups take longer than
// the write, so a loop gains only if many connections share them. A goroutine calls pwrite itself.
const (
	// fewSenders is the most connections that are faster with their goroutines.
	fewSenders = 12
	// senderPeriod is how long, at least, a connection counts after a send.
	senderPeriod = 100 * time.Millisecond
)

// prefersGoroutine is for a session that sends now.
func (s *session) prefersGoroutine(now time.Duration) bool {
	return s.Loops == 0 && s.broker.WaitsForPageCache() && s.senders.areFew(&s.countedIn, now)
}

// A senderCount counts the connections that have sent in this period, and in the one before.
type senderCount struct {
	areMany atomic.Bool

	mu                sync.Mutex
	period            int64
	current, previous int
}

// areFew counts a connection first, which takes the lock once in a period. Its countedIn begins as 0.
func (c *senderCount) areFew(countedIn *int64, now time.Duration) bool {
	if period := int64(now/senderPeriod) + 1; *countedIn != period {
		*countedIn = period
		c.add(period)
	}
	return !c.areMany.Load()
}

func (c *senderCount) add(period int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case period == c.period+1:
		c.period, c.current, c.previous = period, 0, c.current
	case period > c.period:
		c.period, c.current, c.previous = period, 0, 0
	}
	c.current++
	c.areMany.Store(max(c.current, c.previous) > fewSenders)
}
