package store

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// timerTable is the derived structure of the pending timers. Package timerindex
// orders them. This type feeds it, and counts them.
type timerTable struct {
	*core
	damage  *damageTracker
	catalog *catalogTable
	index   *timerindex.Index
	recalls *recallSet
	// recallsEnd is where the last recall that was submitted ends. The lock of Timers guards it.
	recallsEnd int64

	// mu guards the counts, which only the goroutine that applies frames changes. Damage can leave them too high, until a rebuild.
	mu      sync.Mutex
	total   PendingCount
	byTopic map[uint32]PendingCount
}

func newTimerTable(c *core, damage *damageTracker, catalog *catalogTable, wake wait.Signal) *timerTable {
	return &timerTable{
		core: c, damage: damage, catalog: catalog, byTopic: map[uint32]PendingCount{}, recalls: newRecallSet(),
		index: timerindex.New(c.disk, c.dir, c.log.Secrets().Seed, c.options.TimerRunSize, wake),
	}
}

func (*timerTable) kinds() []segment.Kind {
	return []segment.Kind{kindTimer, kindDelivered, kindRecall}
}

func (t *timerTable) apply(f *frame) error {
	switch f.Kind() {
	case kindDelivered:
		return t.applyDelivered(f)
	case kindRecall:
		return t.applyRecalls(f)
	}
	if !isRelocated(f.Frame) {
		t.addCount(f.Topic(), PendingCount{1, int64(len(f.Frame))})
	}
	t.index.Add(pendingEntry(f.Frame))
	return nil
}

func (t *timerTable) applyDelivered(f *frame) error {
	watermark, delivered, err := parseDelivered(f.Payload())
	if err != nil {
		return err
	}
	t.index.Advance(watermark)
	if watermark.Through != timerindex.Last { // That is a relocation, which expiry follows.
		t.recalls.dropThrough(watermark.Through)
	}
	for topic, count := range delivered {
		t.addCount(topic, PendingCount{-count.Count, -count.Bytes})
	}
	return nil
}

func (t *timerTable) applyRecalls(f *frame) error {
	entries, err := parseRecalls(f.Topic(), f.Payload())
	for _, e := range entries {
		if t.recalls.add(recallOf(e)) {
			t.addCount(e.Topic, PendingCount{-1, -frameBytes(e)})
		}
	}
	return err
}

// withoutRecalled needs the lock of Timers. It first waits for the recalls that are on their way.
func (t *timerTable) withoutRecalled(entries []timerindex.Entry) ([]timerindex.Entry, error) {
	if err := t.pipeline.Committer.AwaitApplied(t.recallsEnd); err != nil {
		return nil, err
	}
	if t.recalls.len() == 0 {
		return entries, nil
	}
	return slices.DeleteFunc(slices.Clone(entries), t.recalls.has), nil
}

// addCount ignores deleted topics, and takes no count below zero.
func (t *timerTable) addCount(topic uint32, change PendingCount) {
	old, known := t.byTopic[topic]
	if !known && t.catalog.byID[topic] == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	change = PendingCount{max(change.Count, -old.Count), max(change.Bytes, -old.Bytes)}
	t.byTopic[topic], t.total = old.plus(change), t.total.plus(change)
}

// dropTopic leaves the topic's timers in the index. They are discarded when they fall due.
func (t *timerTable) dropTopic(topic *Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.byTopic[topic.id]
	t.total = t.total.plus(PendingCount{-old.Count, -old.Bytes})
	delete(t.byTopic, topic.id)
}

func (t *timerTable) count() PendingCount {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total
}

func (t *timerTable) countByTopic() map[uint32]int64 {
	t.mu.Lock()
	byTopic := maps.Clone(t.byTopic) // many times faster than the loop
	t.mu.Unlock()
	counts := map[uint32]int64{}
	for topic, count := range byTopic {
		counts[topic] = count.Count
	}
	return counts
}

// recount follows a replay of a log whose start has expired. That has seen some timers only as relocated copies, which apply does not count.
func (t *timerTable) recount() error {
	t.total, t.byTopic = PendingCount{}, map[uint32]PendingCount{}
	for from := int64(0); ; {
		entries, err := t.inRange(from, math.MaxInt64)
		if len(entries) == 0 || err != nil {
			return err
		}
		for _, e := range entries {
			if !t.recalls.has(e) {
				t.addCount(e.Topic, PendingCount{1, frameBytes(e)})
			}
			from = e.LogOffset + 1
		}
	}
}

// due and inRange are those of the index, with damaged files rebuilt. They take one caller at a time.
func (t *timerTable) due(now int64, limit int) (due timerindex.Due, err error) {
	err = runfile.Retry(func() (err error) {
		due, err = t.index.Due(now, limit)
		return err
	}, t.rebuild)
	return due, err
}

func (t *timerTable) inRange(from, below int64) (entries []timerindex.Entry, err error) {
	err = runfile.Retry(func() (err error) {
		entries, err = t.index.InRange(from, below)
		return err
	}, t.rebuild)
	return entries, err
}

func (t *timerTable) rebuild(damaged *runfile.DamagedError) error {
	t.logger.Warn("rebuilding a damaged file of timers from the log", "file", damaged.Path)
	return t.index.Rebuild(damaged, func(add func(timerindex.Entry)) error {
		return scanRecords(t.core, t.damage, damaged.FirstOffset, damaged.LastOffset, func(f *frame) error {
			if f.Kind() == kindTimer {
				add(pendingEntry(f.Frame))
			}
			return nil
		})
	})
}

func (t *timerTable) checkpoint(c *checkpoint) func() error {
	c.timerCounts = maps.Clone(t.byTopic)
	captured, recalls := t.index.Capture(t.log.Start()), t.recalls.copy()
	return func() (err error) {
		c.Recalls = recalls.Items()
		c.Agenda, err = t.index.State(captured)
		return err
	}
}

func (t *timerTable) restore(c *checkpoint) {
	for topic, count := range c.timerCounts {
		t.addCount(topic, count)
	}
	for _, r := range c.Recalls {
		t.recalls.add(r)
	}
	t.index.Restore(c.Agenda)
}

func (t *timerTable) backlog() backlog { return backlogOf(t.index.Behind(), t.index.Overloaded()) }

func (t *timerTable) flush(bool) (bool, error) { return false, t.index.Flush() }

// afterCheckpoint removes expired and leftover files too, which leaves none for trim and reconcile.
func (t *timerTable) afterCheckpoint(hurry func() bool) error { return t.index.RemoveUnknown(hurry) }

func (t *timerTable) trim(logStart int64, _ func() bool) (bool, error) {
	t.recalls.dropExpired(logStart)
	return false, nil
}

func (*timerTable) reconcile() (func() error, error) { return nil, nil }

func (t *timerTable) verify(map[uint32]bool) (damage []segment.Damage, err error) {
	paths, err := t.index.Check(t.log.Start())
	for _, path := range paths {
		damage = append(damage, segment.Damage{File: path})
	}
	return damage, err
}
