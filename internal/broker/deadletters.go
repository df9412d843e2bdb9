package broker

import (
	"strings"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// DeadLetters counts, for each group that has a dead-letter queue, the letters that neither uringmq redrive nor any group has passed.
// It reads no message.
func (r *Report) DeadLetters() map[string]int64 {
	counts := map[string]int64{}
	for _, t := range r.Topics {
		if group, ok := strings.CutPrefix(t.Name(), record.DeadLetterPrefix); ok {
			counts[group] = r.state.unreadByAll(t)
		}
	}
	return counts
}

func (s *state) unreadByAll(t *topics.Topic) (count int64) {
	readers := s.offsets.Groups(t.Topic)
	for _, q := range t.Queues() {
		from, _ := q.Oldest() // Without it, expired ones count too.
		for _, group := range readers {
			offset, _ := s.offsets.Get(group, q)
			from = max(from, offset)
		}
		count += max(q.Visible()-from, 0)
	}
	return count
}

// IsSlave reports whether the broker only follows another.
func (r *Report) IsSlave() bool { return r.state.config.isSlave() }
