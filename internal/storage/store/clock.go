package store

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/clock"
)

const toleranceMillis = int64(clock.Tolerance / time.Millisecond)

// storeClock gives messages their store times.
//
// Store times rise with the log, which lets a search bisect it. They stand still
// while the clock is up to clock.Tolerance behind the last one. Beyond that they
// step back, or else one start under a wrong clock would misdate days of messages.
type storeClock struct {
	*clock.Clock
	logger *slog.Logger
	// last is the last store time given out. An append raises it, under the pipeline's lock, and check may lower it.
	last atomic.Int64
	// ignored is how far the system clock has jumped without the store following it.
	ignored atomic.Int64
}

func (c *storeClock) start(source *clock.Clock, lastStoreTime int64, logger *slog.Logger) {
	c.Clock, c.logger = source, logger
	c.last.Store(lastStoreTime)
	c.check()
}

func (c *storeClock) nowMillis() int64 { return c.Now().UnixMilli() }

// next returns the store time for an append. It runs under the pipeline's lock.
func (c *storeClock) next(now int64) int64 {
	if last := c.last.Load(); last >= now {
		return last
	}
	c.last.Store(now)
	return now
}

// check looks for jumps of the system clock. The retention loop calls it in every round.
func (c *storeClock) check() {
	ignored := c.Tick().Ignored()
	before := c.ignored.Swap(int64(ignored))
	if ignored != 0 && before == 0 {
		c.logger.Warn("the system clock has jumped; the store keeps its own time unless the jump lasts", "by", ignored.Round(time.Second), "for", clock.Stepout)
	} else if ignored == 0 && before != 0 {
		c.logger.Info("the store follows the system clock again")
	}
	if now, last := c.nowMillis(), c.last.Load(); last > now+toleranceMillis {
		c.logger.Warn("the newest message is dated in the future; store times go back to the present", "its_time", time.UnixMilli(last))
		c.last.Store(now)
	}
}
