package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The offset of record.RedriveGroup, its bookmark, says how far a dead-letter queue has been sent back.
// A letter that is sent back out of turn cannot move that, so it gets a key in its topic's state.
const (
	// redrivenKey has the letter's queue id and offset, and no value.
	redrivenKey = "redriven/%d/%d"
	// maxRedriven bounds those keys in one topic.
	maxRedriven = 4096
)

// DeadLetters counts, for each group that has a dead-letter queue, the letters that are neither redriven nor read. It reads no message.
func (r *Report) DeadLetters() map[string]int64 {
	counts := map[string]int64{}
	for _, t := range r.Topics {
		if group, ok := strings.CutPrefix(t.Name(), record.DeadLetterPrefix); ok {
			counts[group] = r.state.countDeadLetters(group)
		}
	}
	return counts
}

// countDeadLetters is the count of both the metrics and the console.
func (s *state) countDeadLetters(group string) int64 {
	t := s.topics.Find([]byte(record.DeadLetterPrefix + group))
	if t == nil {
		return 0
	}
	return s.countLettersBeyond(t, s.offsets.Groups(t.Topic)...)
}

// countLettersBeyond counts the letters that none of the readers has passed, and that were not sent back out of turn.
func (s *state) countLettersBeyond(t *topics.Topic, readers ...string) (count int64) {
	redriven := s.redriven(t)
	for id, q := range t.Queues() {
		from := s.firstUnread(q, readers...)
		passed, _ := slices.BinarySearch(redriven[id], from)
		count += max(q.Visible()-from-int64(len(redriven[id])-passed), 0)
	}
	return count
}

// firstUnread is the offset of the first message that is kept, and that none of the readers has passed.
func (s *state) firstUnread(q *store.Queue, readers ...string) int64 {
	first, _ := q.Oldest() // Without it, expired messages count too.
	for _, group := range readers {
		offset, _ := s.offsets.Get(group, q)
		first = max(first, offset)
	}
	return first
}

// Redriven returns the offsets of a topic's dead letters that were sent back out of turn, in order, by queue id.
func (t Topics) Redriven(user *auth.Principal, name string) (map[int][]int64, error) {
	_, err := t.Config(user, name)
	topic := t.topics.Find([]byte(name))
	if err != nil || topic == nil || !strings.HasPrefix(name, record.DeadLetterPrefix) {
		return nil, err
	}
	return t.redriven(topic), nil
}

func (s *state) redriven(t *topics.Topic) map[int][]int64 {
	byQueue := map[int][]int64{}
	for key := range s.store.Catalog().State(t.Topic) {
		var id int
		var offset int64
		if _, err := fmt.Sscanf(key, redrivenKey, &id, &offset); err == nil {
			byQueue[id] = append(byQueue[id], offset)
		}
	}
	for _, offsets := range byQueue {
		slices.Sort(offsets)
	}
	return byQueue
}

// MarkRedriven records that a dead letter has been sent back out of turn. It needs the rights that moving the bookmark does.
func (m Messages) MarkRedriven(ctx context.Context, user *auth.Principal, topic string, queueID, offset int64) (Receipt, error) {
	t, q, err := m.findQueue(user, &GroupQueue{record.RedriveGroup, []byte(topic), queueID})
	switch {
	case err != nil:
		return Receipt{}, err
	case m.config.isSlave():
		return Receipt{}, errs.ErrIsSlave
	case !strings.HasPrefix(topic, record.DeadLetterPrefix):
		return Receipt{}, errs.Forbidden.Errorf("topic %s holds no dead letters", topic)
	case offset < 0 || offset >= q.Visible():
		return Receipt{}, errs.OutOfRange.Errorf("queue %d of topic %s has no offset %d", queueID, topic, offset)
	}
	changes, kept := m.pruneRedriven(t)
	if kept >= maxRedriven {
		return Receipt{}, errs.TooManyOffsets.Errorf("%d letters of topic %s have been sent back out of turn, which is the limit: redrive the earlier ones", kept, topic)
	}
	receipt, err := m.store.Catalog().ChangeState(ctx, t.Topic, append(changes, store.Change{Key: fmt.Sprintf(redrivenKey, q.ID(), offset)})...)
	return Receipt{write: receipt}, err
}

// pruneRedriven deletes the keys of letters that have expired. Those that the bookmark
// has passed go only at the limit, since a reset can bring the bookmark back.
func (s *state) pruneRedriven(t *topics.Topic) (deletions []store.Change, kept int) {
	redriven := s.redriven(t)
	for _, offsets := range redriven {
		kept += len(offsets)
	}
	var readers []string
	if kept >= maxRedriven {
		readers = []string{record.RedriveGroup}
	}
	for id, q := range t.Queues() {
		passed, _ := slices.BinarySearch(redriven[id], s.firstUnread(q, readers...))
		for _, offset := range redriven[id][:passed] {
			deletions = append(deletions, store.Change{Key: fmt.Sprintf(redrivenKey, id, offset), Delete: true})
		}
	}
	return deletions, kept - len(deletions)
}
