package stats

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// Beyond these limits a consumption, or a queue of one, is served but not shown.
const (
	maxConsumptions = 1 << 16
	maxPulledQueues = 1 << 19
)

// A Pair is a group in a topic.
type Pair struct{ Topic, Group string }

// A Consumption is one group's traffic in one topic.
type Consumption struct {
	// Gets counts what pulls delivered, and SentBack what the group failed to consume.
	Gets, SentBack Meter
	// Dead counts the dead letters.
	Dead atomic.Int64

	// These are under the board's lock.
	pulled map[int]*atomic.Int64
	asked  time.Time
}

// Mornings are a broker's message counts at one midnight, local time.
type Mornings struct{ Puts, Gets int64 }

// A Board is a broker's meters. The zero value is ready.
type Board struct {
	// Puts counts sends, Gets the pulls that found messages and Misses those that did not.
	Puts, Gets, Misses Meter

	mu               sync.Mutex
	consumptions     map[Pair]*Consumption
	pulledQueues     int
	day              int
	today, yesterday Mornings
}

// Consumption returns a group's meters for a topic, which the caller may keep until they are dropped.
func (b *Board) Consumption(topic, group string) *Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.consumptions == nil {
		b.consumptions = map[Pair]*Consumption{}
	}
	c := b.consumptions[Pair{topic, group}]
	if c == nil {
		if c = new(Consumption); len(b.consumptions) < maxConsumptions {
			c.pulled, b.consumptions[Pair{topic, group}] = map[int]*atomic.Int64{}, c
		}
	}
	c.asked = time.Now()
	return c
}

// Find is Consumption for a reader of figures. It returns nil if there are none.
func (b *Board) Find(topic, group string) *Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.consumptions[Pair{topic, group}]
}

// Consumptions returns all that are shown.
func (b *Board) Consumptions() map[Pair]*Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.consumptions)
}

// PullMark returns where pulls note how far they have come in a queue.
func (b *Board) PullMark(c *Consumption, queueID int) *atomic.Int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	mark := c.pulled[queueID]
	if mark == nil {
		if mark = new(atomic.Int64); c.pulled != nil && b.pulledQueues < maxPulledQueues {
			c.pulled[queueID] = mark
			b.pulledQueues++
		}
	}
	return mark
}

// Pulled returns the offset after a group's last pull of a queue, or 0.
func (b *Board) Pulled(topic, group string, queueID int) int64 {
	return b.findMark(topic, group, queueID).Load()
}

// ForgetPulled is for a queue in which the group has been moved.
func (b *Board) ForgetPulled(topic, group string, queueID int) {
	b.findMark(topic, group, queueID).Store(0)
}

func (b *Board) findMark(topic, group string, queueID int) *atomic.Int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c := b.consumptions[Pair{topic, group}]; c != nil && c.pulled[queueID] != nil {
		return c.pulled[queueID]
	}
	return new(atomic.Int64)
}

// Drop forgets the consumptions of a topic, and those of a group.
func (b *Board) Drop(topic, group string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for p := range b.consumptions {
		if p.Topic == topic || p.Group == group {
			b.drop(p)
		}
	}
}

func (b *Board) drop(p Pair) {
	c := b.consumptions[p]
	b.pulledQueues -= len(c.pulled)
	c.pulled = nil
	delete(b.consumptions, p)
}

// Sample must be called once a second. It drops the consumptions that have been
// idle for a day, and reports whether there were any.
func (b *Board) Sample(now time.Time) (dropped bool) {
	for _, m := range []*Meter{&b.Puts, &b.Gets, &b.Misses} {
		m.Sample(now)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if day := now.YearDay(); day != b.day {
		if b.day != 0 {
			b.yesterday, b.today = b.today, Mornings{b.Puts.Totals().Messages, b.Gets.Totals().Messages}
		}
		b.day = day
	}
	for p, c := range b.consumptions {
		c.Gets.Sample(now)
		c.SentBack.Sample(now)
		if now.Sub(c.asked) > lengths[Day] && c.Gets.Over(Day, now).Calls == 0 {
			b.drop(p)
			dropped = true
		}
	}
	return dropped
}

// Mornings returns the counts at the last two midnights.
func (b *Board) Mornings() (yesterday, today Mornings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.yesterday, b.today
}
