package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A position is where a group stands in a queue, as the broker would see it after a start.
type position struct {
	offset int64
	// hasWindow says that the group has consumed the queue by POP.
	isRedirected, hasWindow bool
	// end is the log offset that must be committed before no crash can take the position back.
	end int64
}

// position needs the lock.
func (c *Catalog) position(group string, q *Queue) (p position, err error) {
	if err := q.topic.Err(); err != nil {
		return p, err
	}
	stored := c.latest(q.topic, q.OffsetKey(group))
	p.end = stored.end
	if !stored.Delete {
		if p.offset, err = strconv.ParseInt(stored.Value, 10, 64); err != nil {
			return p, fmt.Errorf("the consumer offset %q of topic %s: %w", stored.Key, q.topic.name, err)
		}
	}
	// An update that is still on its way has dropped the window.
	if stored.end <= c.pipeline.Committer.Applied() {
		var first int64
		first, p.hasWindow = q.topic.store.derived.leases.firstNotDone(q.windowKey(group))
		p.offset = max(p.offset, first) // The broker saves the offset later than the window.
	}
	if redirect := c.latest(nil, q.redirectKey(group)); !redirect.Delete {
		target, err := q.redirectTarget(redirect.Value)
		if err != nil {
			return p, err
		}
		if target >= 0 {
			p.offset, p.isRedirected = target, true
		}
	}
	return p, nil
}

func (q *Queue) windowKey(group string) windowKey { return windowKey{q.topic.id, uint32(q.id), group} }

func (t *leaseTable) firstNotDone(key windowKey) (offset int64, hasWindow bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w, hasWindow := t.windows.Get(storedWindow{windowKey: key})
	if hasWindow {
		offset = w.First().From
	}
	return offset, hasWindow
}

func dropFrames(key windowKey) []control { return leaseFrames(key, []lease.Change{{Op: lease.Drop}}) }

// Position returns the next offset that a group will consume from the queue, or 0 if it has committed
// none. It shows every update that was submitted before it, and waits until what it shows is committed.
func (q *Queue) Position(ctx context.Context, group string) (int64, error) {
	if err := checkGroup(group); err != nil {
		return 0, err
	}
	c := q.topic.store.catalog
	var p position
	err := c.withLock(ctx, &c.mu, func() (err error) {
		if err := c.enter(); err != nil {
			return err
		}
		defer c.leave()
		p, err = c.position(group, q)
		return err
	})
	if err == nil && !c.pipeline.Committer.IsCommitted(p.end) {
		err = c.pipeline.Sync(ctx, p.end)
	}
	if err != nil {
		return 0, err
	}
	return p.offset, nil
}

// DeleteGroup durably deletes a group's positions, leases and settings. Like Submit, it is for a store without a broker.
func (c *Catalog) DeleteGroup(ctx context.Context, group string) error {
	if err := checkGroup(group); err != nil {
		return err
	}
	found := false
	err := c.withLock(ctx, &c.mu, func() error {
		if err := c.syncAll(ctx); err != nil {
			return err
		}
		c.submitted = submittedState{}
		frames := c.groupDeletion(group)
		found = found || len(frames) > 0
		return c.commitAll(ctx, frames)
	})
	if err == nil && !found {
		return fmt.Errorf("%w: group %q", ErrNotFound, group)
	}
	return err
}

// groupDeletion unlists the group last, so that one whose deletion a crash has cut short can still be seen.
func (c *Catalog) groupDeletion(group string) (frames []control) {
	for w := range c.table.store.derived.leases.copy().Scan {
		if w.group == group {
			frames = append(frames, dropFrames(w.windowKey)...)
		}
	}
	state := c.table.copyState()
	for e := range state.tree.Scan {
		if e.isOfGroup(group) {
			frames = extend(frames, kindState, e.topic, Change{Key: e.key, Delete: true}.appendTo)
		}
	}
	if _, listed := state.get(0, GroupKeyPrefix+group); listed {
		frames = extend(frames, kindState, 0, Change{Key: GroupKeyPrefix + group, Delete: true}.appendTo)
	}
	return frames
}

func (c *catalogTable) copyState() stateTree {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.copy()
}

// commitAll is commit for frames that need not be atomic. It waits for those that it has appended even if one fails.
func (c *Catalog) commitAll(ctx context.Context, frames []control) (err error) {
	for _, frame := range frames {
		if _, err = c.appender.appendControl(ctx, priorityControl, frame, nil); err != nil {
			break
		}
	}
	return cmp.Or(c.syncAll(context.WithoutCancel(ctx)), err)
}

func checkGroup(name string) error {
	if err := record.CheckGroup(name); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
