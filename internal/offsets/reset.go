package offsets

import "github.com/uringmq/uringmq/internal/store"

// A reset holds a position against commits, which a live consumer makes from
// where it was. The consumer's next pull is redirected, and the hold ends with
// the pull after that: Java 4 and Go clients go on committing for 10 s between the two.
type reset struct {
	told bool
	// toldAt is where the consumer was. Another pull from there has not heard.
	toldAt int64
}

// A Target is where a reset puts a group in one queue.
type Target struct {
	Queue    *store.Queue
	Position int64
}

// Reset moves a group's positions, all or none, and holds them there.
func (t *Table) Reset(group string, targets []Target) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	room := MaxPositions - len(t.positions)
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
		if err := t.set(k, target.Position); err != nil {
			return err // the topic is gone
		}
		t.resets[k] = &reset{}
	}
	return nil
}

// IsResetting reports whether a reset holds the group's position in a queue.
func (t *Table) IsResetting(group string, q *store.Queue) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resets[key{group, q}] != nil
}

// Redirect is told of a pull, with the offset that it would commit. It says
// where the consumer must go instead, if a reset has yet to reach it.
func (t *Table) Redirect(group string, q *store.Queue, from, commit int64) (position int64, redirected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{group, q}
	r := t.resets[k]
	if r == nil {
		return 0, false
	}
	// A consumer that started after the reset is there already, with nothing older in hand.
	if position = t.positions[k]; r.told && (from != r.toldAt || from == position) || from == position && commit == position {
		delete(t.resets, k)
		return 0, false
	}
	r.told, r.toldAt = true, from
	return position, true
}
