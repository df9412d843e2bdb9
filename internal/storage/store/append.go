package store

import (
	"context"
	"fmt"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// A Receipt stands for an append that may not be acknowledged yet.
type Receipt struct {
	// QueueOffset and LogOffset are those of the first message.
	QueueOffset, LogOffset int64
	end                    int64
}

// NextLogOffset is the log offset of the record that follows, in one append,
// a record of the given size at logOffset.
func NextLogOffset(logOffset int64, size int) int64 {
	return logOffset + int64(size) + segment.FrameHeaderSize
}

// Submit gives the messages consecutive offsets and copies them into the write
// buffer, waiting only for room there. A crash keeps all of them or none.
func (q *Queue) Submit(ctx context.Context, drafts []record.Message) (Receipt, error) {
	t, s := q.topic, q.topic.store
	size, err := sizeOf(drafts, t.name)
	if err != nil {
		return Receipt{}, err
	}
	if err := s.checkFits(size - min(drafts[0].Allowance(), flush.AppendSlack)); err != nil {
		return Receipt{}, err
	}
	if err := s.awaitFiler(ctx); err != nil {
		return Receipt{}, err
	}
	place := record.Place{Topic: t.name, QueueID: int32(q.id), StoreTime: s.Now().UnixMilli()}
	claim, err := s.pipeline.Reserve(ctx, size, flush.Message, func(int64) error {
		if err := t.Err(); err != nil {
			return err
		}
		place.QueueOffset, place.StoreTime = q.next, s.nextStoreTime(place.StoreTime)
		q.next += int64(len(drafts))
		return nil
	})
	if err != nil {
		return Receipt{}, err
	}
	defer claim.Done()
	q.noteClaim(claim.End())
	ticket := Receipt{QueueOffset: place.QueueOffset, LogOffset: claim.Offset + segment.FrameHeaderSize, end: claim.End()}
	place.LogOffset = ticket.LogOffset
	secrets, space := s.log.Secrets(), claim.Bytes
	for i := range drafts {
		size := drafts[i].Size(t.name)
		f := segment.Frame(space[:segment.FrameHeaderSize+size])
		drafts[i].Encode(f.Payload(), &place)
		secrets.Seal(f, place.LogOffset-segment.FrameHeaderSize, kindMessage, t.id)
		space, place.LogOffset = space[len(f):], NextLogOffset(place.LogOffset, size)
		place.QueueOffset++
	}
	return ticket, nil
}

// noteClaim comes before the claim is done. It needs no lock.
func (q *Queue) noteClaim(end int64) {
	for known := q.claimedEnd.Load(); known < end && !q.claimedEnd.CompareAndSwap(known, end); {
		known = q.claimedEnd.Load()
	}
}

func (s *Store) checkFits(size int) error {
	if limit := s.pipeline.MaxAppend(); size > limit {
		return fmt.Errorf("%w: the messages take %d bytes when stored, but with this segment size one append holds %d", record.ErrTooLarge, size, limit)
	}
	return nil
}

func sizeOf(drafts []record.Message, topic string) (size int, err error) {
	if len(drafts) == 0 {
		return 0, invalid("an append needs at least one message")
	}
	for i := range drafts {
		d := &drafts[i]
		if err := d.Check(); err != nil {
			return 0, err
		}
		size += segment.FrameHeaderSize + d.Size(topic)
	}
	return size, nil
}

// Await returns once the ticket, and every earlier one, is acknowledged.
func (s *Store) Await(ctx context.Context, t Receipt) error { return s.pipeline.Await(ctx, t.end) }

// Acknowledged reports whether Await would succeed at once.
func (s *Store) Acknowledged(t Receipt) bool { return s.pipeline.Acknowledged(t.end) }

// Sync returns once all that was submitted before it is durable.
func (s *Store) Sync(ctx context.Context) error { return s.pipeline.Sync(ctx, s.pipeline.Claimed()) }
