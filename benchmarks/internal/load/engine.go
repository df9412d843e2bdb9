package load

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// An engineTarget is a store in this process, through its public API.
type engineTarget struct {
	store *engine.Store
	// topics has the topic of each queue.
	topics []*engine.Topic
	queues []*engine.Queue
}

// Engine makes the topics in s, if need be, with that many queues each.
func Engine(ctx context.Context, s *engine.Store, topics Topics, queues int) (_ Target, err error) {
	all := len(topics) * queues
	e := &engineTarget{store: s, topics: make([]*engine.Topic, all), queues: make([]*engine.Queue, all)}
	for queue := 0; err == nil && queue < all; queue++ {
		name, id := topics.locate(queue)
		if id == 0 {
			e.topics[queue], err = s.CreateTopic(ctx, name, queues)
		} else {
			e.topics[queue] = e.topics[queue-len(topics)]
		}
		if err == nil {
			e.queues[queue], err = e.topics[queue].Queue(id)
		}
	}
	return e, err
}

type engineReader struct {
	*engineTarget
	ctx     context.Context
	records engine.Records
}

func (e *engineTarget) reader(ctx context.Context) (reader, error) {
	return &engineReader{engineTarget: e, ctx: ctx}, nil
}

func (*engineTarget) close() {}

func (r *engineReader) end(queue int) (int64, error) {
	_, end, err := r.queues[queue].Bounds(r.ctx)
	return end, err
}

// indexed only has to sync, since the engine indexes a message as it writes it.
func (r *engineReader) indexed(int, string) (bool, error) { return true, r.store.Sync(r.ctx) }

func (r *engineReader) read(queue int, from int64, count int, see visit) (next int64, expired bool, err error) {
	err = r.queues[queue].Read(r.ctx, from, engine.ReadOptions{MaxCount: count}, &r.records)
	next = r.records.Next()
	if errors.Is(err, engine.ErrOutOfRange) {
		return next, true, nil
	}
	return next, false, cmp.Or(err, r.visitRecords(see))
}

func (r *engineReader) follow(starts map[int]int64, ready func(), newWatcher func() *watcher) error {
	group, ctx := errgroup.WithContext(r.ctx)
	for queue, next := range starts {
		group.Go(func() (err error) {
			own, w := &engineReader{engineTarget: r.engineTarget, ctx: ctx}, newWatcher()
			for see := w.see; err == nil; w.flush() {
				if err = r.queues[queue].Wait(ctx, next); err == nil {
					next, _, err = own.read(queue, next, pullCount, see)
				}
			}
			return err
		})
	}
	ready()
	return group.Wait()
}

func (r *engineReader) query(queue int, key string, see visit) error {
	err := r.topics[queue].Query(r.ctx, engine.KeyQuery{Key: key}, &r.records)
	return cmp.Or(err, r.visitRecords(see))
}

func (r *engineReader) visitRecords(see visit) error {
	defer r.records.Release()
	for m := range r.records.All() {
		see(m.Offset(), m.Property(record.PropertyUniqueKey), m.Body())
	}
	return r.ctx.Err()
}

// An engineLink relies on the engine acknowledging in order: its slots are used and freed in turn.
type engineLink struct {
	*engineTarget
	*messages
	ctx      context.Context
	template template
	filled   []byte
	batch    []engine.Message
	receipts []engine.Ticket

	sent  atomic.Int64
	acked int64
}

func (e *engineTarget) link(ctx context.Context, m *messages, window int) (link, error) {
	l := &engineLink{engineTarget: e, messages: m, ctx: ctx, template: m.newTemplate(m.properties()), receipts: make([]engine.Ticket, window)}
	for range m.Batch {
		l.batch = append(l.batch, engine.Message{Tag: tag, Keys: make([]string, m.Keys), Properties: []engine.Property{{Name: record.PropertyUniqueKey}}})
	}
	return l, nil
}

func (l *engineLink) send(slot int, r request) (err error) {
	for i := range l.batch {
		m, sequence := &l.batch[i], r.sequence+uint64(i*l.Producers)
		l.filled = l.appendFilled(l.filled[:0], &l.template, sequence, r.sentAt)
		text := string(l.filled)
		m.Body, m.Properties[0].Value = l.Bodies.of(sequence), text[l.template.uniqueAt:][:uniqueKeySize]
		for number := range m.Keys {
			m.Keys[number] = text[l.template.keyAt(number):][:keySize]
		}
	}
	if l.receipts[slot], err = l.queues[r.queue].Submit(l.ctx, l.batch...); err != nil {
		return err
	}
	l.sent.Add(1)
	return l.ctx.Err()
}

func (*engineLink) flush() error { return nil }

func (l *engineLink) exchange() error { return l.wait() }

func (l *engineLink) oldest() int { return int(l.acked % int64(len(l.receipts))) }

func (l *engineLink) poll() (ack, bool, error) {
	slot := l.oldest()
	if l.acked == l.sent.Load() || !l.store.Acknowledged(l.receipts[slot]) {
		return ack{}, false, nil
	}
	l.acked++
	return ack{slot: slot, offset: l.receipts[slot].Offset()}, true, nil
}

func (l *engineLink) wait() error { return l.store.Await(l.ctx, l.receipts[l.oldest()]) }
