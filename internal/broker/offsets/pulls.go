package offsets

import (
	"crypto/sha256"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// A running consumer keeps its position while the store is restored from a backup, emptied, or
// replaced by a replica that had less. Other messages then get the offsets that it has passed.
// Two things give such a position away:
//
//   - It is beyond the queue's end.
//   - It is beyond where the queue ended at this broker's start, and yet a push consumer, which
//     gets every position from its broker, has neither asked this one for it nor pulled its way there.

// maxVerifiedClients is how many of a queue's latest consumers are remembered. It has one at a time.
const maxVerifiedClients = 4

// maxUnreserved bounds the standings that no reservation pays for.
const maxUnreserved = 1 << 16

// A standing is what this broker knows of whether a group's consumers of a queue are in its history.
type standing struct {
	// clients are known to be. One whose id is unknown is "", and stands for any.
	clients []string
	// doubted says that a stored position was moved past the queue's end at the start before any was known to be.
	doubted bool
}

// verified holds the standings. Once it is full, it doubts nobody who is not in it.
type verified struct{ byKey map[key]standing }

func (v *verified) get(k key) standing {
	s, known := v.byKey[k]
	if !known && len(v.byKey) >= maxAllPositions {
		s.clients = []string{""}
	}
	return s
}

func (v *verified) put(k key, s standing) {
	if v.byKey == nil {
		v.byKey = map[key]standing{}
	}
	if _, known := v.byKey[k]; known || len(v.byKey) < maxAllPositions {
		v.byKey[k] = s
	}
}

// shorten bounds the memory of a client's id.
func shorten(clientID string) string {
	if len(clientID) <= sha256.Size {
		return clientID
	}
	sum := sha256.Sum256([]byte(clientID))
	return string(sum[:])
}

func (v *verified) hasAny(k key) bool { return len(v.get(k).clients) > 0 }

func (v *verified) has(k key, clientID string) bool {
	clients := v.get(k).clients
	return slices.Contains(clients, shorten(clientID)) || slices.Contains(clients, "")
}

func (v *verified) add(k key, clientID string) {
	clientID = shorten(clientID)
	if clients := v.get(k).clients; !slices.Contains(clients, clientID) {
		v.put(k, standing{clients: append(clients[max(len(clients)+1-maxVerifiedClients, 0):], clientID)})
	}
}

func (v *verified) forget(k key) { delete(v.byKey, k) }

// verify does nothing if there is no room for the group, whose pulls are then refused.
func (t *Table) verify(k key, clientID string) {
	if _, err := t.reserve(k.group, k.queue.Topic()); err == nil {
		t.verified.add(k, clientID)
	}
}

// verifyUnreserved is for a group that may be made up, or whose first heartbeat is yet to come.
// Only the latest of these are remembered, so that merely asking takes no lasting memory.
func (t *Table) verifyUnreserved(k key) {
	if t.verified.hasAny(k) {
		return
	}
	if int64(len(t.unreserved)) > min(maxUnreserved, t.memory.Limit()/16/positionCost) {
		oldest := t.unreserved[0]
		t.unreserved = t.unreserved[1:]
		if t.byGroup[oldest.group][oldest.queue.Topic()] == nil {
			t.verified.forget(oldest)
		}
	}
	t.unreserved = append(t.unreserved, k)
	t.verified.add(k, "")
}

// noteCommit comes before a commit takes effect. A tool's looks the same as that of a consumer from another history.
func (t *Table) noteCommit(k key, position int64) {
	recovered := k.queue.Recovered()
	if old, known := t.positions[k]; known && 0 < recovered && old <= recovered && recovered < position && !t.verified.hasAny(k) {
		t.verified.put(k, standing{doubted: true})
	}
}

// Begin is Get for a consumer that is about to pull from where it is told. ClientID is "" unless it is a known push consumer.
func (t *Table) Begin(group, clientID string, q *store.Queue) (position int64, ok bool) {
	k := key{group, q}
	t.mu.Lock()
	if clientID != "" && t.verified.get(k).doubted && t.redirectOf(group, "", q) == nil {
		_ = t.set(k, t.lastSafe(k)) // it has a position, so there is room
	}
	if clientID != "" || t.byGroup[group][q.Topic()] != nil {
		t.verify(k, clientID)
	} else {
		t.verifyUnreserved(k)
	}
	t.mu.Unlock()
	return t.Get(group, q)
}

// Doubt is for a pull of a push consumer that has yet to send its heartbeat, and whose commits would count meanwhile.
func (t *Table) Doubt(group string, q *store.Queue, from int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{group, q}
	if t.side == nil && from > q.Recovered() && !t.verified.hasAny(k) && t.redirectOf(group, "", q) == nil {
		_, _ = t.move(k, t.lastSafe(k)) // without room for a position, no commit counts either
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
func (t *Table) Generation() int64 { return t.redirectsMade.Load() + 1 }

// Admit says where the consumer must go instead, if anywhere.
func (t *Table) Admit(p Pull) (position int64, redirected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, r := key{p.Group, p.Queue}, t.redirectOf(p.Group, p.Member, p.Queue)
	if r == nil && p.Push != "" && t.side == nil && p.From > p.Queue.Recovered() && !t.verified.has(k, p.Push) {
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
	if p.Push != "" || known && (r != nil || p.From <= p.Queue.Recovered()) {
		t.verify(k, p.Push)
	}
	// Or a consumer that began at the queue's end, and stopped before its first commit, would begin at a later end.
	if p.Push != "" && !known && t.side == nil && 0 <= p.From && p.From <= p.Queue.Visible() {
		_ = t.set(k, p.From) // its first commit reports the limit
	}
	return 0, false
}

// Rewind says where a consumer must go that is beyond its queue's end.
func (t *Table) Rewind(p Pull) (position int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{p.Group, p.Queue}
	if _, known := t.positions[k]; !known && p.Push == "" || p.Member != "" {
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
	if t.verified.hasAny(k) {
		return t.positions[k]
	}
	return min(t.positions[k], k.queue.Recovered())
}
