package stats

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
)

// Beyond these limits a consumption, or a queue of one, is served but not shown.
const (
	maxConsumptions = 1 << 16
	maxPulledQueues = 1 << 19
)

const (
	// consumptionCost is the memory of a consumption with the samples of both its meters, and markCost that of a queue's mark.
	consumptionCost = 4608
	markCost        = 48
	// sweepInterval is how often idle consumptions are looked for.
	sweepInterval = time.Hour
)

func (p Pair) cost() int64 { return int64(consumptionCost + len(p.Topic) + len(p.Group)) }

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

	// Memory bounds the consumptions that are shown.
	Memory *quota.Quota

	sampler sampler

	mu sync.Mutex
	// byTopic has the consumptions by topic and group, and byGroup the other way round.
	byTopic, byGroup index
	consumptions     int
	sweepAt          time.Time
	pulledQueues     int
	day              int
	today, yesterday Mornings
}

type index map[string]map[string]*Consumption

func (x index) put(outer, inner string, c *Consumption) {
	if x[outer] == nil {
		x[outer] = map[string]*Consumption{}
	}
	x[outer][inner] = c
}

func (x index) delete(outer, inner string) {
	delete(x[outer], inner)
	if len(x[outer]) == 0 {
		delete(x, outer)
	}
}

// NewIntake returns a topic's meters.
func (b *Board) NewIntake() *Intake { return &Intake{Meter: Meter{sampler: &b.sampler}} }

// Consumption returns a group's meters for a topic, which the caller may keep until they are dropped.
func (b *Board) Consumption(topic, group string) *Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byTopic == nil {
		b.byTopic, b.byGroup = index{}, index{}
	}
	c := b.byTopic[topic][group]
	if c == nil {
		c = new(Consumption)
		if cost := (Pair{topic, group}).cost(); b.consumptions < maxConsumptions && b.Memory.Fits(cost, quota.Low) {
			c.pulled, c.Gets.sampler, c.SentBack.sampler = map[int]*atomic.Int64{}, &b.sampler, &b.sampler
			b.byTopic.put(topic, group, c)
			b.byGroup.put(group, topic, c)
			b.consumptions++
			b.Memory.Add(cost)
		}
	}
	c.asked = time.Now()
	return c
}

// Find is Consumption for a reader of figures. It returns nil if there are none.
func (b *Board) Find(topic, group string) *Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byTopic[topic][group]
}

// Consumptions returns all that are shown.
func (b *Board) Consumptions() map[Pair]*Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make(map[Pair]*Consumption, b.consumptions)
	for topic, byGroup := range b.byTopic {
		for group, c := range byGroup {
			all[Pair{topic, group}] = c
		}
	}
	return all
}

// Groups lists those whose consumption of a topic is shown.
func (b *Board) Groups(topic string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.byTopic[topic]))
}

// PullMark returns where pulls note how far they have come in a queue.
func (b *Board) PullMark(c *Consumption, queueID int) *atomic.Int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	mark := c.pulled[queueID]
	if mark == nil {
		mark = new(atomic.Int64)
		if c.pulled != nil && b.pulledQueues < maxPulledQueues && b.Memory.Fits(markCost, quota.Low) {
			b.Memory.Add(markCost)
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
	if c := b.byTopic[topic][group]; c != nil && c.pulled[queueID] != nil {
		return c.pulled[queueID]
	}
	return new(atomic.Int64)
}

// Drop forgets the consumptions of a topic, and those of a group.
func (b *Board) Drop(topic, group string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for group := range b.byTopic[topic] {
		b.drop(Pair{topic, group})
	}
	for topic := range b.byGroup[group] {
		b.drop(Pair{topic, group})
	}
}

func (b *Board) drop(p Pair) {
	c := b.byTopic[p.Topic][p.Group]
	b.Memory.Add(-p.cost() - int64(markCost*len(c.pulled)))
	b.consumptions--
	b.pulledQueues -= len(c.pulled)
	c.pulled = nil
	b.byTopic.delete(p.Topic, p.Group)
	b.byGroup.delete(p.Group, p.Topic)
}

// Sample must be called once a second. It drops the consumptions that have been
// idle for a day, and reports whether there were any.
func (b *Board) Sample(now time.Time) (dropped bool) {
	for _, m := range []*Meter{&b.Puts, &b.Gets, &b.Misses} {
		m.sample(now)
	}
	b.sampler.sample(now)
	b.mu.Lock()
	defer b.mu.Unlock()
	if day := now.YearDay(); day != b.day {
		if b.day != 0 {
			b.yesterday, b.today = b.today, Mornings{b.Puts.Totals().Messages, b.Gets.Totals().Messages}
		}
		b.day = day
	}
	if now.Before(b.sweepAt) {
		return false
	}
	b.sweepAt = now.Add(sweepInterval)
	for topic, byGroup := range b.byTopic {
		for group, c := range byGroup {
			if now.Sub(c.asked) > lengths[Day] && c.Gets.Over(Day, now).Calls == 0 {
				b.drop(Pair{topic, group})
				dropped = true
			}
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
