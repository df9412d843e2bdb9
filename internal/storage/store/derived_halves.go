package store

import (
	"container/heap"
	"math"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// halfTable is the derived structure of the undecided transactions.
type halfTable struct {
	memoryOnly
	mu       sync.RWMutex
	byHandle map[int64]*half
	byTopic  map[uint32]map[*half]bool
	byDue    dueHeap
	bytes    int64
}

// A half is the message of an undecided transaction. Its Due is when the broker first checks back with the producer.
type half struct {
	timerindex.Entry
	// settled is set, under the lock of Transactions, once the outcome is in the pipeline.
	settled bool
	// index is its position in the dueHeap.
	index int
}

func newHalfTable() *halfTable {
	return &halfTable{byHandle: map[int64]*half{}, byTopic: map[uint32]map[*half]bool{}}
}

func (*halfTable) kinds() []segment.Kind { return []segment.Kind{kindMessage, kindHalf, kindRollback} }

func (t *halfTable) apply(f *frame) error {
	switch f.Kind() {
	case kindMessage:
		// A commit is an ordinary message that names the handle. A timer's handle matches nothing here.
		if handle := f.record.Settles(); handle != 0 {
			t.end(handle)
		}
	case kindHalf:
		t.put(pendingEntry(f.Frame))
	case kindRollback:
		if len(f.Payload()) < rollbackSize {
			return errShortPayload
		}
		t.end(int64(be.Uint64(f.Payload())))
	}
	return nil
}

func (t *halfTable) put(e timerindex.Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.byHandle[e.Handle]
	if h == nil {
		h = new(half)
	} else { // it was relocated, and must keep its settled flag
		t.remove(h)
	}
	h.Entry = e
	if t.byTopic[e.Topic] == nil {
		t.byTopic[e.Topic] = map[*half]bool{}
	}
	t.byHandle[e.Handle], t.byTopic[e.Topic][h] = h, true
	t.bytes += frameBytes(e)
	heap.Push(&t.byDue, h)
}

func (t *halfTable) end(handle int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.byHandle[handle]; h != nil {
		t.remove(h)
	}
}

// remove needs the lock.
func (t *halfTable) remove(h *half) {
	t.bytes -= frameBytes(h.Entry)
	heap.Remove(&t.byDue, h.index)
	delete(t.byHandle, h.Handle)
	delete(t.byTopic[h.Topic], h)
	if len(t.byTopic[h.Topic]) == 0 {
		delete(t.byTopic, h.Topic)
	}
}

func (t *halfTable) dropTopic(topic *Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for h := range t.byTopic[topic.id] {
		t.remove(h)
	}
}

func (t *halfTable) checkpoint(c *checkpoint) func() error {
	c.Halves = t.below(math.MaxInt64)
	return nil
}

func (t *halfTable) restore(c *checkpoint) {
	for _, e := range c.Halves {
		t.put(e)
	}
}

// find returns a half message, or nil, and a copy of its entry, which a relocation may change.
func (t *halfTable) find(handle int64) (*half, timerindex.Entry) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if h := t.byHandle[handle]; h != nil {
		return h, h.Entry
	}
	return nil, timerindex.Entry{}
}

// below returns the entries below a log offset, in no order.
func (t *halfTable) below(logOffset int64) (entries []timerindex.Entry) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, h := range t.byDue {
		if h.LogOffset < logOffset {
			entries = append(entries, h.Entry)
		}
	}
	return entries
}

// dueBy returns the handles that are due by now, in no order.
func (t *halfTable) dueBy(now int64) []int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byDue.appendDue(nil, 0, now)
}

func (t *halfTable) count() PendingCount {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return PendingCount{int64(len(t.byHandle)), t.bytes}
}

func (t *halfTable) countByTopic() map[uint32]int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	counts := map[uint32]int64{}
	for topic, halves := range t.byTopic {
		counts[topic] = int64(len(halves))
	}
	return counts
}

// A dueHeap is a container/heap with the earliest Due first.
type dueHeap []*half

func (d dueHeap) Len() int           { return len(d) }
func (d dueHeap) Less(i, j int) bool { return d[i].Due < d[j].Due }

func (d dueHeap) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].index, d[j].index = i, j
}

func (d *dueHeap) Push(x any) {
	h := x.(*half)
	h.index, *d = len(*d), append(*d, h)
}

func (d *dueHeap) Pop() any {
	last := len(*d) - 1
	h := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return h
}

// appendDue adds the handles that are due by now, from the subtree at index i.
func (d dueHeap) appendDue(handles []int64, i int, now int64) []int64 {
	if i >= len(d) || d[i].Due > now {
		return handles
	}
	handles = d.appendDue(append(handles, d[i].Handle), 2*i+1, now)
	return d.appendDue(handles, 2*i+2, now)
}
