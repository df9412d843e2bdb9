package offsets

import "github.com/uringmq/uringmq/internal/storage/store"

// Begin is Get for a consumer that is about to pull from where it is told. ClientID is "" unless it is a known push consumer.
func (t *Table) Begin(group, clientID string, q *store.Queue) (offset int64, ok bool) {
	k := key{group, q}
	t.mu.Lock()
	if clientID != "" && t.verified.get(k).suspect && t.redirects.find(group, "", q) == nil {
		_ = t.committed.set(k, t.verified.lastSafe(k, &t.committed)) // It has an offset, so there is room.
	}
	if clientID != "" || t.committed.isReserved(k) {
		t.verified.addReserved(k, clientID, &t.committed)
	} else {
		t.verified.addUnreserved(k, &t.committed)
	}
	t.mu.Unlock()
	return t.Get(group, q)
}

// RedirectUnverified is for a pull of a push consumer that has yet to send its heartbeat, and whose commits would count meanwhile.
func (t *Table) RedirectUnverified(group string, q *store.Queue, from int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{group, q}
	if t.slave == nil && from > q.Recovered() && !t.verified.hasAny(k) && t.redirects.find(group, "", q) == nil {
		_, _ = t.move(k, t.verified.lastSafe(k, &t.committed)) // Without room for an offset, no commit counts either.
	}
}

// A Pull is where a consumer reads, and the offset that it would commit.
type Pull struct {
	Consumer
	Queue        *store.Queue
	From, Commit int64
	// Push is the client id of a push consumer in a clustering group, and otherwise empty.
	Push string
}

// Generation is never 0. While it stays the same, Admit lets in again whom it has let in.
func (t *Table) Generation() int64 { return t.redirects.made.Load() + 1 }

// Admit says where the consumer must go instead, if anywhere.
func (t *Table) Admit(p Pull) (offset int64, redirected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, r := key{p.Group, p.Queue}, t.redirects.find(p.Group, p.Member, p.Queue)
	if r == nil && p.Push != "" && t.slave == nil && p.From > p.Queue.Recovered() && !t.verified.has(k, p.Push) {
		r, _ = t.move(k, t.verified.lastSafe(k, &t.committed)) // Without room for an offset, it is let in.
	}
	if r != nil {
		// A consumer that started after the redirect is there already, with nothing older in hand.
		offset = r.target(p.Queue)
		hasArrived := p.From == offset && (r.told || p.Commit == offset || offset == 0)
		if hasMoved := r.told && p.From != r.toldAt; !hasArrived && !hasMoved {
			r.told, r.toldAt = true, p.From
			return offset, true
		}
		t.redirects.end(r)
	}
	_, known := t.committed.byKey[k]
	if p.Push != "" || known && (r != nil || p.From <= p.Queue.Recovered()) {
		t.verified.addReserved(k, p.Push, &t.committed)
	}
	// Without this, a consumer that began at the queue's end and stopped before its first commit would begin at a later end.
	if p.Push != "" && !known && t.slave == nil && 0 <= p.From && p.From <= p.Queue.Visible() {
		_ = t.begin(k, p.From) // Its first commit reports the limit.
	}
	return 0, false
}

// Rewind says where a consumer must go that is beyond its queue's end.
func (t *Table) Rewind(p Pull) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{p.Group, p.Queue}
	if _, known := t.committed.byKey[k]; !known && p.Push == "" || p.Member != "" {
		return 0
	}
	offset := t.verified.lastSafe(k, &t.committed)
	if r, err := t.move(k, offset); err == nil {
		r.told, r.toldAt = true, p.From
	}
	return offset
}
