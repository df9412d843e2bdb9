package broker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Meters are what the broker counts for /metrics. They outlive it.
type Meters struct {
	Calls    *stats.Calls
	Refusals *stats.Refusals
	// AwaitingCommit counts the answers that wait for theirs, and AwaitingRead the requests that wait for their connection's turn to read.
	AwaitingCommit, AwaitingRead *atomic.Int64
}

// NewMeters returns some that have counted nothing.
func NewMeters() Meters {
	return Meters{new(stats.Calls), new(stats.Refusals), new(atomic.Int64), new(atomic.Int64)}
}

// A View is a broker as /metrics reads it.
type View struct {
	Store   *store.Store
	Topics  *topics.Registry
	Offsets *offsets.Table
	Traffic *stats.Registry
	// Stored and Live count the memory of the state.
	Stored, Live *quota.Quota

	Producers, Consumers []Group
	// Groups are the consumer groups that are listed, online or not.
	Groups []string
	// Parked counts the pulls that wait for messages.
	Parked, Permission int64
	// Unreachable counts, by topic, the overdue transactions about which no producer can be asked.
	Unreachable map[string]int64
	// GivenUp counts the transactions that wait for uringmq redrive.
	GivenUp int64
}

// A Group is one that has members.
type Group struct {
	groups.Declaration
	Members map[Library]int64
}

// A Library is the kind of a client.
type Library struct {
	Language string
	Version  int32
}

// View returns the broker's tables, and its clients of this moment.
func (b *Broker) View() View {
	return View{
		Store: b.store, Topics: b.topics, Offsets: b.offsets, Traffic: &b.stats, Producers: online(b.producers), Consumers: online(b.consumers),
		Groups: slices.Collect(maps.Keys(b.settings.All())), Parked: b.parked.Load(), Permission: int64(b.config.Permission),
		Unreachable: b.checker.Unreachable(), GivenUp: b.givenUp(), Stored: b.memory.stored, Live: b.memory.live,
	}
}

func online(registry *groups.Registry[*session]) (list []Group) {
	for _, name := range registry.Names("") {
		g := Group{registry.Describe(name), map[Library]int64{}}
		for _, c := range registry.Members(name) {
			g.Members[Library{c.Language, c.Version}]++
		}
		list = append(list, g)
	}
	return list
}

func (b *Broker) countOutcome(topic *store.Topic, outcome transactions.Outcome) {
	switch t := b.topics.Find([]byte(topic.Name())); {
	case t == nil:
	case outcome == transactions.Committed:
		t.Puts.Commits.Add(1)
	case outcome == transactions.RolledBack:
		t.Puts.Rollbacks.Add(1)
	default:
		t.Puts.GivenUp.Add(1)
	}
}

// givenUp counts the transactions that were given up, and that uringmq redrive has yet to pass.
func (b *Broker) givenUp() (count int64) {
	if t := b.topics.Find([]byte(topics.Undecided)); t != nil {
		for _, q := range t.Queues() {
			from, _ := b.offsets.Get(record.RedriveGroup, q)
			if from > q.Visible() { // it is from an earlier topic of that name
				from = 0
			}
			if first, logOffset, err := q.Locate(from); err == nil && logOffset >= 0 {
				count += q.Visible() - first
			}
		}
	}
	return count
}
