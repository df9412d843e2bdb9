package offsets

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// redirectPrefix starts the keys "redirect/<topic>/<queue id>/<group>/<member>". They go with
	// no topic, so that they outlive its deletion. A value is "<topic id> <position>".
	redirectPrefix = "redirect/"
	// nowhere is the position of a redirect that applies only to later topics of the name.
	nowhere = -1
	// redirectCost is the memory of a redirect, with its copy in the store, without its names.
	redirectCost = 384
)

// A redirectKey has a member only for a broadcast group, whose members each keep their own position.
type redirectKey struct {
	topic         string
	queue         int
	group, member string
}

func keyOf(group, member string, q *store.Queue) redirectKey {
	return redirectKey{q.Topic().Name(), q.ID(), group, member}
}

func (k redirectKey) String() string {
	return redirectPrefix + strings.Join([]string{k.topic, strconv.Itoa(k.queue), k.group, k.member}, "/")
}

func (k redirectKey) cost() int64 {
	return int64(redirectCost + 2*(len(k.topic)+len(k.group)+len(k.member)))
}

// A redirect moves a live consumer: after a reset, or off a position from another history
// of its queue. The consumer goes on committing from where it was, so commits are ignored.
// Its next pull is told where to go, and the redirect ends with the pull after that:
// Java 4 and Go clients commit for 10 s between the two.
type redirect struct {
	topicID  uint32
	position int64
	// serial orders the redirects by when they were last needed. Those from before the start have none.
	serial int64

	told bool
	// toldAt is where the consumer was. Another pull from there has not heard.
	toldAt int64
	// ended is for a slave, which cannot take a redirect out of the log.
	ended bool
}

// target is the start of a topic that has replaced the redirect's own.
func (r *redirect) target(q *store.Queue) int64 {
	if q.Topic().ID() != r.topicID {
		return 0
	}
	return r.position
}

func (t *Table) redirectOf(group, member string, q *store.Queue) *redirect {
	if len(t.redirects) == 0 {
		return nil
	}
	if r := t.redirects[keyOf(group, member, q)]; r != nil && !r.ended && r.target(q) != nowhere {
		return r
	}
	return nil
}

func (t *Table) putRedirect(k redirectKey, topicID uint32, position int64) *redirect {
	r := &redirect{topicID: topicID, position: position, serial: t.redirectsMade.Add(1)}
	t.listRedirect(k, r)
	t.changes.Add(nil, store.Change{Key: k.String(), Value: fmt.Sprint(topicID, " ", position)})
	return r
}

func (t *Table) endRedirect(k redirectKey) {
	if t.side != nil {
		t.redirects[k].ended = true
		return
	}
	t.unlistRedirect(k)
	t.changes.Add(nil, store.Change{Key: k.String(), Delete: true})
}

func (t *Table) listRedirect(k redirectKey, r *redirect) {
	if t.redirects[k] == nil {
		t.memory.Add(k.cost())
	}
	t.redirects[k] = r
}

func (t *Table) unlistRedirect(k redirectKey) {
	if t.redirects[k] != nil {
		t.memory.Add(-k.cost())
	}
	delete(t.redirects, k)
}

// loadRedirect takes in a change of the log's. A redirect that stays the same keeps its progress.
func (t *Table) loadRedirect(change store.Change) error {
	parts, r := append(strings.SplitN(strings.TrimPrefix(change.Key, redirectPrefix), "/", 4), "", "", ""), new(redirect)
	k := redirectKey{topic: parts[0], group: parts[2], member: parts[3]}
	_, err := fmt.Sscan(parts[1], &k.queue)
	if err == nil && !change.Delete {
		_, err = fmt.Sscan(change.Value, &r.topicID, &r.position)
	}
	switch old := t.redirects[k]; {
	case err != nil:
		return fmt.Errorf("the state %q: %w", change.Key, err)
	case change.Delete:
		t.unlistRedirect(k)
	case old == nil || old.topicID != r.topicID || old.position != r.position:
		t.listRedirect(k, r)
		if t.side == nil {
			t.deleted[k.topic] = true
		}
	}
	return nil
}

// move sets a group's position, and redirects its consumer there.
func (t *Table) move(k key, position int64) (*redirect, error) {
	if err := t.set(k, position); err != nil {
		return nil, err
	}
	return t.putRedirect(keyOf(k.group, "", k.queue), k.queue.Topic().ID(), position), nil
}

// A Target is where a reset puts a group in one queue.
type Target struct {
	Queue    *store.Queue
	Position int64
}

// Reset moves a group's positions, all or none, and redirects its consumers.
func (t *Table) Reset(group string, targets []Target) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	room := maxAllPositions - len(t.positions)
	for _, target := range targets {
		if _, known := t.positions[key{group, target.Queue}]; !known {
			room--
		}
	}
	if room < 0 {
		return errFull
	}
	for _, target := range targets {
		k := key{group, target.Queue}
		if _, err := t.move(k, target.Position); err != nil {
			return err // the topic is gone, or the first has found no room for the group
		}
		t.clearLost(k)
	}
	return nil
}

// IsRedirected reports whether a redirect holds the group's position in a queue.
func (t *Table) IsRedirected(group string, q *store.Queue) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.redirectOf(group, "", q) != nil
}
