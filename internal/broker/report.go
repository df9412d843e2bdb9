package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Status is a broker as a whole, for an admin.
type Status struct {
	Started time.Time
	Store   *store.Store
	Traffic *stats.Registry
	// Parked counts the fetches that wait for messages.
	Parked int64

	state *state
}

// Status takes no time to speak of.
func (b *Broker) Status(user *auth.Principal) (Status, error) {
	if err := user.Allow(auth.Administer, nil); err != nil {
		return Status{}, err
	}
	return b.status(), nil
}

func (b *Broker) status() Status {
	return Status{b.started, b.store, &b.stats, b.parked.count.Load(), b.state}
}

// TopicMeters returns those of a topic, or nil.
func (s Status) TopicMeters(name string) *stats.TopicMeters {
	if t := s.state.topics.Find([]byte(name)); t != nil {
		return t.Puts
	}
	return nil
}

// oldestMessage holds until the log's start moves.
type oldestMessage struct{ logStart, storeTime int64 }

// OldestStoreTime is that of the log's first message, which it may have to read. It is 0 if there is none, or if the read
// fails: the other figures matter most when the disk is failing.
func (s Status) OldestStoreTime(ctx context.Context) int64 {
	logStart := s.Store.LogStart()
	if known := s.state.oldest.Load(); known != nil && known.logStart == logStart {
		return known.storeTime
	}
	storeTime, err := s.Store.Reader().FirstStoreTime(ctx)
	if err != nil || storeTime == 0 {
		return 0
	}
	s.state.oldest.Store(&oldestMessage{logStart, storeTime})
	return storeTime
}

// A Report is all of a broker's topics, groups and clients at one moment, for the metrics.
type Report struct {
	Status
	// Topics and Lags are sorted by name.
	Topics []*topics.Topic
	Lags   []TopicLag
	// Groups are the consumer groups that are listed, online or not.
	Groups               []string
	Producers, Consumers []OnlineGroup
	// Stored and Live count the memory of the state.
	Stored, Live *quota.Quota
	// Unreachable counts, by topic, the overdue transactions about which no producer can be asked.
	Unreachable map[string]int64
	// AwaitingRedrive counts the transactions that were given up, and wait for uringmq redrive.
	AwaitingRedrive int64
}

// Report names every topic and group, so its caller must have checked auth.ReadMetrics. It reads no message.
func (b *Broker) Report() Report {
	r := Report{
		Status: b.status(), Topics: b.topics.All(), Groups: slices.Collect(maps.Keys(b.settings.All())),
		Producers: describeAll(b.producers), Consumers: describeAll(b.consumers),
		Stored: b.memory.stored, Live: b.memory.live,
		Unreachable: b.checker.Unreachable(), AwaitingRedrive: b.Transactions.awaitingRedrive(),
	}
	slices.SortFunc(r.Topics, func(a, b *topics.Topic) int { return cmp.Compare(a.Name(), b.Name()) })
	r.Lags = b.Groups.committedLags(r.Groups, r.Consumers)
	return r
}

// IsSlave reports whether the broker only follows another.
func (r *Report) IsSlave() bool { return r.state.config.isSlave() }
