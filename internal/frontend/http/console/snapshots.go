package console

import (
	"context"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
)

const (
	// A snapshot lasts for lifePerEntry for each queue, offset and member that it covers, within these bounds. One takes about
	// 1 µs to read, so snapshots cost 0.5% of a core. Timing them instead would count the waits of a busy process too.
	lifePerEntry     = 200 * time.Microsecond
	minLife, maxLife = time.Second, time.Minute
	// maxViewRows bounds the rows in all users' views of one snapshot, beyond the last user's. A view counts as viewRows more.
	maxViewRows, viewRows = 1 << 17, 16
	// snapshotTimeout is how long a request waits for another that makes a snapshot, which a hanging disk can hold up.
	snapshotTimeout = 2 * time.Second
)

// A period is the time for which a snapshot stands for the present.
type period struct{ taken, expires time.Time }

// A snapshot is one inventory of a broker, with the part of it that each user sees.
type snapshot struct {
	broker    *broker.Broker
	inventory *broker.Inventory
	period
	// A reload of the ACL makes new principals, so no view outlives its rights.
	views map[*auth.Principal]*view
	rows  int
}

func newSnapshot(b *broker.Broker, now time.Time) *snapshot {
	inventory := b.Inventory()
	return &snapshot{broker: b, inventory: inventory, period: period{now, now.Add(lifeOf(inventory))}, views: map[*auth.Principal]*view{}}
}

func lifeOf(inventory *broker.Inventory) time.Duration {
	entries := 0
	for _, t := range inventory.Topics {
		entries += (1 + t.Queues) * (1 + t.Groups)
	}
	for _, g := range inventory.Groups {
		entries += 1 + g.Members
	}
	return min(max(time.Duration(entries)*lifePerEntry, minLife), maxLife)
}

func (s *snapshot) isFresh(now time.Time) bool { return s != nil && now.Before(s.expires) }

// snapshots makes one only when a page asks, and shares it among all.
type snapshots struct {
	// current is taken by the one goroutine that uses it. It holds nil if there is no snapshot.
	current chan *snapshot
}

func newSnapshots() *snapshots {
	all := &snapshots{make(chan *snapshot, 1)}
	all.current <- nil
	return all
}

func (all *snapshots) view(ctx context.Context, b *broker.Broker, user *auth.Principal) (*view, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	var s *snapshot
	select {
	case s = <-all.current:
		defer func() { all.current <- s }()
	case <-ctx.Done():
		return nil, errBusy
	}
	if now := time.Now(); !s.isFresh(now) || s.broker != b {
		s = newSnapshot(b, now)
	}
	if user.Allow(auth.ReadMetrics, nil) == nil {
		user = auth.Root // They all see the same.
	}
	if s.views[user] == nil {
		if s.rows > maxViewRows {
			clear(s.views)
			s.rows = 0
		}
		part := s.inventory.VisibleTo(user)
		s.views[user] = newView(part, s.period)
		s.rows += viewRows + len(part.Topics) + len(part.Groups) + len(part.Lags)
	}
	return s.views[user], nil
}

// expire frees a snapshot that no page has renewed.
func (all *snapshots) expire(now time.Time) {
	select {
	case s := <-all.current:
		if !s.isFresh(now) {
			s = nil
		}
		all.current <- s
	default:
	}
}
