package store

import (
	"fmt"
	"strconv"
	"strings"
)

// The broker's state is opaque to the store, but for these keys, by which retention
// knows what is unread, and through which a program that embeds the store shares the broker's offsets.
const (
	// GroupKeyPrefix and a group's name make a key, of no topic, that is there while the group is listed.
	GroupKeyPrefix = "group/"
	// defaultGroupSettings is that key's value for a group that nobody has configured.
	defaultGroupSettings = "{}"

	// RedirectKeyPrefix starts the keys "redirect/<topic>/<queue id>/<group>/<member>", of no topic, with
	// which the broker moves a live consumer. A value is "<topic id> <offset>", and overrides the group's offset.
	RedirectKeyPrefix = "redirect/"

	// A topic's keys "<prefix><group>/<queue id>" have decimal values.
	offsetKeyPrefix = "offset/"
	lostKeyPrefix   = "lost/"
	// skippedKeyPrefix has two: where a group last jumped from, and to.
	skippedKeyPrefix = "skipped/"
)

// OffsetKey is the key of the next offset that a group will consume from the queue.
func (q *Queue) OffsetKey(group string) string { return q.groupKey(offsetKeyPrefix, group) }

// LostKey is the key of the count that Lost returns.
func (q *Queue) LostKey(group string) string { return q.groupKey(lostKeyPrefix, group) }

func (q *Queue) groupKey(prefix, group string) string {
	return prefix + group + "/" + strconv.Itoa(q.id)
}

// redirectKey is that of the whole group. Only a broadcast group has one for each member.
func (q *Queue) redirectKey(group string) string {
	return RedirectKeyPrefix + q.topic.name + "/" + strconv.Itoa(q.id) + "/" + group + "/"
}

// redirectTarget returns where a redirect sends its group. It is negative for one that is meant for later topics of this name.
func (q *Queue) redirectTarget(value string) (offset int64, err error) {
	var topicID uint32
	if _, err := fmt.Sscan(value, &topicID, &offset); err != nil {
		return 0, fmt.Errorf("the redirect %q in topic %s: %w", value, q.topic.name, err)
	}
	if topicID != q.topic.id {
		return 0, nil // it has outlived an earlier topic
	}
	return offset, nil
}

// isOfGroup reports whether an entry is one of a group's offsets, counts of lost messages or redirects.
func (e stateEntry) isOfGroup(group string) bool {
	kind, rest, _ := strings.Cut(e.key, "/")
	switch kind + "/" {
	case offsetKeyPrefix, lostKeyPrefix:
		name, _, _ := strings.Cut(rest, "/")
		return e.topic != 0 && name == group
	case RedirectKeyPrefix:
		parts := strings.SplitN(rest, "/", 4)
		return e.topic == 0 && len(parts) == 4 && parts[2] == group
	}
	return false
}

// Lost counts the queue's messages that retention deleted before the group had committed them.
func (q *Queue) Lost(group string) int64 {
	value, _ := q.topic.store.derived.catalog.stateValue(q.topic, q.LostKey(group))
	count, _ := strconv.ParseInt(value, 10, 64) // 0 if there is none
	return count
}

// A CommittedOffset is the next offset that a group will consume from a queue.
type CommittedOffset struct {
	Group  string
	Queue  *Queue
	Offset int64
}

// CommittedOffsets returns the offsets that are stored with the topic, in no order.
func (t *Topic) CommittedOffsets() (offsets []CommittedOffset, err error) {
	for key, value := range t.store.catalog.State(t) {
		o, ok, err := t.CommittedOffsetIn(Change{Key: key, Value: value})
		if err != nil {
			return nil, err
		}
		if ok {
			offsets = append(offsets, o)
		}
	}
	return offsets, nil
}

// CommittedOffsetIn returns the offset that a change of the topic's state sets or deletes, if it is about one.
func (t *Topic) CommittedOffsetIn(change Change) (o CommittedOffset, ok bool, err error) {
	rest, ok := strings.CutPrefix(change.Key, offsetKeyPrefix)
	if !ok {
		return o, false, nil
	}
	group, queueID, _ := strings.Cut(rest, "/")
	id, err := strconv.Atoi(queueID)
	if err == nil && !change.Delete {
		o.Offset, err = strconv.ParseInt(change.Value, 10, 64)
	}
	if err != nil {
		return o, false, fmt.Errorf("the consumer offset %q of topic %s: %w", change.Key, t.name, err)
	}
	o.Group = group
	o.Queue, _ = t.Queue(id) // an offset can come before its queue
	return o, o.Queue != nil, nil
}

// SkippedChange records the offsets that a group has last jumped over, when it began or was reset. With none it deletes the key.
func (q *Queue) SkippedChange(group string, from, to int64) Change {
	if from >= to {
		return Change{Key: q.groupKey(skippedKeyPrefix, group), Delete: true}
	}
	return Change{Key: q.groupKey(skippedKeyPrefix, group), Value: fmt.Sprint(from, " ", to)}
}

// Skipped returns what SkippedChange has recorded.
func (q *Queue) Skipped(group string) (from, to int64) {
	value, _ := q.topic.store.derived.catalog.stateValue(q.topic, q.groupKey(skippedKeyPrefix, group))
	if value != "" {
		_, _ = fmt.Sscan(value, &from, &to) // anything else counts as none
	}
	return from, to
}
