package rocketstore

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/uringmq/uringmq/internal/storage/record"
)

const (
	logAhead = 1 << 20
	// maxRecordSize bounds what a damaged length can make the import read.
	maxRecordSize = 256 << 20
	// endMagic marks the room at a segment's end that the next record did not fit in.
	endMagic = 0xCBD43194
	// progressStep is how much log lies between two reports of progress.
	progressStep = 1 << 20
)

var errDamaged = errors.New("is damaged")

// record returns the sound record at a log offset. It lasts until the next read.
func (s *source) record(logOffset int64, size, ahead int) (record.Record, error) {
	damaged := func(why string) error {
		return fmt.Errorf("the log in %s %w: %s", s.log.locate(logOffset), errDamaged, why)
	}
	if size > maxRecordSize {
		return nil, damaged("no record is that long")
	}
	b, err := s.log.read(logOffset, size, ahead)
	if errors.Is(err, errMissing) {
		return nil, damaged("a segment is missing or cut short")
	} else if err != nil {
		return nil, err
	}
	r, rest, err := record.Parse(b)
	switch {
	case err != nil || len(rest) > 0 || r.LogOffset() != logOffset:
		return nil, damaged("there is no such record")
	case crc32.ChecksumIEEE(r.Body())&math.MaxInt32 != bodyChecksum(r):
		return nil, damaged("the body fails its checksum")
	}
	return r, nil
}

func bodyChecksum(r record.Record) uint32 { return be.Uint32(r[8:]) }

// copyLog takes the messages of all queues in the log's order, and accounts for all that lies between them.
func (j *job) copyLog(ctx context.Context) error {
	var queues merge
	for topic, byID := range j.queues {
		for _, q := range byID {
			if role := j.plans[topic].role; q.next < q.end && role != unsupported {
				queues = append(queues, q)
			}
		}
	}
	heap.Init(&queues)
	start, end := j.log.bounds()
	at, shown, written := start, start-progressStep, start+1
	for _, q := range queues {
		last, err := q.entry(q.end-1, 0)
		if err != nil {
			return err
		}
		written = max(written, min(last.logOffset, end))
	}
	for len(queues) > 0 {
		q := queues[0]
		if at >= shown+progressStep {
			j.progress("messages", float64(at-start)/float64(written-start))
			shown = at
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		// An entry that is itself damaged must not move the import's position.
		r, err := j.record(q.head.logOffset, q.head.size, logAhead)
		if err == nil && (string(r.Topic()) != q.topic || int(r.QueueID()) != q.id) {
			err = fmt.Errorf("the queue or the log in %s %w: they disagree", j.log.locate(q.head.logOffset), errDamaged)
		}
		if err == nil && at < q.head.logOffset {
			if err = j.skipUnlisted(ctx, at, q.head.logOffset); err == nil {
				r, err = j.record(q.head.logOffset, q.head.size, logAhead)
			}
		}
		if err == nil {
			at, err = max(at, q.head.logOffset+int64(len(r))), j.take(ctx, q, r)
		} else if errors.Is(err, errDamaged) {
			if at == q.head.logOffset && q.head.size <= maxRecordSize {
				at += int64(q.head.size)
			}
			err = j.loseHead(ctx, q, "damaged messages", err)
		}
		if err != nil {
			return err
		}
		q.next++
		if q.next == q.end {
			heap.Pop(&queues)
		} else if q.head, err = q.entry(q.next, entriesAhead); err != nil {
			return err
		} else {
			heap.Fix(&queues, 0)
		}
	}
	return j.skipUnlisted(ctx, at, end)
}

// loseHead leaves a gap in the queue, so that the later messages keep their offsets.
func (j *job) loseHead(ctx context.Context, q *queue, what string, cause error) error {
	if err := j.lose(what, q.topic, 1, fmt.Errorf("offset %d of queue %d: %w", q.next, q.id, cause)); err != nil || q.target == nil {
		return err
	}
	return j.target.SkipTo(ctx, q.target, q.next+1)
}

// take deals with the record at the head of a queue.
func (j *job) take(ctx context.Context, q *queue, r record.Record) error {
	j.noteOutcome(r)
	switch {
	case q.target != nil:
	case isBookkeeping(q.topic):
		return j.takeBookkeeping(q, r)
	default: // deleting a topic removes its queues too
		return j.lose("messages of a topic that config/topics.json does not list", q.topic, 1, nil)
	}
	d := r.Message()
	d.DropSpent()
	err := j.target.Append(ctx, q.target, d, r.StoreTime())
	if errors.Is(err, record.ErrTooLarge) {
		return j.loseHead(ctx, q, "messages that are too large", err)
	}
	if r.StoreTime() < j.target.StoreTime() {
		j.note("store times that went backwards were raised", q.topic, 1)
	}
	j.report.Messages, j.report.Bytes = j.report.Messages+1, j.report.Bytes+int64(len(r))
	return err
}

// skipUnlisted accounts for a range of the log that no queue points into.
func (j *job) skipUnlisted(ctx context.Context, at, end int64) error {
	const sizeAndMagic = 8
	for at < end && ctx.Err() == nil {
		file, ok := j.log.fileFrom(at)
		at = max(at, file.start)
		if !ok || at >= end {
			break
		}
		head, err := j.log.read(at, sizeAndMagic, logAhead)
		if errors.Is(err, errMissing) || err == nil && (be.Uint64(head) == 0 || be.Uint32(head[4:]) == endMagic) {
			at = file.end
			continue
		} else if err != nil {
			return err
		}
		r, err := j.record(at, int(be.Uint32(head)), logAhead)
		if errors.Is(err, errDamaged) { // what a crash left, or a message that has been counted as lost
			j.note("ranges with no sound record were skipped", file.path, 1)
			at = file.end
			continue
		} else if err == nil {
			err = j.takeUnlisted(r)
		}
		if err != nil {
			return err
		}
		at += int64(len(r))
	}
	return ctx.Err()
}

func (j *job) takeUnlisted(r record.Record) error {
	j.noteOutcome(r)
	topic := string(r.Topic())
	f, q := j.plans[topic], j.queues[topic][int(r.QueueID())]
	switch {
	case isBookkeeping(topic):
	case f == nil || f.role == deleted:
		j.note("messages of a deleted topic were left out", topic, 1)
		return nil
	case f.role == unsupported:
		return j.lose("messages of a topic that was left out", topic, 1, nil)
	case r.LogOffset() < f.begins && (q == nil || q.first == 0):
		f.earlier, f.remade = f.earlier+1, f.remade || q != nil && q.first < q.end
		return nil
	}
	return j.lose(lostUnlisted, topic, 1, fmt.Errorf("the first is in %s; %w", j.log.locate(r.LogOffset()), errUnlisted))
}

const lostUnlisted = "messages that their queues do not list"

var errUnlisted = errors.New("RocketMQ makes its queues anew if it is started without the consumequeue directory")

// countEarlier accounts for the messages that come before all that their topic's queues list.
func (j *job) countEarlier(context.Context) (err error) {
	for topic, f := range j.plans {
		if f.remade {
			j.note("messages from before their topic was deleted and made again were left out", topic, f.earlier)
		} else if f.earlier > 0 {
			err = errors.Join(err, j.lose(lostUnlisted, topic, f.earlier, fmt.Errorf("the topic was deleted and made again, or a queue's folder is missing; %w", errUnlisted)))
		}
	}
	return err
}
