package broker

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Config says who a broker is, and how it behaves.
type Config struct {
	Cluster, Name string
	Features
	Role
	// ACL is nil if everybody may do everything.
	ACL *auth.ACL
	// Routes hears of the broker's topics.
	Routes topics.Watcher
	Meters *stats.Meters
	Logger *slog.Logger
}

// Features are the settings of what a broker does beyond storing and serving.
type Features struct {
	DelayLevels  timers.Levels
	Transactions transactions.Config
	// DedupWindow is how long a repeated send is recognised. With 0 none is.
	DedupWindow time.Duration
	// Trace has clients send traces of their messages.
	Trace bool
	// StoreTimeout is how long a request waits for the disk and the replicas.
	StoreTimeout time.Duration
	Policy
}

// DefaultFeatures leave MaxParkedPulls to be set from the memory that there is.
func DefaultFeatures() Features {
	levels, _ := timers.ParseLevels(timers.DefaultLevels) // They are valid.
	// A client hears of a timeout just before its own 3 s run out.
	return Features{DelayLevels: levels, Transactions: transactions.Defaults, StoreTimeout: 2500 * time.Millisecond, Policy: defaultPolicy()}
}

// A Policy is what a broker lets its clients do.
type Policy struct {
	// MaxMessageSize bounds a body, or a whole batch as it is encoded.
	MaxMessageSize                     int
	AutoCreateTopics, AutoCreateGroups bool
	// DefaultQueues is the most queues that a topic gets when its first send makes it.
	DefaultQueues int
	// Permission has the bits of a topic's, and masks those in the routes. It is the one to start with: see Broker.Permission.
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

func (p *Policy) checkSize(size int) error {
	if size > p.MaxMessageSize {
		return errs.MessageTooLarge.Errorf("the body has %d bytes, more than the size limit of %d (--max-message-size)", size, p.MaxMessageSize)
	}
	return nil
}
