package store

import (
	"fmt"
	"strconv"
	"strings"
)

// The broker's state is opaque to the store, but for these keys, by which retention knows what is unread.
const (
	// GroupKeyPrefix and a group's name make a key, of no topic, that is there while the group is listed.
	GroupKeyPrefix = "group/"

	// A topic's keys "<prefix><group>/<queue id>" have decimal values.
	offsetKeyPrefix = "offset/"
	lostKeyPrefix   = "lost/"
)

// OffsetKey is the key of the next offset that a group will consume from the queue.
func (q *Queue) OffsetKey(group string) string { return q.groupKey(offsetKeyPrefix, group) }

// LostKey is the key of the count that Lost returns.
func (q *Queue) LostKey(group string) string { return q.groupKey(lostKeyPrefix, group) }

func (q *Queue) groupKey(prefix, group string) string {
	return prefix + group + "/" + strconv.Itoa(q.id)
}

// Lost counts the queue's messages that retention deleted before the group had committed them.
func (q *Queue) Lost(group string) int64 {
	value, _ := q.topic.store.stateValue(q.topic, q.LostKey(group))
	count, _ := strconv.ParseInt(value, 10, 64) // 0 if there is none
	return count
}

// A Position is a group's committed offset in a queue.
type Position struct {
	Group  string
	Queue  *Queue
	Offset int64
}

// Positions returns those that are stored with the topic, in no order.
func (t *Topic) Positions() (positions []Position, err error) {
	for key, value := range t.store.State(t) {
		p, ok, err := t.PositionIn(Change{Key: key, Value: value})
		if err != nil {
			return nil, err
		}
		if ok {
			positions = append(positions, p)
		}
	}
	return positions, nil
}

// PositionIn returns the position that a change of the topic's state sets or deletes, if it is about one.
func (t *Topic) PositionIn(change Change) (p Position, ok bool, err error) {
	rest, ok := strings.CutPrefix(change.Key, offsetKeyPrefix)
	if !ok {
		return p, false, nil
	}
	group, queueID, _ := strings.Cut(rest, "/")
	id, err := strconv.Atoi(queueID)
	if err == nil && !change.Delete {
		p.Offset, err = strconv.ParseInt(change.Value, 10, 64)
	}
	if err != nil {
		return p, false, fmt.Errorf("the consumer offset %q of topic %s: %w", change.Key, t.name, err)
	}
	p.Group = group
	p.Queue, _ = t.Queue(id) // a position can come before its queue
	return p, p.Queue != nil, nil
}
