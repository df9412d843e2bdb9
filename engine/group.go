package engine

import "context"

// Position returns the offset of the next message that a group will consume from
// the queue, or 0 if the group has committed nothing there. It is the offset that
// `uringmq serve` gives the group's consumers, and that `uringmq lag` shows.
//
// For a group that has consumed by POP, it is the first message that is not acknowledged.
//
// It shows every commit that was submitted before it. Like a read, it shows only
// what is durable, and has a newer commit synced first.
//
// A group's name has 1 to 255 letters, digits and the characters %|_-.
func (q *Queue) Position(ctx context.Context, group string) (int64, error) {
	return q.inner.Position(ctx, group)
}

// Commit moves a group's position, forwards or back and wherever it was, and returns
// once that is acknowledged. It is Store.Update with one Commit from AnyPosition.
func (q *Queue) Commit(ctx context.Context, group string, position int64) error {
	_, err := q.store.Update(ctx, Update{Commits: []Commit{{Group: group, Queue: q, From: AnyPosition, To: position}}})
	return err
}

// DeleteGroup durably deletes a group's positions in all topics, and the settings
// that a broker has for it. Retention then no longer waits for the group.
// After an error or a crash some positions may be left: call it again.
func (s *Store) DeleteGroup(ctx context.Context, group string) error {
	return s.inner.Catalog().DeleteGroup(ctx, group)
}
