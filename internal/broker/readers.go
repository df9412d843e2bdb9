package broker

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/uringmq/uringmq/internal/broker/groupconfig"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/stats"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxReaders bounds what one connection remembers. Beyond it, it starts afresh.
	maxReaders = 16 << 10
	// readerSize allows for the group's name and the map's entry.
	readerSize = int(unsafe.Sizeof(reader{})) + 128
)

// A reader is what a group's pulls of a queue need, looked up once and not for each.
type reader struct {
	group    string
	epoch    int64
	settings *groupconfig.Config
	traffic  *stats.GroupMeters
	pulled   *atomic.Int64
	// member is the connection's own part in the group, if isMember.
	member          groups.Membership
	isMember        bool
	resubscriptions int64
	// admittedIn is the offsets' generation when they last let a pull in.
	admittedIn int64
	// next is another group's, of the same queue.
	next *reader
}

// readers are one connection's, and hold until its next heartbeat or rest, or until the broker's epoch changes.
type readers struct {
	byQueue map[*store.Queue]*reader
	count   int
	epoch   int64
}

func (s *session) reader(group string, q *store.Queue) *reader {
	known := &s.readers
	if epoch := s.epoch.Load(); known.byQueue == nil || known.epoch != epoch || known.count > maxReaders {
		*known = readers{byQueue: map[*store.Queue]*reader{}, epoch: epoch}
	}
	for r := known.byQueue[q]; r != nil; r = r.next {
		if r.group == group {
			return r
		}
	}
	traffic := s.stats.GroupMeters(q.Topic().Name(), group)
	r := &reader{
		group: group, epoch: known.epoch, settings: s.settings.Get(group),
		traffic: traffic, pulled: s.stats.PulledOffset(traffic, q.ID()), resubscriptions: s.resubscriptions.Load(), next: known.byQueue[q],
	}
	r.member, r.isMember = s.consumers.Membership(s, group, q.Topic().Name())
	known.byQueue[q] = r
	known.count++
	return r
}

// groupAltered makes a change of a group's settings or offsets reach its pulls,
// those that its members have parked too.
func (b *Broker) groupAltered(group string) {
	b.epoch.Add(1)
	for _, c := range b.consumers.Members(group) {
		c.Conn.wakePulls()
	}
}

// parking ends the wait of the pulls that arrived while it was the connection's.
type parking struct {
	ctx context.Context
	end context.CancelFunc
}

func (s *session) wakePulls() {
	next := new(parking)
	next.ctx, next.end = context.WithCancel(s.ctx)
	if old := s.parking.Swap(next); old != nil {
		old.end()
	}
}
