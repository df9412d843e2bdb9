package crash

import (
	"errors"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

var groupNames = []string{"g", "h"}

// position is where the model has a group.
func (m model) position(group string, q *store.Queue) int64 {
	offset, _ := strconv.ParseInt(m[q.Topic().Name()].state[q.OffsetKey(group)], 10, 64) // 0 if there is none
	return offset
}

// update appends to some queues and commits in others. That is one event of
// the history, so a store that keeps a part of it is no prefix of that.
func (w *world) update() {
	var u store.Update
	var added [][]message
	for range w.IntN(4) {
		_, q, _ := w.someQueue()
		m, sent := w.newMessage()
		u.Appends, added = append(u.Appends, store.Append{Queue: q, Messages: []record.Message{sent}}), append(added, []message{m})
	}
	isStale := w.oneIn(8)
	for _, group := range groupNames[:1+w.IntN(len(groupNames))] {
		_, q, messages := w.someQueue()
		from := pick(w, w.history.now.position(group, q), store.AnyPosition)
		u.Commits = append(u.Commits, store.Commit{Group: group, Queue: q, From: from, To: int64(pick(w, len(messages), w.IntN(len(messages)+1)))})
	}
	if last := &u.Commits[len(u.Commits)-1]; isStale {
		last.From = w.history.now.position(last.Group, last.Queue) + 1
	}
	var submitted store.Receipt
	if !w.attempt(func() (err error) {
		submitted, err = w.store.Submit(w.ctx, u)
		if isStale && errors.Is(err, store.ErrConflict) {
			return nil
		} else if isStale && err == nil {
			w.fail("an update was taken although its group had moved")
		}
		return err
	}) || isStale {
		return
	}
	w.tally["updates"]++
	event := len(w.history.events)
	w.submitted(submitted, func(m model) {
		for i, a := range u.Appends {
			added[i][0].logOffset = a.LogOffset
			queue := &m[a.Queue.Topic().Name()].queues[a.Queue.ID()]
			*queue = append(*queue, added[i]...)
		}
		for _, c := range u.Commits {
			m[c.Queue.Topic().Name()].state[c.Queue.OffsetKey(c.Group)] = strconv.FormatInt(c.To, 10)
		}
	})
	if c := u.Commits[0]; w.oneIn(6) {
		w.readPosition(c, event)
	}
}

// readPosition expects the commit that was just submitted. From then on no crash may take it back.
func (w *world) readPosition(c store.Commit, event int) {
	var position int64
	if !w.attempt(func() (err error) { position, err = c.Queue.Position(w.ctx, c.Group); return err }) {
		return
	}
	if position != c.To {
		w.fail("group %s has committed %d, but is at %d", c.Group, c.To, position)
	}
	w.tally["positions read"]++
	w.history.promiseDurable(event + 1)
}

// stateOf leaves out what retention adds to a topic's state, and adds its leases. It checks that each group with a position is listed.
func (w *world) stateOf(t *store.Topic) map[string]string {
	state, listed := w.store.Catalog().State(t), w.store.Catalog().State(nil)
	for _, q := range t.Queues() {
		for _, group := range append([]string{popGroup}, groupNames...) {
			delete(state, q.LostKey(group))
			if state[q.OffsetKey(group)] != "" && listed[store.GroupKeyPrefix+group] == "" {
				w.fail("group %s has a position, but is not listed", group)
			}
		}
	}
	w.addWindows(t, state)
	return state
}
