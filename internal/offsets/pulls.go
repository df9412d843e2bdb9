package offsets

import "github.com/uringmq/uringmq/internal/store"

// A running consumer keeps its position while the store is restored from a backup, emptied, or
// replaced by a replica that had less. Other messages then get the offsets that it has passed.
// Two things give such a position away:
//
//   - It is beyond the queue's end.
//   - It is beyond where the queue ended at this broker's start, and yet a push consumer, which
//     gets every position from its broker, has neither asked this one for it nor pulled its way there.

// verified is the pairs of group and queue whose consumers are known to be in this history.
type verified struct {
	byTopic map[*store.Topic]map[key]bool
	count   int
}

// has gives up doubting once the set is full.
func (v *verified) has(k key) bool { return v.count >= MaxPositions || v.byTopic[k.queue.Topic()][k] }

func (v *verified) add(k key) {
	topic := k.queue.Topic()
	if v.has(k) {
		return
	}
	if v.byTopic == nil {
		v.byTopic = map[*store.Topic]map[key]bool{}
	}
	if v.byTopic[topic] == nil {
		v.byTopic[topic] = map[key]bool{}
	}
	v.byTopic[topic][k] = true
	v.count++
}

func (v *verified) forget(topic *store.Topic) {
	v.count -= len(v.byTopic[topic])
	delete(v.byTopic, topic)
}

// Begin is Get for a consumer that is about to pull from where it is told.
func (t *Table) Begin(group string, q *store.Queue) (position int64, ok bool) {
	t.mu.Lock()
	t.verified.add(key{group, q})
	t.mu.Unlock()
	return t.Get(group, q)
}

// A Pull is where a consumer reads, and the offset that it would commit.
type Pull struct {
	Consumer
	Queue        *store.Queue
	From, Commit int64
	// Push is set for a push consumer of a clustering group.
	Push bool
}

// Generation is never 0. While it stays the same, Admit lets in again whom it has let in.
func (t *Table) Generation() int64 { return t.redirectsMade.Load() + 1 }

// Admit says where the consumer must go instead, if anywhere.
func (t *Table) Admit(p Pull) (position int64, redirected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, r := key{p.Group, p.Queue}, t.redirectOf(p.Group, p.Member, p.Queue)
	if r == nil && p.Push && t.side == nil && p.From > p.Queue.Recovered() && !t.verified.has(k) {
		r, _ = t.move(k, t.lastSafe(k)) // without room for a position, it is let in
	}
	if r != nil {
		// A consumer that started after the redirect is there already, with nothing older in hand.
		position = r.target(p.Queue)
		hasArrived := p.From == position && (r.told || p.Commit == position || position == 0)
		if hasMoved := r.told && p.From != r.toldAt; !hasArrived && !hasMoved {
			r.told, r.toldAt = true, p.From
			return position, true
		}
		t.endRedirect(keyOf(p.Group, p.Member, p.Queue))
	}
	_, known := t.positions[k]
	if p.Push || known && (r != nil || p.From <= p.Queue.Recovered()) {
		t.verified.add(k)
	}
	// Or a consumer that began at the queue's end, and stopped before its first commit, would begin at a later end.
	if p.Push && !known && t.side == nil && 0 <= p.From && p.From <= p.Queue.Visible() {
		_ = t.set(k, p.From) // its first commit reports the limit
	}
	return 0, false
}

// Rewind says where a consumer must go that is beyond its queue's end.
func (t *Table) Rewind(p Pull) (position int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{p.Group, p.Queue}
	if _, known := t.positions[k]; !known && !p.Push || p.Member != "" {
		return 0
	}
	position = t.lastSafe(k)
	if r, err := t.move(k, position); err == nil {
		r.told, r.toldAt = true, p.From
	}
	return position
}

// lastSafe leaves out what the group has committed since the start, unless it is verified.
func (t *Table) lastSafe(k key) int64 {
	if t.verified.has(k) {
		return t.positions[k]
	}
	return min(t.positions[k], k.queue.Recovered())
}
