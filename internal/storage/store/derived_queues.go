package store

import (
	"slices"
	"sync/atomic"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// maxRebuildMemory bounds the buffers of the queue files that one pass over the log rebuilds.
const maxRebuildMemory = 64 << 20

// queueTable is the derived structure that maps each queue's offsets to records in the log.
// Package queue holds the entries. This type adds them, and decides when readers see them.
type queueTable struct {
	*core
	damage  *damageTracker
	catalog *catalogTable
	set     *queue.Set

	// startExpired is set while the store rebuilds from, or follows, a log whose
	// start has expired. A queue then begins at whichever offset is seen first.
	startExpired bool
	// lastTopic spares most frames a look-up in the catalog's map.
	lastTopic *Topic
	// unstaged are the queues that have grown since the last stage, and staged the ends that await their commit.
	unstaged []*Queue
	staged   []stagedEnd
	// awaited says that a reader is parked on a queue of the current batch.
	awaited bool

	losses []loss
	// skipsUnlogged says that queues have skipped lost offsets, and that no snapshot has told the replicas yet.
	skipsUnlogged atomic.Bool

	rebuildMu wait.SlowLock
}

// A stagedEnd is where a queue ends once the log is committed up to logOffset.
type stagedEnd struct {
	queue     *Queue
	end       int64
	logOffset int64
}

func (*queueTable) kinds() []segment.Kind {
	return []segment.Kind{kindTimer, kindHalf, kindQueueEnds}
}

func (t *queueTable) apply(f *frame) error {
	if f.Kind() == kindQueueEnds {
		return t.applyEnds(f)
	}
	// A pending message gets no entry yet, but its queue must exist.
	t.queueOf(f)
	return nil
}

func (t *queueTable) applyMessages(messages []frame) {
	// With many queues each look-up misses the processor's caches. In a loop of their own the misses overlap.
	var queues [maxGathered]*Queue
	for i := range messages {
		q := t.queueOf(&messages[i])
		if !q.unstaged {
			q.unstaged, t.unstaged = true, append(t.unstaged, q)
		}
		queues[i], t.awaited = q, t.awaited || q.parked.Load() > 0
	}
	for i := range messages {
		f, q := &messages[i], queues[i]
		entry, offset := queueEntry(f), f.record.QueueOffset()
		if offset > q.applied {
			t.skipTo(q, offset, entry.LogOffset)
		}
		if offset == q.applied {
			q.entries.Append(entry)
			t.catalog.setEnd(q, offset+1)
			q.hasEntries = true
		}
		q.confirmedAt = entry.LogOffset
	}
}

func queueEntry(f *frame) queue.Entry {
	return queue.Entry{LogOffset: f.record.LogOffset(), Size: int32(len(f.record)), TagCode: record.TagCode(f.Labels.Tag)}
}

func (t *queueTable) applyEnds(f *frame) error {
	if len(f.Payload())%queueEndSize != 0 {
		return errShortPayload
	}
	topic := t.catalog.byID[f.Topic()]
	if topic == nil {
		return nil
	}
	for b := range slices.Chunk(f.Payload(), queueEndSize) {
		id, next := parseQueueEnd(b)
		if id >= MaxTopicQueues {
			return errBeyondLimits
		}
		t.skipTo(t.queue(topic, id), next, f.offset)
	}
	return nil
}

// queueOf returns the queue of a frame's record, and makes it if the frame that did so was not seen.
func (t *queueTable) queueOf(f *frame) *Queue {
	if t.lastTopic == nil || t.lastTopic.id != f.Topic() {
		t.lastTopic = t.catalog.byID[f.Topic()]
		if t.lastTopic == nil {
			t.lastTopic = t.catalog.infer(f.Topic(), topicSpec{name: string(f.record.Topic())})
		}
	}
	return t.queue(t.lastTopic, int(f.record.QueueID()))
}

func (t *queueTable) queue(topic *Topic, id int) *Queue {
	if id >= len(topic.Queues()) {
		t.catalog.infer(topic.id, topicSpec{topic.name, id + 1, topic.Settings()})
	}
	return topic.Queues()[id]
}

func (t *queueTable) stage(logOffset int64) {
	for _, q := range t.unstaged {
		q.unstaged = false
		t.staged = append(t.staged, stagedEnd{q, q.applied, logOffset})
	}
	clear(t.unstaged)
	t.unstaged = t.unstaged[:0]
}

func (t *queueTable) publish(logOffset int64) {
	n := 0
	for ; n < len(t.staged) && t.staged[n].logOffset <= logOffset; n++ {
		t.staged[n].queue.visible.Advance(t.staged[n].end)
	}
	t.staged = slices.Delete(t.staged, 0, n)
}

// open follows the replay. It lets appends and readers go on from where each queue ends.
func (t *queueTable) open() {
	t.stage(0)
	t.publish(0)
	for _, topic := range t.catalog.topics() {
		for _, q := range topic.Queues() {
			q.next, q.recovered = q.applied, q.applied
			q.visible.Advance(q.applied)
		}
	}
}

func (t *queueTable) dropTopic(topic *Topic) {
	t.lastTopic = nil
	topic.failWaits(topic.Err())
	var entries []*queue.Queue
	for _, q := range topic.Queues() {
		entries = append(entries, q.entries)
	}
	t.set.Delete(topic.name, entries)
}

// checkpoint and restore leave each queue's own state to the catalog, which stores it with the topic.
func (t *queueTable) checkpoint(c *checkpoint) func() error {
	c.Headless = t.startExpired
	return t.set.Sync
}

func (t *queueTable) restore(c *checkpoint) { t.startExpired = c.Headless }

func (t *queueTable) backlog() backlog { return backlogOf(t.set.Behind(), t.set.Overloaded()) }

func (t *queueTable) flush(beforeCheckpoint bool) (bool, error) {
	if beforeCheckpoint {
		return false, t.set.FlushIfFew()
	}
	return t.set.Flush()
}

func (*queueTable) afterCheckpoint(func() bool) error { return nil }

func (t *queueTable) trim(logStart int64, hurry func() bool) (bool, error) {
	return t.set.Trim(logStart, hurry)
}

func (t *queueTable) reconcile() (func() error, error) {
	missing, err := t.set.RemoveUnknown()
	return func() error {
		return t.rebuild(func(topic *Topic) bool { return missing[topic.name] })
	}, err
}

func (t *queueTable) verify(deleted map[uint32]bool) (damage []segment.Damage, err error) {
	err = t.findDamaged(func(topic *Topic) bool { return !deleted[topic.id] }, func(_ *Queue, file *queue.Rebuild) error {
		damage = append(damage, segment.Damage{File: file.Path, Length: file.Count * queue.EntrySize})
		return nil
	})
	return damage, err
}

// findDamaged checks the files of the wanted topics, and visits those that are damaged.
func (t *queueTable) findDamaged(wanted func(*Topic) bool, visit func(*Queue, *queue.Rebuild) error) error {
	for _, topic := range t.catalog.topics() {
		if !wanted(topic) {
			continue
		}
		for _, q := range topic.Queues() {
			files, err := q.entries.Check(t.log.Start())
			for i := 0; err == nil && i < len(files); i++ {
				err = visit(q, files[i])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// rebuild makes every damaged file of the wanted topics again. A file is rarely
// damaged alone, and one pass over the log serves many.
func (t *queueTable) rebuild(wanted func(*Topic) bool) error {
	t.rebuildMu.Lock()
	defer t.rebuildMu.Unlock()
	var pass rebuildPass
	err := t.findDamaged(wanted, func(q *Queue, file *queue.Rebuild) error {
		pass.add(q, file)
		if pass.memory < maxRebuildMemory {
			return nil
		}
		return pass.run(t.core, t.damage)
	})
	if err != nil {
		return err
	}
	return pass.run(t.core, t.damage)
}

// A rebuildPass is the queue files that one scan of the log rebuilds.
type rebuildPass struct {
	files       []*queue.Rebuild
	byQueue     map[queueKey][]*queue.Rebuild
	memory      int64
	first, last int64
}

type queueKey struct {
	topic uint32
	id    int
}

func (p *rebuildPass) add(q *Queue, file *queue.Rebuild) {
	if len(p.files) == 0 {
		p.byQueue, p.first = map[queueKey][]*queue.Rebuild{}, file.FirstLogOffset
	}
	key := queueKey{q.topic.id, q.id}
	p.files, p.byQueue[key] = append(p.files, file), append(p.byQueue[key], file)
	p.first, p.last = min(p.first, file.FirstLogOffset), max(p.last, file.LastLogOffset)
	p.memory += file.Memory()
}

// run leaves the pass empty.
func (p *rebuildPass) run(c *core, damage *damageTracker) error {
	if len(p.files) == 0 {
		return nil
	}
	c.logger.Warn("rebuilding damaged queue files from the log", "files", len(p.files), "first", p.files[0].Path)
	err := scanRecords(c, damage, p.first, p.last, func(f *frame) error {
		if f.Kind() != kindMessage {
			return nil
		}
		for _, file := range p.byQueue[queueKey{f.Topic(), int(f.record.QueueID())}] {
			if err := file.Put(f.record.QueueOffset(), queueEntry(f)); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; err == nil && i < len(p.files); i++ {
		err = p.files[i].Commit()
	}
	*p = rebuildPass{}
	return err
}
