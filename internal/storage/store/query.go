package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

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
	return t.query(ctx, query, out, func(slot *segment.Slot, topic uint32) record.Record {
		if r := messageIn(slot, topic); r != nil && r.HasKey(query.Key) {
			return r
		}
		return nil
	})
}

// QueryWithPending is Query that also finds the timers that are not due yet, with record.PendingOffset.
func (t *Topic) QueryWithPending(ctx context.Context, query KeyQuery, out *Records) error {
	return t.query(ctx, query, out, func(slot *segment.Slot, topic uint32) record.Record {
		r := recordIn(slot, topic)
		switch {
		case r == nil || !r.HasKey(query.Key):
			return nil
		case slot.Frame.Kind() == kindMessage:
			return r
		}
		return t.store.reader.asPending(slot.Frame)
	})
}

// KeyHash is the hash by which the index knows a key of the topic. Only its low 32 bits are stored.
func (t *Topic) KeyHash(key []byte) uint64 { return t.store.reader.keys.index.Hash(t.id, key) }

// query lists the records that match finds among the index's candidates.
func (t *Topic) query(ctx context.Context, query KeyQuery, out *Records, match matchFunc) error {
	r := t.store.reader
	out.Release()
	if err := r.enter(); err != nil {
		return err
	}
	defer r.leave()
	end, err := r.readableEnd(ctx)
	if err != nil {
		return err
	}
	search := keySearch{reader: r, topic: t.id, match: match, limits: query.complete(), out: out, before: end}
	if err = errors.Join(r.keys.read(func() error { return search.run(ctx, query) }), t.Err()); err != nil {
		out.Release()
		return err
	}
	if out.Strict && search.damaged > 0 {
		return fmt.Errorf("%w: of the messages that may have the key %q, %d cannot be read", ErrDamaged, query.Key, search.damaged)
	}
	return nil
}

// A keySearch checks the index's candidates against their records, a batch at a time.
type keySearch struct {
	reader *Reader
	topic  uint32
	match  matchFunc
	limits ReadLimits
	out    *Records
	// before is the log offset of the last candidate taken. A repeated search goes on from there.
	before int64
	// bytes counts the records found and the candidates not yet confirmed.
	bytes int
	// damaged counts the candidates that failed their checksums.
	damaged int
}

func (s *keySearch) run(ctx context.Context, query KeyQuery) error {
	var failure error
	err := s.reader.keys.index.Search(index.Query{
		Topic: s.topic, Key: []byte(query.Key), From: query.From, To: query.To, LogStart: s.reader.log.Start(), LogEnd: s.before,
	}, func(at index.Location) bool {
		if !s.fits(at) {
			failure = errors.Join(s.confirm(), ctx.Err())
			if failure != nil || !s.fits(at) {
				return false
			}
		}
		s.out.want(at.LogOffset, at.Size)
		s.before, s.bytes = at.LogOffset, s.bytes+at.Size
		return true
	})
	if failure == nil {
		failure = s.confirm()
	}
	return cmp.Or(failure, err) // a failed read must not be retried as if it were a damaged index
}

func (s *keySearch) fits(at index.Location) bool {
	taken := len(s.out.List) + len(s.out.slots)
	return taken == 0 || taken < s.limits.Count && s.bytes+at.Size <= s.limits.Bytes
}

func (s *keySearch) confirm() error {
	r, out := s.reader, s.out
	slices.Reverse(out.slots) // fetch wants them in log order
	if err := r.fetchRepaired(out); err != nil {
		return err
	}
	for _, slot := range slices.Backward(out.slots) {
		if found := s.match(&slot, s.topic); found != nil {
			out.List = append(out.List, found)
			continue
		}
		s.bytes -= slot.Size - segment.FrameHeaderSize
		if slot.Frame == nil && slot.Offset >= r.log.Start() {
			s.damaged++
			r.damage.report(rangeOf(&slot))
		}
	}
	clear(out.slots)
	out.slots = out.slots[:0]
	return nil
}
