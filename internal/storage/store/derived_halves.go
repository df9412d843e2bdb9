package store

import (
	"cmp"
	"sync"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// halfTable is the derived structure of the undecided transactions.
type halfTable struct {
	memoryOnly
	mu       sync.RWMutex
	byHandle map[int64]*half
	byTopic  map[uint32]map[*half]bool
	// byDue is a B-tree because that is copied in constant time, so nobody walks it under the lock.
	byDue *btree.BTreeG[timerindex.Entry]
	bytes int64
}

// A half is the message of an undecided transaction. Its Due is when the broker first checks back with the producer.
type half struct {
	timerindex.Entry
	// settled is set, under the lock of Transactions, once the outcome is in the pipeline.
	settled bool
}

func newHalfTable() *halfTable {
	sooner := func(a, b timerindex.Entry) bool {
		return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Handle, b.Handle)) < 0
	}
	return &halfTable{byHandle: map[int64]*half{}, byTopic: map[uint32]map[*half]bool{}, byDue: newTree(sooner)}
}

func (*halfTable) kinds() []segment.Kind { return []segment.Kind{kindHalf, kindRollback} }

func (t *halfTable) apply(f *frame) error {
	switch f.Kind() {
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

// applyMessages looks for commits, which are ordinary messages that name the handle. A timer's handle matches nothing here.
func (t *halfTable) applyMessages(messages []frame) {
	for i := range messages {
		if handle := messages[i].Settles; handle != 0 {
			t.end(handle)
		}
	}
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
	t.byDue.Set(e)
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
	t.byDue.Delete(h.Entry)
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
	copied := t.copy()
	return func() error {
		c.Halves = copied.Items()
		return nil
	}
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

func (t *halfTable) copy() *btree.BTreeG[timerindex.Entry] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byDue.Copy()
}

// below returns the entries below a log offset, the first due first.
func (t *halfTable) below(logOffset int64) (entries []timerindex.Entry) {
	for e := range t.copy().Scan {
		if e.LogOffset < logOffset {
			entries = append(entries, e)
		}
	}
	return entries
}

// dueBy returns the handles that are due by now, the first due first.
func (t *halfTable) dueBy(now int64) (handles []int64) {
	for e := range t.copy().Scan {
		if e.Due > now {
			break
		}
		handles = append(handles, e.Handle)
	}
	return handles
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
