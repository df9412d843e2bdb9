package store

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
)

// maxLoggedLosses bounds the lines for one expiry.
const maxLoggedLosses = 10

// Unread is the offsets of a queue, From up to To, that a group has yet to commit.
// Dead letters that nobody reads count for the group that failed on them.
type Unread struct {
	Group    string
	Queue    *Queue
	From, To int64
	// logOffset is that of the first.
	logOffset int64
}

// consumers returns the committed offsets, by queue id, of each group that has yet to read the topic's messages.
// That is every listed group with an offset in one of its queues, and a retry topic's own.
func (t *Topic) consumers() (map[string]map[int]int64, error) {
	offsets, err := t.CommittedOffsets()
	byGroup := map[string]map[int]int64{}
	for _, o := range offsets {
		if byGroup[o.Group] == nil {
			byGroup[o.Group] = map[int]int64{}
		}
		byGroup[o.Group][o.Queue.id] = o.Offset
	}
	if group, _, ok := record.SplitRetryTopic(t.name); ok && byGroup[group] == nil {
		byGroup[group] = nil
	}
	maps.DeleteFunc(byGroup, func(group string, _ map[int]int64) bool {
		_, listed := t.store.derived.catalog.stateValue(nil, GroupKeyPrefix+group)
		return !listed
	})
	if group, ok := strings.CutPrefix(t.name, record.DeadLetterPrefix); ok {
		chargeToOwner(group, byGroup)
	} else if t.name == UndecidedTopic && len(byGroup) == 0 {
		byGroup[""] = nil
	}
	return byGroup, err
}

// chargeToOwner makes dead letters count as unread by the group that failed on them, if nobody reads them or
// only `uringmq redrive` does. An owner that reads them itself has its own offsets, and then nothing changes.
func chargeToOwner(owner string, byGroup map[string]map[int]int64) {
	_, reads := byGroup[owner]
	if bookmark, marked := byGroup[record.RedriveGroup]; !reads && (marked || len(byGroup) == 0) {
		delete(byGroup, record.RedriveGroup)
		byGroup[owner] = bookmark
	}
}

// unreadBelow finds the unread messages below a log offset, in the order of topic, group and queue.
func unreadBelow(catalog *catalogTable, logOffset int64) (unread []Unread, err error) {
	for _, t := range catalog.topics() {
		consumers, err := t.consumers()
		if err != nil {
			return nil, err
		}
		for _, group := range slices.Sorted(maps.Keys(consumers)) {
			for _, q := range t.Queues() {
				u, err := q.unreadBelow(consumers[group][q.id], logOffset)
				if err != nil && t.Err() == nil {
					return nil, err
				}
				if err == nil && u.From < u.To {
					u.Group = group
					unread = append(unread, u)
				}
			}
		}
	}
	return unread, nil
}

func (q *Queue) unreadBelow(committed, logOffset int64) (u Unread, err error) {
	if committed >= q.Visible() {
		return u, nil
	}
	from, first, err := q.Locate(committed)
	if err != nil || first < 0 || first >= logOffset {
		return u, err
	}
	u = Unread{Queue: q, From: from, To: from + 1, logOffset: first}
	err = q.retry(func() (err error) {
		for high := q.Visible(); err == nil && u.To < high; {
			middle := u.To + (high-u.To)/2
			err = q.entries.Scan(middle, middle+1, func(_ int64, e queue.Entry) bool {
				if e.LogOffset < logOffset {
					u.To = middle + 1
				} else {
					high = middle
				}
				return false
			})
		}
		return err
	})
	return u, err
}

// recordLoss counts and logs unread messages that have expired, and adds them to what Lost returns.
func (r *retention) recordLoss(lost []Unread, cause string) error {
	if len(lost) == 0 {
		return nil
	}
	var count, lines int64
	for i, u := range lost {
		r.expiredUnread.Add(u.To - u.From)
		count += u.To - u.From
		if i+1 < len(lost) && lost[i+1].Group == u.Group && lost[i+1].Queue.topic == u.Queue.topic {
			continue
		}
		if lines < maxLoggedLosses {
			lines++
			r.logger.Error("deleted messages that were never consumed", "group", u.Group, "topic", u.Queue.topic.name, "messages", count, "cause", cause)
		}
		count = 0
	}
	r.catalog.mu.Lock()
	defer r.catalog.mu.Unlock()
	var frames []control
	for _, u := range lost {
		change := Change{Key: u.Queue.LostKey(u.Group), Value: strconv.FormatInt(u.Queue.Lost(u.Group)+u.To-u.From, 10)}
		if r.catalog.table.checkStateRoom(u.Queue.topic, change) == nil && u.Queue.topic.Err() == nil {
			frames = extend(frames, kindState, u.Queue.topic.id, change.appendTo)
		}
	}
	return r.catalog.appender.appendDurably(priorityEmergency, frames)
}
