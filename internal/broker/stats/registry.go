package stats

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
)

// Beyond these limits a group, or a queue of one, is served but not shown.
const (
	maxGroupMeters  = 1 << 16
	maxPulledQueues = 1 << 19
)

const (
	// groupMetersCost is the memory of a GroupMeters with its samples, and pulledOffsetCost that of a queue in it.
	groupMetersCost  = 4608
	pulledOffsetCost = 48
	// expiryInterval is how often idle groups' meters are looked for.
	expiryInterval = time.Hour
)

func (p Pair) cost() int64 { return int64(groupMetersCost + len(p.Topic) + len(p.Group)) }

// A Pair is a group in a topic.
type Pair struct{ Topic, Group string }

// Compare orders pairs by group, and then by topic.
func (p Pair) Compare(other Pair) int {
	return cmp.Or(cmp.Compare(p.Group, other.Group), cmp.Compare(p.Topic, other.Topic))
}

// A GroupMeters is one group's traffic in one topic.
type GroupMeters struct {
	// Gets counts what pulls delivered, and SentBack what the group failed to consume.
	Gets, SentBack Meter
	// Dead counts the dead letters.
	Dead atomic.Int64
	// filter is the last that the group has read with, or nil if that is too long to keep.
	filter atomic.Pointer[Filter]

	// These are under the registry's lock.
	pulled map[int]*atomic.Int64
	asked  time.Time
}

// A Filter is the text of a subscription.
type Filter struct{ Type, Expression string }

// maxKeptFilter is within groupMetersCost.
const maxKeptFilter = 512

// NoteFilter keeps the filter of a read, so that it is still known when the group is offline.
func (c *GroupMeters) NoteFilter(f Filter) {
	if known := c.filter.Load(); len(f.Type)+len(f.Expression) > maxKeptFilter {
		c.filter.Store(nil)
	} else if known == nil || *known != f {
		c.filter.Store(&Filter{strings.Clone(f.Type), strings.Clone(f.Expression)})
	}
}

// LastFilter returns nil if none is known.
func (c *GroupMeters) LastFilter() *Filter { return c.filter.Load() }

// MidnightTotals are a broker's message counts at one midnight, local time.
type MidnightTotals struct{ Puts, Gets int64 }

// A Registry is a broker's meters. The zero value is ready.
type Registry struct {
	// Puts counts sends, Gets the pulls that found messages and Misses those that did not.
	Puts, Gets, Misses Meter

	// Memory bounds the groups' meters that are shown.
	Memory *quota.Quota

	sampler sampler

	mu sync.Mutex
	// byTopic has the groups' meters by topic and group, and byGroup the other way round.
	byTopic, byGroup index
	count            int
	expireAt         time.Time
	pulledQueues     int
	day              int
	today, yesterday MidnightTotals
}

type index map[string]map[string]*GroupMeters

func (x index) put(outer, inner string, c *GroupMeters) {
	if x[outer] == nil {
		x[outer] = map[string]*GroupMeters{}
	}
	x[outer][inner] = c
}

func (x index) delete(outer, inner string) {
	delete(x[outer], inner)
	if len(x[outer]) == 0 {
		delete(x, outer)
	}
}

// NewTopicMeters returns a topic's meters.
func (b *Registry) NewTopicMeters() *TopicMeters {
	return &TopicMeters{Meter: Meter{sampler: &b.sampler}}
}

// GroupMeters returns a group's meters for a topic, which the caller may keep until they are dropped.
func (b *Registry) GroupMeters(topic, group string) *GroupMeters {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byTopic == nil {
		b.byTopic, b.byGroup = index{}, index{}
	}
	c := b.byTopic[topic][group]
	if c == nil {
		c = new(GroupMeters)
		if cost := (Pair{topic, group}).cost(); b.count < maxGroupMeters && b.Memory.Fits(cost, quota.Low) {
			c.pulled, c.Gets.sampler, c.SentBack.sampler = map[int]*atomic.Int64{}, &b.sampler, &b.sampler
			b.byTopic.put(topic, group, c)
			b.byGroup.put(group, topic, c)
			b.count++
			b.Memory.Add(cost)
		}
	}
	c.asked = time.Now()
	return c
}

// Find is GroupMeters for a reader of figures. It returns nil if there are none.
func (b *Registry) Find(topic, group string) *GroupMeters {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byTopic[topic][group]
}

// AllGroupMeters returns all that are shown.
func (b *Registry) AllGroupMeters() map[Pair]*GroupMeters {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make(map[Pair]*GroupMeters, b.count)
	for topic, byGroup := range b.byTopic {
		for group, c := range byGroup {
			all[Pair{topic, group}] = c
		}
	}
	return all
}

// Groups lists those whose consumption of a topic is shown.
func (b *Registry) Groups(topic string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.byTopic[topic]))
}

// PulledOffset returns where pulls note how far they have come in a queue.
func (b *Registry) PulledOffset(c *GroupMeters, queueID int) *atomic.Int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	pulled := c.pulled[queueID]
	if pulled == nil {
		pulled = new(atomic.Int64)
		if c.pulled != nil && b.pulledQueues < maxPulledQueues && b.Memory.Fits(pulledOffsetCost, quota.Low) {
			b.Memory.Add(pulledOffsetCost)
			c.pulled[queueID] = pulled
			b.pulledQueues++
		}
	}
	return pulled
}

// Pulled returns the offset after a group's last pull of a queue, or 0.
func (b *Registry) Pulled(topic, group string, queueID int) int64 {
	return b.findPulled(topic, group, queueID).Load()
}

// ForgetPulled is for a queue in which the group has been moved.
func (b *Registry) ForgetPulled(topic, group string, queueID int) {
	b.findPulled(topic, group, queueID).Store(0)
}

func (b *Registry) findPulled(topic, group string, queueID int) *atomic.Int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c := b.byTopic[topic][group]; c != nil && c.pulled[queueID] != nil {
		return c.pulled[queueID]
	}
	return new(atomic.Int64)
}

// Drop forgets the groups' meters of a topic, and those of a group.
func (b *Registry) Drop(topic, group string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for group := range b.byTopic[topic] {
		b.drop(Pair{topic, group})
	}
	for topic := range b.byGroup[group] {
		b.drop(Pair{topic, group})
	}
}

func (b *Registry) drop(p Pair) {
	c := b.byTopic[p.Topic][p.Group]
	b.Memory.Add(-p.cost() - int64(pulledOffsetCost*len(c.pulled)))
	b.count--
	b.pulledQueues -= len(c.pulled)
	c.pulled = nil
	b.byTopic.delete(p.Topic, p.Group)
	b.byGroup.delete(p.Group, p.Topic)
}

// Sample must be called once a second. It drops the groups' meters that have been
// idle for a day, and reports whether there were any.
func (b *Registry) Sample(now time.Time) (dropped bool) {
	for _, m := range []*Meter{&b.Puts, &b.Gets, &b.Misses} {
		m.sample(now)
	}
	b.sampler.sample(now)
	b.mu.Lock()
	defer b.mu.Unlock()
	if day := now.YearDay(); day != b.day {
		if b.day != 0 {
			b.yesterday, b.today = b.today, MidnightTotals{b.Puts.Totals().Messages, b.Gets.Totals().Messages}
		}
		b.day = day
	}
	if now.Before(b.expireAt) {
		return false
	}
	b.expireAt = now.Add(expiryInterval)
	for topic, byGroup := range b.byTopic {
		for group, c := range byGroup {
			if now.Sub(c.asked) > lengths[Day] && c.Gets.Over(Day, now).Requests == 0 {
				b.drop(Pair{topic, group})
				dropped = true
			}
		}
	}
	return dropped
}

// Midnights returns the counts at the last two midnights.
func (b *Registry) Midnights() (yesterday, today MidnightTotals) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.yesterday, b.today
}
