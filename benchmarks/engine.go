package benchmarks

import (
	"context"
	"errors"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/store"
)

// engine drives the public API from one goroutine, and reads back from the reopened store.
func (t *trial) engine(ctx context.Context) (Result, error) {
	m := measurement{latency: newHistogram()}
	var acked ledger
	err := t.withStore(ctx, func(s *engine.Store, handles []*engine.Queue) error {
		defer t.showWriting()()
		before, began := s.Stats(), time.Now()
		if err := t.produce(ctx, s, handles, &acked, m.latency); err != nil {
			return err
		}
		err := s.Sync(ctx)
		m.elapsed = time.Since(began)
		after := s.Stats()
		m.backend, m.messages = string(after.Backend), acked.count
		m.syncs, m.diskBytes = after.Syncs-before.Syncs, after.BytesWritten-before.BytesWritten
		return err
	})
	if err != nil {
		return Result{}, err
	}
	err = t.withStore(ctx, func(_ *engine.Store, handles []*engine.Queue) (err error) {
		var records engine.Records
		defer records.Release()
		m.lost, err = t.readBack(acked, func(found *ledger, queue int, from int64) (int64, error) {
			err := handles[queue].Read(ctx, from, engine.ReadOptions{MaxCount: store.MaxReadCount}, &records)
			for r := range records.All() {
				t.workload.check(found, r.Queue(), r.Offset(), r.Property(record.PropertyUniqueKey), r.Body())
			}
			return records.Next(), errors.Join(err, ctx.Err())
		})
		return err
	})
	return t.result(m), err
}

func (t *trial) withStore(ctx context.Context, use func(*engine.Store, []*engine.Queue) error) error {
	s, err := engine.Open(t.dir, engine.Options{Flush: engine.FlushMode(t.Flush), IO: engine.Backend(t.IO), SegmentSize: segmentSize})
	if err != nil {
		return err
	}
	topic, err := s.CreateTopic(ctx, topicName, queues)
	handles := make([]*engine.Queue, queues)
	for id := 0; err == nil && id < queues; id++ {
		handles[id], err = topic.Queue(id)
	}
	if err == nil {
		err = use(s, handles)
	}
	return errors.Join(err, s.Close())
}

func (t *trial) produce(ctx context.Context, s *engine.Store, handles []*engine.Queue, acked *ledger, latency histogram) error {
	type inFlight struct {
		ticket engine.Ticket
		sentAt time.Duration
	}
	window := make([]inFlight, t.InFlight)
	slot := func(sequence int64) *inFlight { return &window[sequence%int64(len(window))] }
	message := engine.Message{Tag: tag, Properties: []engine.Property{{Name: record.PropertyUniqueKey}}}
	var keys keyMaker
	began := time.Now()
	for sent := int64(0); ; {
		now := time.Since(began)
		for acked.count < sent && s.Acknowledged(slot(acked.count).ticket) {
			oldest := slot(acked.count)
			latency.record(now - oldest.sentAt)
			acked.add(int(acked.count%queues), oldest.ticket.Offset(), uint64(acked.count))
		}
		var err error
		switch more := sent == 0 || now < t.Duration && sent < t.maxMessages; {
		case more && sent-acked.count < int64(len(window)):
			message.Body, message.Properties[0].Value = t.workload.body(uint64(sent)), keys.next()
			slot(sent).sentAt = now
			slot(sent).ticket, err = handles[sent%queues].Submit(ctx, message)
			if sent++; sent%1024 == 0 && err == nil {
				err = ctx.Err()
			}
		case acked.count < sent:
			err = s.Await(ctx, slot(acked.count).ticket)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// A keyMaker spells the keys in order, many to one allocation.
type keyMaker struct {
	spelled  string
	sequence uint64
}

func (k *keyMaker) next() (key string) {
	if k.spelled == "" {
		var b [256 * keySize]byte
		for at := 0; at < len(b); at += keySize {
			appendKey(b[:at], k.sequence)
			k.sequence++
		}
		k.spelled = string(b[:])
	}
	key, k.spelled = k.spelled[:keySize], k.spelled[keySize:]
	return key
}
