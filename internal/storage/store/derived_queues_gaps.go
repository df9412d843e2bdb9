package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// Damage that a replay steps over may have held the newest messages of any
// queue, and a consumer may have seen them. Their offsets must not be given out
// again. So a queue whose end no later frame confirms skips as many offsets as the
// damage could have held. Readers pass over the gaps.

const (
	minMessageFrame = segment.FrameHeaderSize + record.MinSize + 1
	// maxSkippedOffsets bounds the memory of those gaps, to 80 MiB.
	maxSkippedOffsets = 4 << 20
)

// A loss is the start of a damaged range, and the most messages in it that no queue has accounted for.
type loss struct{ offset, messages int64 }

// noteLoss takes a range that the replay steps over. Remains are its first bytes, which fail their checksum and so are only hints.
func (t *queueTable) noteLoss(damaged segment.Range, remains []byte) {
	offset, length := damaged.From, damaged.To-damaged.From
	messages := length / minMessageFrame
	if messages == 0 {
		return
	}
	f := segment.Frame(remains)
	r := record.Record(f.Payload())
	if f.Size() == int(length) || segment.FrameHeaderSize+r.Size() == int(length) {
		messages = 1
	}
	t.losses = append(t.losses, loss{offset, messages})
	topic := t.catalog.topicByID(f.Topic())
	if topic == nil || f.Kind() == kindTimer || f.Kind() == kindHalf || r.LogOffset() != offset+segment.FrameHeaderSize {
		return
	}
	if q, err := topic.Queue(int(r.QueueID())); err == nil && q.applied == r.QueueOffset() {
		t.skipTo(q, q.applied+1, r.LogOffset())
		q.confirmedAt = offset - 1 // the rest of the range may be this queue's too
	}
}

// skipTo raises a queue's end to next, as the frame at logOffset says.
// Entries take their offsets from the log, and never from counting, so a lost
// record leaves a gap and moves no other.
func (t *queueTable) skipTo(q *Queue, next, logOffset int64) {
	if next > q.applied && !q.hasEntries && t.startExpired {
		q.entries.StartAt(next)
		t.catalog.setEnd(q, next)
	}
	if missing := next - q.applied; missing > 0 {
		// The gap is charged to the earliest losses first. The later ones put more queues at risk, so they keep their counts.
		for i := range t.losses {
			if l := &t.losses[i]; l.offset > q.confirmedAt {
				explained := min(missing, l.messages)
				l.messages, missing = l.messages-explained, missing-explained
			}
		}
		if missing < next-q.applied {
			message := "messages were lost to damage"
			if t.hasPeers() {
				message = "messages are missing because of damage, unless a replica has them"
			}
			t.logger.Error(message, "topic", q.topic.name, "queue", q.id, "from", q.applied, "to", next-1)
		}
		t.addGaps(q, next-q.applied, logOffset)
	}
	q.confirmedAt = logOffset
}

func (t *queueTable) addGaps(q *Queue, count, logOffset int64) {
	for range count {
		q.entries.Append(queue.Gap(logOffset))
	}
	t.catalog.setEnd(q, q.applied+count)
	q.hasEntries = true
}

// unconfirmed returns the queues whose ends no frame has confirmed since a loss, with all that each may have lost.
func (t *queueTable) unconfirmed() map[*Queue]loss {
	if len(t.losses) == 0 {
		return nil
	}
	atRisk := map[*Queue]loss{}
	for _, topic := range t.catalog.topics() {
		for _, q := range topic.Queues() {
			for _, l := range t.losses {
				if l.offset > q.confirmedAt && l.messages > 0 {
					atRisk[q] = loss{l.offset, atRisk[q].messages + l.messages}
				}
			}
		}
	}
	return atRisk
}

// skipLostOffsets runs at the end of a replay, and reports whether any queue skipped offsets.
func (t *queueTable) skipLostOffsets() bool {
	atRisk := t.unconfirmed()
	t.losses = nil
	if len(atRisk) == 0 {
		return false
	}
	capped, most := 0, int64(maxSkippedOffsets/len(atRisk))
	// A fixed order lets a simulation replay.
	byID := func(a, b *Queue) int { return cmp.Or(cmp.Compare(a.topic.id, b.topic.id), cmp.Compare(a.id, b.id)) }
	for _, q := range slices.SortedFunc(maps.Keys(atRisk), byID) {
		l := atRisk[q]
		t.addGaps(q, min(l.messages, most), l.offset+segment.FrameHeaderSize)
		if l.messages > most {
			capped++
		}
	}
	t.logger.Warn("queues skip the offsets that damaged messages may have had", "queues", len(atRisk))
	if capped > 0 {
		t.logger.Error("the damage is too large to rule out that offsets are used again; check where consumers stand", "queues", capped)
	}
	return true
}

// lacksEnds reports whether a follower has queues whose ends damage may have hidden.
func (t *queueTable) lacksEnds() (lacks bool) {
	if !t.options.Follows {
		return false
	}
	t.pipeline.Committer.WithApplyLock(func(int64) {
		lacks = len(t.unconfirmed()) > 0
		if !lacks {
			t.losses = nil
		}
	})
	return lacks
}
