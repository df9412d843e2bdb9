package broker

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker/filters"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxReaders bounds what one Consumer remembers. Beyond it, it starts afresh.
	maxReaders = 16 << 10
	// maxKeptExpression is the longest of which a reader keeps the filter.
	maxKeptExpression = 256
	// readerSize allows for the group's name and the map's entry.
	readerSize = int(unsafe.Sizeof(reader{})) + 128
)

// A Consumer fetches messages for one client, and keeps its offsets and its locks.
type Consumer struct {
	*state
	session *Session

	// The readers hold until the next heartbeat or Shrink, or until the broker's generation changes.
	readers           map[*store.Queue]*reader
	readerCount       int
	filterBytes       int
	readersGeneration int64
	// resubscriptions counts the heartbeats that changed a filter.
	resubscriptions atomic.Int64

	waiting waitList
	holder  holder
}

// A reader is what a group's fetches from a queue need, looked up once and not for each fetch.
type reader struct {
	group    string
	settings *groups.Config
	meters   *stats.GroupMeters
	pulled   *atomic.Int64
	// member is the client's own part in the group, if isMember.
	member   groups.Membership
	isMember bool
	// These are the broker's and the consumer's counts when it was looked up.
	generation, resubscriptions int64
	// admittedIn is the offsets' generation when they last let a fetch in.
	admittedIn int64
	// filter is compiled from subscription, which is that of its last fetch.
	subscription groups.Subscription
	filter       filters.Filter
	committed    offsets.Handle
	// next is another group's reader of the same queue.
	next *reader
}

func (c *Consumer) init(s *Session) { c.state, c.session = s.state, s }

func (c *Consumer) join(ctx context.Context, member Member, declared groups.Declaration) error {
	// As in RocketMQ, the heartbeat succeeds for the sake of the client's other groups.
	// This one hears the cause when it asks for its members, or fetches.
	if c.admitGroup(declared.Group) != nil {
		return nil
	}
	// Clients and tools expect the group and its retry topic. If the disk has no room
	// for them the group consumes all the same, and the next heartbeat tries again.
	if c.settings.Ensure(ctx, declared.Group) == nil {
		_, _ = c.retryTopic(ctx, declared.Group)
	}
	joined, err := c.consumers.Join(member, declared)
	c.forgetReaders()
	// A parked fetch would go on passing over the messages that its member now wants.
	if joined.Resubscribed {
		c.resubscriptions.Add(1)
		c.waiting.interrupt()
	}
	for _, topic := range joined.Conflicts {
		c.logger.Warn("the members of a group subscribe differently, so some messages will reach none that wants them",
			"group", declared.Group, "topic", topic, "client", member.ID)
	}
	return err
}

// CheckFilter lets a consumer with a filter that cannot be served fail at its start.
func (c *Consumer) CheckFilter(subscription *groups.Subscription) error {
	_, err := c.filters.Compile(subscription)
	return err
}

func (c *Consumer) reader(group string, q *store.Queue) *reader {
	if generation := c.generation.Load(); c.readers == nil || c.readersGeneration != generation || c.readerCount > maxReaders {
		c.forgetReaders()
		c.readers, c.readersGeneration = map[*store.Queue]*reader{}, generation
	}
	for r := c.readers[q]; r != nil; r = r.next {
		if r.group == group {
			return r
		}
	}
	meters := c.stats.GroupMeters(q.Topic().Name(), group)
	r := &reader{
		group: group, settings: c.settings.Get(group), meters: meters, pulled: c.stats.PulledOffset(meters, q.ID()),
		generation: c.readersGeneration, resubscriptions: c.resubscriptions.Load(), next: c.readers[q],
	}
	r.member, r.isMember = c.consumers.Membership(c.session, group, q.Topic().Name())
	c.readers[q] = r
	c.readerCount++
	return r
}

// compile returns the filter of a reader's subscription, which is nearly always the same as before.
func (c *Consumer) compile(r *reader, s *groups.Subscription) (filters.Filter, error) {
	if *s == r.subscription {
		return r.filter, nil
	}
	filter, err := c.filters.Compile(s)
	if err == nil {
		r.meters.NoteFilter(stats.Filter{Type: s.Type, Expression: s.Expression})
	}
	if err == nil && len(s.Expression) <= maxKeptExpression {
		c.filterBytes += filter.Size() + len(s.Expression) - r.filter.Size() - len(r.subscription.Expression)
		r.subscription, r.filter = *s, filter
	}
	return filter, err
}

func (c *Consumer) forgetReaders() { c.readers, c.readerCount, c.filterBytes = nil, 0, 0 }

func (c *Consumer) memory() int { return c.readerCount*readerSize + c.filterBytes }
