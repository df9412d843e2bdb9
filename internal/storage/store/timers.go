package store

import (
	"context"
	"errors"
	"math"

	"github.com/uringmq/uringmq/flush"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/segment"
)

// MaxTimers keeps the memory for their files' first blocks to some 10 MiB.
const MaxTimers = 1 << 27

// Schedule submits a message that enters the queue once the clock has reached
// due, in Unix milliseconds. The ticket's LogOffset is its handle.
func (q *Queue) Schedule(ctx context.Context, draft *record.Message, due int64) (Receipt, error) {
	// Times that follow the clock keep the agenda's sweeps few.
	return q.hold(ctx, draft, kindTimer, max(due, q.topic.store.Now().UnixMilli()))
}

// TimerSooner signals a new timer that is due before the next that DeliverDue told of.
func (s *Store) TimerSooner() <-chan struct{} { return s.agenda.Sooner() }

// A Delivery is a timer that has been submitted to its queue.
type Delivery struct {
	Handle int64
	Receipt
}

// DeliverDue submits some of the timers that are due at now, the earliest first,
// and waits for their write. Next is when to call it again. Even with an error,
// the deliveries that it returns are in the pipeline.
func (s *Store) DeliverDue(ctx context.Context, now int64) (deliveries []Delivery, next int64, err error) {
	if err := s.awaitFiler(ctx); err != nil {
		return nil, 0, err
	}
	if err := s.enter(); err != nil {
		return nil, 0, err
	}
	defer s.leave()
	err = s.withLock(ctx, &s.timersMu, func() error {
		var due timerindex.Due
		err := s.withAgenda(func() (err error) {
			due, err = s.agenda.Due(now, maxMoveCount)
			return err
		})
		if next = due.Next; err != nil || len(due.Entries) == 0 {
			return err
		}
		next = now
		deliveries, err = s.deliver(ctx, due.Entries[:s.moveCount(due.Entries)], due.Below)
		return err
	})
	if errors.Is(err, ErrNotFound) { // a topic was deleted meanwhile
		err = nil
	}
	return deliveries, next, err
}

func (s *Store) deliver(ctx context.Context, entries []timerindex.Entry, below int64) ([]Delivery, error) {
	var out Records
	defer out.Release()
	moves, err := s.readHeld(entries, kindTimer, &out)
	if err != nil {
		return nil, err
	}
	for i := range moves {
		moves[i].release()
	}
	sweep := sweepFrame(timerindex.Sweep{Below: below, Through: entries[len(entries)-1].Key}, entries)
	ticket, err := s.appendMoves(ctx, s.pipeline.TryReserve, flush.Message, moves, &sweep)
	if err != nil {
		return nil, err
	}
	deliveries := make([]Delivery, len(moves))
	for i, o := range moves {
		deliveries[i] = Delivery{o.hold.handle, Receipt{o.place.QueueOffset, o.place.LogOffset, ticket.end}}
	}
	return deliveries, s.pipeline.AwaitApplied(ticket.end)
}

// withAgenda repeats a read of the agenda until it has repaired every damaged file in its way.
func (s *Store) withAgenda(read func() error) error {
	for repaired, attempts := int64(-1), 0; ; attempts++ {
		err := read()
		damaged, ok := errors.AsType[*timerindex.DamagedError](err)
		if !ok {
			return err
		}
		run := damaged.Run
		if run.FirstOffset != repaired {
			repaired, attempts = run.FirstOffset, 0
		} else if attempts == maxAttempts {
			return err
		}
		s.logger.Warn("rebuilding a damaged file of timers from the log", "file", s.agenda.Path(run))
		err = s.agenda.Repair(run, func(add func(timerindex.Entry)) error {
			return s.scanRecords(run.FirstOffset, run.LastOffset, func(f segment.Frame) error {
				if f.Kind() == kindTimer {
					add(heldEntry(f))
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
}

// countTimers needs the catalog's lock. Damage can leave a count too high, until a rebuild.
func (c *catalog) countTimers(topic uint32, change Held) {
	if t := c.byID[topic]; t != nil {
		count, bytes := max(change.Count, -t.timers.Count), max(change.Bytes, -t.timers.Bytes)
		t.timers.add(count, bytes)
		c.timers.add(count, bytes)
	}
}

func (v *views) applySweep(payload []byte) error {
	sweep, ended, err := parseSweep(payload)
	if err != nil {
		return err
	}
	c := &v.store.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	v.store.agenda.Sweep(sweep)
	for topic, held := range ended {
		c.countTimers(topic, Held{-held.Count, -held.Bytes})
	}
	return nil
}

// recountTimers follows a replay that began after the first frames of some timers had expired.
func (s *Store) recountTimers() error {
	c := &s.catalog
	for id, t := range c.byID {
		c.countTimers(id, Held{-t.timers.Count, -t.timers.Bytes})
	}
	for from := int64(0); ; {
		entries, err := s.timersBetween(from, math.MaxInt64)
		if len(entries) == 0 || err != nil {
			return err
		}
		for _, e := range entries {
			c.countTimers(e.Topic, Held{1, frameBytes(e)})
			from = e.LogOffset + 1
		}
	}
}

func (s *Store) timersBetween(from, below int64) (entries []timerindex.Entry, err error) {
	s.timersMu.Lock()
	defer s.timersMu.Unlock()
	err = s.withAgenda(func() (err error) {
		entries, err = s.agenda.Between(from, below)
		return err
	})
	return entries, err
}
