package offsets

import "github.com/uringmq/uringmq/internal/storage/store"

// Under POP the broker keeps a group's position itself, so no consumer has to be told of a redirect, or can be from another history.

// popClient stands for all of a group's POP consumers among those that are verified. No client has a control character in its id.
const popClient = "\x00pop"

// PopModeKeyPrefix and a group's name are a key of a topic's state while that group is told to use POP.
// The group then has a reservation in the topic, by which its modes are found.
const PopModeKeyPrefix = "pop-mode/"

// A Position is where a group stands in a queue.
type Position struct {
	Offset int64
	// With IsRedirect, the group must go to the offset, even back.
	IsKnown, IsRedirect bool
}

// Position is Get for POP.
func (t *Table) Position(group string, q *store.Queue) Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.redirects.find(group, "", q); r != nil {
		return Position{r.target(q), true, true}
	}
	offset, known := t.committed.get(key{group, q})
	return Position{Offset: offset, IsKnown: known}
}

// Arrive ends the redirect to an offset, to which POP has gone.
func (t *Table) Arrive(group string, q *store.Queue, offset int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.redirects.find(group, "", q)
	if r == nil || r.target(q) != offset {
		return nil
	}
	if err := t.committed.set(key{group, q}, offset); err != nil {
		return err
	}
	t.redirects.end(r)
	return nil
}

// Advance is Set for POP. It never moves an offset back.
func (t *Table) Advance(group string, q *store.Queue, offset int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{group, q}
	old, known := t.committed.get(k)
	if known && old >= offset || t.redirects.find(group, "", q) != nil {
		return nil
	}
	set := t.committed.set
	if !known {
		set = t.begin
	}
	if err := set(k, offset); err != nil {
		return err
	}
	t.verified.add(k, popClient)
	return nil
}
