package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// idLength is how much of a body names its message.
const idLength = 8

// A truth is what any client was ever told of a cluster's one queue. No leader may contradict it.
type truth struct {
	at       map[int64]string
	offsetOf map[string]int64
	end      int64
	timers   []string
	serial   int
	// read is how far the consumer has come, and overtaken says that retention made it skip.
	read      int64
	overtaken bool
	// ranges are where the messages lie in the log, and logEnd is beyond all of them, and all timers.
	ranges map[int64]segment.Range
	logEnd int64
	// doomed are the ranges of the log of which no sound copy is left.
	doomed []segment.Range
	// term is the highest in which a leader has served.
	term int64
	pop  popTruth
	// recalled has the timers whose recalls were acknowledged.
	recalled map[string]bool
}

// owes reports whether a reader must get a message at a queue offset.
func (t *truth) owes(offset int64) bool {
	where, told := t.ranges[offset]
	return told && !slices.ContainsFunc(t.doomed, where.Overlaps)
}

func newTruth() truth {
	return truth{
		at: map[int64]string{}, offsetOf: map[string]int64{}, ranges: map[int64]segment.Range{},
		pop: popTruth{acks: map[int64]bool{}}, recalled: map[string]bool{},
	}
}

// told counts only what a live process said.
func (l *life) told(offset, logOffset int64, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, id := &l.truth, string(body[:idLength])
	if l.process.Dead() {
		return
	}
	if was, ok := t.at[offset]; ok && was != id {
		l.fail("%s has %s at offset %d, where clients were told of %s", l.name, id, offset, was)
	} else if at, ok := t.offsetOf[id]; ok && at != offset {
		l.fail("%s has %s at offset %d and at %d", l.name, id, offset, at)
	} else if t.recalled[id] {
		l.fail("%s has delivered the timer %s, which was recalled", l.name, id)
	}
	t.at[offset], t.offsetOf[id], t.end = id, offset, max(t.end, offset+1)
	t.ranges[offset] = segment.Range{From: logOffset - segment.FrameHeaderSize, To: logOffset + int64((&record.Message{Body: body}).Size("t"))}
	t.logEnd = max(t.logEnd, t.ranges[offset].To)
}

func (l *life) Follow(ctx context.Context, _ *store.Store, _ *offsets.Slave) error {
	<-ctx.Done()
	return nil
}

func (l *life) Lead(ctx context.Context, s *store.Store, leader *replica.Leader) error {
	l.mu.Lock()
	promised, isNewest := l.truth.end, l.fixed || l.etcd.status().newest.Term == leader.Term()
	// Name servers would keep the route of the leader before it.
	if isNewest && !l.fixed && leader.Term() <= l.truth.term {
		l.fail("%s leads term %d after term %d", l.name, leader.Term(), l.truth.term)
	}
	l.truth.term = max(l.truth.term, leader.Term())
	l.mu.Unlock()
	topic, err := s.Catalog().CreateTopic(ctx, "t", 1, nil)
	if err != nil {
		return s.Err()
	}
	q := topic.Queues()[0]
	// A master that has lost its list of slaves cannot know that it is behind, but it takes no send.
	isCutOff := l.fixed && leader.AdmitSend() != nil && len(leader.Status().Nodes) == 1
	if isNewest && !isCutOff && q.Visible() < promised {
		l.fail("%s leads with %d messages, but clients were told of %d", l.name, q.Visible(), promised)
	}
	ctx, stop := context.WithCancel(ctx)
	var clients sync.WaitGroup
	for range 3 {
		random := rand.New(rand.NewPCG(l.random.Uint64(), 3))
		clients.Go(func() {
			for wait.Sleep(ctx, time.Duration(random.Int64N(int64(60*time.Millisecond)))) == nil {
				if leader.AdmitSend() == nil {
					l.produce(ctx, s, q, random.IntN(3000), random.IntN(6) == 0 && !l.mayLose)
				}
			}
		})
	}
	clients.Go(func() { l.consume(ctx, q) })
	random := rand.New(rand.NewPCG(l.random.Uint64(), 4))
	clients.Go(func() { l.reread(ctx, q, random) })
	if l.isExtended() {
		clients.Go(func() { l.lease(ctx, s, q) })
	}
	for wait.Sleep(ctx, 50*time.Millisecond) == nil && s.Err() == nil {
		_, _, _ = s.Timers().DeliverDue(ctx, time.Now().UnixMilli()) // what fails is tried again, here or by the next leader
	}
	stop()
	clients.Wait()
	return s.Err()
}

func (l *life) produce(ctx context.Context, s *store.Store, q *store.Queue, size int, isTimer bool) {
	l.mu.Lock()
	l.truth.serial++
	id, idle := fmt.Sprintf("%0*d", idLength, l.truth.serial), l.idle
	l.mu.Unlock()
	if idle {
		return
	}
	message := record.Message{Body: []byte(id + strings.Repeat(".", size))}
	recalls := isTimer && l.isExtended() && size%4 == 0
	if recalls {
		message.Properties = record.AppendProperty(nil, record.PropertyUniqueKey, id)
	}
	var receipt store.Receipt
	var err error
	if isTimer {
		receipt, err = q.Schedule(ctx, &message, time.Now().UnixMilli()+int64(2*size))
	} else {
		receipt, err = q.Submit(ctx, []record.Message{message})
	}
	switch {
	case err != nil || s.Await(ctx, receipt) != nil || l.process.Dead():
	case !s.Replication().IsReplicated(receipt):
		l.count("under-replicated sends")
	case recalls:
		l.recall(ctx, s, q.Topic(), id)
	case isTimer:
		l.count("timers acknowledged")
		l.mu.Lock()
		defer l.mu.Unlock()
		l.truth.timers, l.truth.logEnd = append(l.truth.timers, id), max(l.truth.logEnd, receipt.LogOffset+int64(size))
	default:
		l.count("acknowledged")
		l.told(receipt.QueueOffset, receipt.LogOffset, message.Body)
	}
}

// consume begins a little before where it was, to see what the change of leader did.
func (l *life) consume(ctx context.Context, q *store.Queue) {
	var out store.Records
	defer out.Release()
	l.mu.Lock()
	from := min(max(l.truth.read-50, 0), q.Visible())
	l.mu.Unlock()
	for q.Wait(ctx, from) == nil && ctx.Err() == nil {
		err := l.read(ctx, q, from, &out)
		if err != nil && !errors.Is(err, store.ErrOutOfRange) {
			_ = wait.Sleep(ctx, time.Second) // the loop notices the end of ctx
			continue
		}
		l.mu.Lock()
		from = out.Next
		if !l.process.Dead() {
			l.truth.overtaken = l.truth.overtaken || err != nil && from > l.truth.read
			l.truth.read = max(l.truth.read, from)
		}
		l.mu.Unlock()
	}
}

// reread reads old messages, which come from the disk.
func (l *life) reread(ctx context.Context, q *store.Queue, random *rand.Rand) {
	var out store.Records
	defer out.Release()
	for wait.Sleep(ctx, 200*time.Millisecond) == nil {
		if l.read(ctx, q, max(q.Visible()-random.Int64N(500), 0), &out) == nil {
			l.count("old messages read again")
		}
	}
}

// read fails the test if it is moved past a message of which a sound copy exists.
func (l *life) read(ctx context.Context, q *store.Queue, from int64, out *store.Records) error {
	err := q.Read(ctx, from, store.ReadLimits{}, nil, out)
	if errors.Is(err, store.ErrRepairing) {
		l.count("reads that waited for a replica")
	}
	if err != nil {
		return err
	}
	got := map[int64]bool{}
	for _, r := range out.List {
		l.told(r.QueueOffset(), r.LogOffset(), r.Body())
		got[r.QueueOffset()] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for offset := from; offset < out.Next && !l.process.Dead(); offset++ {
		if !got[offset] && l.truth.owes(offset) {
			l.fail("%s moved a consumer past offset %d, at %v in the log", l.name, offset, l.truth.ranges[offset])
			break
		}
	}
	return nil
}

// checkEnd heals all, and holds every replica to the truth.
func (c *cluster) checkEnd() {
	c.heal()
	time.Sleep(15 * time.Second)
	c.mu.Lock()
	c.idle = true
	acknowledged := c.truth.end
	c.mu.Unlock()
	time.Sleep(8 * time.Second) // for the last timers
	if state := c.etcd.status().state; !c.fixed && len(state.InSync) != 3 || acknowledged == 0 {
		c.fail("after healing the set is %+v, with %d messages", state, acknowledged)
	}
	for _, h := range c.hosts {
		c.crash(h, true)
	}
	for _, id := range c.truth.timers {
		if _, delivered := c.truth.offsetOf[id]; !delivered && !c.truth.overtaken {
			c.fail("the timer %s was never delivered", id)
		}
	}
	for _, h := range c.hosts {
		c.checkReplica(h)
	}
}

// checkReplica opens one as a broker alone, sometimes from its log alone.
func (c *cluster) checkReplica(h *host) {
	l := &life{cluster: c, name: h.name, process: h.device.Boot()}
	report, err := store.Verify(c.t.Context(), storeDir, store.Options{Disk: l.process.Disk()}, nil)
	c.checkFeatureBit(l)
	if c.IntN(2) == 0 {
		err = errors.Join(err, l.process.RemoveAll(storeDir+"/checkpoint"))
	}
	s, openErr := store.Open(storeDir, store.Options{Disk: l.process.Disk(), SegmentSize: 128 << 10, Clock: c.options.Clock})
	if err != nil || openErr != nil || len(report.Damage) > 0 && len(c.truth.doomed) == 0 {
		c.fail("%s: %v, %v, %+v", h.name, err, openErr, report)
		return
	}
	defer func() { _ = s.Close() }() // nothing more is asked of it
	if len(s.Topics()) == 0 {
		c.fail("%s has no topic", h.name)
		return
	}
	var out store.Records
	defer out.Release()
	q, missing := s.Topics()[0].Queues()[0], maps.Clone(c.truth.at)
	c.checkWindow(h.name, windowOf(s), c.truth.pop)
	oldest, end, err := q.Bounds(c.t.Context())
	for from := oldest; err == nil && from < end; from = out.Next {
		err = q.Read(c.t.Context(), from, store.ReadLimits{Count: math.MaxInt}, nil, &out)
		for _, r := range out.List {
			l.told(r.QueueOffset(), r.LogOffset(), r.Body())
			delete(missing, r.QueueOffset())
		}
	}
	maps.DeleteFunc(missing, func(offset int64, _ string) bool {
		return offset < oldest && c.options.RetentionSize > 0 || !c.truth.owes(offset)
	})
	if timers, _ := s.Pending(); err != nil || len(missing) > 0 || end != c.truth.end || timers.Count > 0 {
		c.fail("%s has the offsets %d to %d of %d, lacks %d, and has %d timers: %v", h.name, oldest, end, c.truth.end, len(missing), timers.Count, err)
	}
}

func TestAReturningMasterTakesWhatOnlyItsSlaveHas(t *testing.T) {
	deterministically(t, 4, func(t *testing.T) {
		c, end := newCluster(t, 4, tally{})
		defer end()
		c.heal()
		time.Sleep(5 * time.Second)
		// The next batch reaches the slaves, and never the master's own disk.
		master := c.hosts[0]
		master.device.SetFaults(simdisk.Faults{Hook: func(call simdisk.Call) error {
			if call.Op == "write" && strings.Contains(call.Path, "commitlog") {
				time.Sleep(time.Second)
			}
			return nil
		}})
		time.Sleep(500 * time.Millisecond)
		c.crash(master, true)
		c.checkEnd()
		if c.tally["tails dropped"] > 0 {
			t.Error("a slave had to drop what it could have shown to consumers")
		}
	})
}

func TestALeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	deterministically(t, 1, func(t *testing.T) {
		c, end := newCluster(t, 1, tally{})
		defer end()
		c.heal()
		time.Sleep(5 * time.Second)
		hung := c.etcd.status().state.Leader.Address
		c.hosts[hung[0]-'a'].device.SetFaults(simdisk.Faults{Hook: func(simdisk.Call) error {
			time.Sleep(12 * time.Second)
			return nil
		}})
		time.Sleep(9 * time.Second)
		if c.etcd.status().state.Leader.Address == hung {
			t.Error("it still leads")
		}
		c.checkEnd()
	})
}
