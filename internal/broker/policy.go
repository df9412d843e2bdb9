package broker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Policy is what a broker lets its clients do.
type Policy struct {
	// MaxMessageSize bounds a body, or a whole batch as it is encoded.
	MaxMessageSize                     int
	AutoCreateTopics, AutoCreateGroups bool
	// DefaultQueues is the most queues that a topic gets when its first send makes it.
	DefaultQueues int
	// Permission has the bits of a topic's, and masks those in the routes.
	Permission    int
	TimerMaxDelay time.Duration
	SQLFilters    bool
	// MaxPullMessages bounds the messages that one pull gets.
	MaxPullMessages int

	MaxParkedPulls, MaxTopics, MaxGroups int
	// StateMemory bounds all that clients can make the broker keep between requests. With 0 only the counts do.
	StateMemory int64
}

func defaultPolicy() Policy {
	return Policy{
		MaxMessageSize: record.DefaultMaxBodySize, AutoCreateTopics: true, AutoCreateGroups: true, DefaultQueues: 8,
		Permission: topics.PermRead | topics.PermWrite, TimerMaxDelay: timers.MaxDelay, SQLFilters: true, MaxPullMessages: store.MaxReadCount,
		MaxTopics: 100_000, MaxGroups: 1 << 16,
	}
}

// Check reports a setting that the broker cannot keep to, by its flag.
func (p *Policy) Check() error {
	return cmp.Or(
		within("--max-message-size (maxMessageSize)", p.MaxMessageSize, 1, record.MaxBodySize),
		within("--max-pull-messages (maxTransferCountOnMessageInMemory)", p.MaxPullMessages, 1, store.MaxReadCount),
		within("--default-queues (defaultTopicQueueNums)", p.DefaultQueues, 1, store.MaxTopicQueues),
		within("--permission (brokerPermission)", p.Permission, 0, topics.PermRead|topics.PermWrite|topics.PermInherit),
		within("--timer-max-delay (timerMaxDelaySec)", p.TimerMaxDelay, time.Second, timers.MaxDelay),
		within("--max-parked-pulls", p.MaxParkedPulls, 1, 1<<24),
		within("--max-topics", p.MaxTopics, 1, store.MaxQueues),
		within("--max-groups", p.MaxGroups, 1, store.MaxStateKeys/8),
	)
}

func within[T int | time.Duration](name string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("%s is %v: it must be from %v to %v", name, value, low, high)
	}
	return nil
}

var errNotReadable = wire.Errorf(wire.NoPermission, "the broker is not readable: see its --permission")

func (b *Broker) checkSize(body []byte) error {
	if limit := b.config.MaxMessageSize; len(body) > limit {
		return overLimit("message_size", wire.IllegalMessage, "the body has %d bytes, more than the size limit of %d (--max-message-size)", len(body), limit)
	}
	return nil
}

// admitPull checks what the policy says of a pull.
func (b *Broker) admitPull(request *wire.Command) error {
	if b.config.Permission&topics.PermRead == 0 {
		return errNotReadable
	}
	if b.takesAnyGroup() {
		return nil
	}
	return b.admitGroup(string(request.Field("consumerGroup")))
}

// admitSendBack checks what the policy says of a group's handing a message back.
func (b *Broker) admitSendBack(group string) error {
	return cmp.Or(b.admitGroup(group), b.admitGroupTopics(group), b.checkCopies())
}

// admitGroupTopics bounds the retry topics of system groups, which need no listing and can have any name.
func (b *Broker) admitGroupTopics(group string) error {
	if b.groupExists(group) || b.topics.Find([]byte(record.RetryPrefix+group)) != nil || b.topics.Find([]byte(record.DeadLetterPrefix+group)) != nil {
		return nil
	}
	return b.settings.CheckRoom(group)
}

// groupExists includes a group that has consumed without being listed, or since it was deleted.
func (b *Broker) groupExists(name string) bool { return b.settings.Has(name) || b.hasOffsets(name) }

func (b *Broker) hasOffsets(group string) bool {
	return !isSystemGroup(group) && b.offsets.HasGroup(group)
}

func (b *Broker) takesAnyGroup() bool {
	return b.config.AutoCreateGroups && b.settings.HasRoom()
}

// admitGroup refuses a group that does not exist and cannot be made.
func (b *Broker) admitGroup(name string) error {
	if b.takesAnyGroup() || b.settings.Has(name) || isSystemGroup(name) {
		return nil
	}
	if err := checkGroup(name); err != nil {
		return err
	}
	if !b.config.AutoCreateGroups {
		return wire.Errorf(wire.NoGroup, "group %s does not exist, and the broker makes none by itself: use mqadmin updateSubGroup", name)
	}
	if b.hasOffsets(name) {
		return nil
	}
	return b.settings.CheckRoom(name)
}
