package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

// readableEnd has all that is acknowledged synced, and returns where it ends.
func (s *Store) readableEnd(ctx context.Context) (int64, error) {
	if !s.options.Flush.Durable() {
		if err := s.Sync(ctx); err != nil && !errors.Is(err, flush.ErrFailed) {
			return 0, err
		}
	}
	return s.pipeline.Committed(), nil
}

// ReadAt returns the message at a log offset. The offset may be anything that
// a client sent: only a frame's checksum makes it a message.
func (s *Store) ReadAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.readAt(ctx, logOffset, out, recordOf)
}

// ReadAnyAt is ReadAt that also finds a timer or a half message.
func (s *Store) ReadAnyAt(ctx context.Context, logOffset int64, out *Records) error {
	return s.readAt(ctx, logOffset, out, anyRecordOf)
}

func (s *Store) readAt(ctx context.Context, logOffset int64, out *Records, recordOf func(*segment.Slot, uint32) record.Record) error {
	err := s.readOnceAt(ctx, logOffset, out, recordOf)
	if errors.Is(err, errMended) {
		err = s.readOnceAt(ctx, logOffset, out, recordOf)
	}
	return err
}

func (s *Store) readOnceAt(ctx context.Context, logOffset int64, out *Records, recordOf func(*segment.Slot, uint32) record.Record) (err error) {
	out.Release()
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	end := s.pipeline.Committed()
	if logOffset >= end {
		if end, err = s.readableEnd(ctx); err != nil {
			return err
		}
	}
	slot := []segment.Slot{{Offset: logOffset - segment.FrameHeaderSize}}
	if logOffset >= 0 && logOffset < end {
		if slot[0].Size, err = s.log.SizeAt(slot[0].Offset, &out.lease); err == nil {
			err = out.reserve(slot)
		}
		if err == nil {
			_, err = s.log.Fill(slot, &out.lease)
		}
	}
	if f := slot[0].Frame; f != nil && s.topicByID(f.Topic()) != nil {
		if r := recordOf(&slot[0], f.Topic()); r != nil {
			out.List = append(out.List, r)
			return nil
		}
	}
	isSound := slot[0].Frame != nil
	out.Release()
	if err == nil && s.options.Peers != nil && !isSound {
		err = s.mendAt(ctx, logOffset, end)
	}
	if err == nil && out.Strict && !isSound {
		err = s.checkSoundAt(ctx, logOffset, end)
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: no message starts at log offset %d", ErrNotFound, logOffset)
}

// A KeyQuery asks for the messages with one key.
type KeyQuery struct {
	Key string
	// From and To bound the store time, in Unix milliseconds, both included.
	From, To int64
	ReadLimits
}

// Query returns the messages whose unique key, or one of whose keys, is exactly
// the key asked for, newest first. With ErrDamaged, out has those that are sound.
func (t *Topic) Query(ctx context.Context, query KeyQuery, out *Records) error {
	return t.query(ctx, query, out, func(slot *segment.Slot) record.Record {
		if r := recordOf(slot, t.id); r != nil && r.HasKey(query.Key) {
			return r
		}
		return nil
	})
}

// query lists the records that match finds in the index's candidates.
func (t *Topic) query(ctx context.Context, query KeyQuery, out *Records, match func(*segment.Slot) record.Record) error {
	s := t.store
	out.Release()
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	end, err := s.readableEnd(ctx)
	if err != nil {
		return err
	}
	lookup := lookup{topic: t, match: match, limits: query.complete(), out: out, before: end}
	if err = errors.Join(s.withIndex(func() error { return lookup.search(ctx, query) }), t.Err()); err != nil {
		out.Release()
		return err
	}
	if out.Strict && lookup.damaged > 0 {
		return fmt.Errorf("%w: of the messages that may have the key %q, %d cannot be read", ErrDamaged, query.Key, lookup.damaged)
	}
	return nil
}

// withIndex repeats a read of the index until it has repaired every damaged file in its way.
func (s *Store) withIndex(read func() error) (err error) {
	for repaired, attempts := int64(-1), 0; attempts < maxAttempts; attempts++ {
		err = read()
		damaged, ok := errors.AsType[*index.DamagedError](err)
		if !ok {
			break
		}
		if damaged.File.FirstOffset != repaired {
			repaired, attempts = damaged.File.FirstOffset, 0
		}
		if err := s.repairRun(damaged.File); err != nil {
			return fmt.Errorf("repair %s: %w", s.index.Path(damaged.File), err)
		}
	}
	return err
}

// A lookup confirms the index's candidates on their records, a batch at a time.
type lookup struct {
	topic  *Topic
	match  func(*segment.Slot) record.Record
	limits ReadLimits
	out    *Records
	// before is the last candidate taken, from which a repeated search goes on.
	before int64
	// bytes counts the records found and the candidates not yet confirmed.
	bytes int
	// damaged counts the candidates that failed their checksums.
	damaged int
}

func (l *lookup) search(ctx context.Context, query KeyQuery) error {
	s, out := l.topic.store, l.out
	var failure error
	err := s.index.Search(index.Query{
		Topic: l.topic.id, Key: []byte(query.Key), From: query.From, To: query.To, LogStart: s.log.Start(), LogEnd: l.before,
	}, func(at index.Location) bool {
		if !l.fits(at) {
			if failure = errors.Join(l.confirm(), ctx.Err()); failure != nil || !l.fits(at) {
				return false
			}
		}
		out.want(at.LogOffset, at.Size)
		l.before, l.bytes = at.LogOffset, l.bytes+at.Size
		return true
	})
	if failure == nil {
		failure = l.confirm()
	}
	return cmp.Or(failure, err) // a failed read must not be retried as if it were a damaged index
}

func (l *lookup) fits(at index.Location) bool {
	taken := len(l.out.List) + len(l.out.slots)
	return taken == 0 || taken < l.limits.Count && l.bytes+at.Size <= l.limits.Bytes
}

func (l *lookup) confirm() error {
	s, out := l.topic.store, l.out
	slices.Reverse(out.slots)
	if err := s.fetchMended(out, heldTimeout); err != nil {
		return err
	}
	for _, slot := range slices.Backward(out.slots) {
		if r := l.match(&slot); r != nil {
			out.List = append(out.List, r)
			continue
		}
		l.bytes -= slot.Size - segment.FrameHeaderSize
		if slot.Frame == nil && slot.Offset >= s.log.Start() {
			l.damaged++
			s.reportDamage(s.log.Locate(slot.Offset, int64(slot.Size)))
		}
	}
	clear(out.slots)
	out.slots = out.slots[:0]
	return nil
}
