package store

import (
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

// Damage that a replay steps over may have held the newest messages of any
// queue, and a consumer may have seen them. Their offsets must not be given out
// again, so a queue that no later frame vouches for skips as many offsets as the
// damage could have held. Readers pass over the gaps.

const (
	minMessageFrame = segment.FrameHeaderSize + record.MinSize + 1
	// maxGuardGaps bounds the memory of those gaps, to 80 MiB.
	maxGuardGaps = 4 << 20
)

// A loss is a damaged stretch, and the most messages in it that nothing has accounted for.
type loss struct{ offset, messages int64 }

// noteDamage takes the remains of a stretch for no more than hints.
func (v *views) noteDamage(offset, length int64, remains []byte) {
	messages := length / minMessageFrame
	if messages == 0 {
		return
	}
	f := segment.Frame(remains)
	r := record.Record(f.Payload())
	if f.Size() == int(length) || segment.FrameHeaderSize+r.Size() == int(length) {
		messages = 1
	}
	v.losses = append(v.losses, loss{offset, messages})
	if t := v.store.topicByID(f.Topic()); t != nil && f.Kind() != kindTimer && f.Kind() != kindHalf && r.LogOffset() == offset+segment.FrameHeaderSize {
		if q, err := t.Queue(int(r.QueueID())); err == nil && q.applied == r.QueueOffset() {
			v.skipTo(q, q.applied+1, r.LogOffset())
			q.vouchedAt = offset - 1 // the rest of the stretch may be this queue's too
		}
	}
}

// skipTo raises a queue's end to next, on the word of the frame at logOffset.
// Entries are placed by the offsets in the log, never by counting, so a lost
// record leaves a gap and moves nothing.
func (v *views) skipTo(q *Queue, next, logOffset int64) {
	if next > q.applied && !q.hasEntries && v.headless {
		q.entries.StartAt(next)
		q.applied = next
	}
	if missing := next - q.applied; missing > 0 {
		// The earliest losses are the ones that the fewest queues have to fear.
		for i := range v.losses {
			if l := &v.losses[i]; l.offset > q.vouchedAt {
				explained := min(missing, l.messages)
				l.messages, missing = l.messages-explained, missing-explained
			}
		}
		if missing < next-q.applied {
			message := "messages were lost to damage"
			if v.store.options.Peers != nil {
				message = "messages are missing because of damage, unless a replica has them"
			}
			v.store.logger.Error(message, "topic", q.topic.name, "queue", q.id, "from", q.applied, "to", next-1)
		}
		q.addGaps(next-q.applied, logOffset)
	}
	q.vouchedAt = logOffset
}

func (q *Queue) addGaps(count, logOffset int64) {
	for range count {
		q.entries.Append(queue.Gap(logOffset))
	}
	q.applied, q.hasEntries = q.applied+count, true
}

// A guard is the offsets that one queue may have lost.
type guard struct {
	queue *Queue
	loss
}

// unvouched lists the queues whose ends no frame after the losses has told.
func (v *views) unvouched() (guards []guard) {
	if len(v.losses) == 0 {
		return nil
	}
	for _, t := range v.store.Topics() {
		for _, q := range t.Queues() {
			g := guard{queue: q}
			for _, l := range v.losses {
				if l.offset > q.vouchedAt && l.messages > 0 {
					g.offset, g.messages = l.offset, g.messages+l.messages
				}
			}
			if g.messages > 0 {
				guards = append(guards, g)
			}
		}
	}
	return guards
}

// guardOffsets runs at the end of a replay, and reports whether any queue skipped offsets.
func (v *views) guardOffsets() bool {
	guards := v.unvouched()
	if v.losses = nil; len(guards) == 0 {
		return false
	}
	capped, most := 0, int64(maxGuardGaps/len(guards))
	for _, g := range guards {
		if g.queue.addGaps(min(g.messages, most), g.offset+segment.FrameHeaderSize); g.messages > most {
			capped++
		}
	}
	v.store.logger.Warn("queues skip the offsets that damaged messages may have had", "queues", len(guards))
	if capped > 0 {
		v.store.logger.Error("the damage is too large to rule out that offsets are used again; check where consumers stand", "queues", capped)
	}
	return true
}
