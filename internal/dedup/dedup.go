// Package dedup recognises a send that a producer has repeated.
//
// The store's key index is the authority, so the answer is exact and survives a
// restart. A filter of fixed size stands before it, and spares nearly every new
// message the look-up. More keys in a window make more look-ups, never a wrong answer.
package dedup

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/record"
	"github.com/uringmq/uringmq/internal/store"
	"github.com/uringmq/uringmq/internal/wait"
)

const (
	stripes = 1024
	// turnSlack covers a send that entered its key just before a turn, and is stored after it.
	turnSlack = 5 * time.Second
)

// A Window remembers the unique keys that a store has taken lately.
type Window struct {
	store  *store.Store
	length time.Duration
	// Keys go into the current filter. The other has those of at least one window before its first.
	filters [2]filter
	current atomic.Int32
	turnAt  time.Time
	stripes [stripes]stripe
}

// A stripe orders the sends whose first keys hash alike, whatever their connections.
type stripe struct {
	lock wait.SlowLock
	last store.Ticket
}

// Open reads the keys of the last window from the store's index.
func Open(s *store.Store, length time.Duration) (*Window, error) {
	w := &Window{store: s, length: length, turnAt: time.Now().Add(length + turnSlack)}
	inherited := &w.filters[1]
	inherited.short.Store(true)
	return w, s.KeyHashesSince(w.start(), func(hash uint32) { inherited.add(uint64(hash)) })
}

func (w *Window) start() int64 { return w.store.Now().Add(-w.length).UnixMilli() }

// Turn forgets old keys when it is time. It is for one goroutine.
func (w *Window) Turn(now time.Time) {
	if now.After(w.turnAt) {
		older := 1 - w.current.Load()
		w.filters[older].reset()
		w.current.Store(older)
		w.turnAt = time.Now().Add(w.length + turnSlack)
	}
}

// Admit calls submit, unless the topic has taken every one of the drafts within
// the window. It then returns what each of them was told.
func (w *Window) Admit(ctx context.Context, send store.Send, submit func() (store.Ticket, error)) (store.Ticket, []store.Original, error) {
	t, drafts := send.Queue.Topic(), send.Drafts
	s := &w.stripes[t.KeyHash(keyOf(&drafts[0]))%stripes]
	if err := s.lock.LockContext(ctx); err != nil {
		return store.Ticket{}, nil, err
	}
	defer s.lock.Unlock()
	suspect := true
	for i := range drafts {
		key := keyOf(&drafts[i])
		hash := t.KeyHash(key)
		suspect = suspect && len(key) > 0 && (w.filters[0].has(hash) || w.filters[1].has(hash))
		w.filters[w.current.Load()].add(hash)
	}
	if suspect {
		if originals, err := w.find(ctx, send, s.last); originals != nil || err != nil {
			return store.Ticket{}, originals, err
		}
	}
	ticket, err := submit()
	if err == nil {
		s.last = ticket
	}
	return ticket, nil, err
}

func keyOf(d *record.Draft) []byte { return d.Properties.Get(record.PropertyUniqueKey) }

// find first waits for the send that may be the original, since the index lacks what is not written.
func (w *Window) find(ctx context.Context, send store.Send, last store.Ticket) ([]store.Original, error) {
	if err := w.store.Await(ctx, last); err != nil {
		return nil, err
	}
	var originals []store.Original
	for i := range send.Drafts {
		original, found, err := send.Original(ctx, i, w.start())
		if !found || err != nil {
			return nil, err
		}
		originals = append(originals, original)
	}
	return originals, nil
}
