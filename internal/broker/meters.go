package broker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/groups"
	"github.com/uringmq/uringmq/internal/offsets"
	"github.com/uringmq/uringmq/internal/stats"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/topics"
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
	Traffic *stats.Board

	Producers, Consumers []Group
	// Groups are the consumer groups that are listed, online or not.
	Groups []string
	// Parked counts the pulls that wait for messages.
	Parked, Permission int64
}

// A Group is one that has members.
type Group struct {
	groups.Part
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
	}
}

func online(registry *groups.Registry[*session]) (list []Group) {
	for _, name := range registry.Names("") {
		g := Group{registry.Describe(name), map[Library]int64{}}
		for _, c := range registry.Clients(name) {
			g.Members[Library{c.Language, c.Version}]++
		}
		list = append(list, g)
	}
	return list
}

func (b *Broker) countVerdict(topic *store.Topic, committed bool) {
	switch t := b.topics.Find([]byte(topic.Name())); {
	case t == nil:
	case committed:
		t.Puts.Commits.Add(1)
	default:
		t.Puts.Rollbacks.Add(1)
	}
}
