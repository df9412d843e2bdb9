// Package dedup recognises a send that a producer has repeated.
//
// The store's key index is the authority, so the answer is exact and survives a
// restart. A filter of fixed size stands before it, and spares nearly every new
// message the look-up. More messages in a window make more look-ups, never a wrong answer.
//
// Many messages can share a key. So the filter holds fingerprints of whole messages,
// and a look-up caches where the key's messages are, so that it reads each only once.
package dedup

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	stripes = 1024
	// rotationSlack covers a send that entered its key just before a rotation, and is stored after it.
	rotationSlack = 5 * time.Second
)

// Memory is the most that a Window takes.
const Memory = 2*64<<blockBits + 4*cacheEntries*40

// A Window remembers the messages that a store has taken lately.
type Window struct {
	store  *store.Store
	length time.Duration
	// Fingerprints go into the current filter. The other has those of at least one window before its first.
	filters  [2]filter
	current  atomic.Int32
	rotateAt time.Time
	stripes  [stripes]stripe
	// newest has the log offset of the newest message with a fingerprint, and readTo that of the newest that was read with a key.
	newest, readTo cache
}

// A stripe orders the sends whose first messages hash alike, whatever their connections.
type stripe struct {
	lock wait.SlowLock
	last store.Receipt
}

// Open reads the keys of the last window from the store's index.
func Open(s *store.Store, length time.Duration) (*Window, error) {
	w := &Window{store: s, length: length, rotateAt: time.Now().Add(length + rotationSlack)}
	inherited := &w.filters[1]
	inherited.short.Store(true)
	return w, s.Reader().KeyHashesSince(w.start(), func(hash uint32) { inherited.add(uint64(hash)) })
}

func (w *Window) start() int64 { return w.store.Now().Add(-w.length).UnixMilli() }

// Rotate forgets old keys when it is time. It is for one goroutine.
func (w *Window) Rotate(now time.Time) {
	if now.After(w.rotateAt) {
		older := 1 - w.current.Load()
		w.filters[older].reset()
		w.current.Store(older)
		w.rotateAt = time.Now().Add(w.length + rotationSlack)
	}
}

// Admit calls submit, unless the topic has taken every one of the messages within
// the window. It then returns what each of them was told.
func (w *Window) Admit(ctx context.Context, send store.Send, submit func() (store.Receipt, error)) (store.Receipt, []store.Original, error) {
	t, messages := send.Queue.Topic(), send.Messages
	id := identify(t, &messages[0], send.IsHalf)
	s := &w.stripes[id.fingerprint%stripes]
	if err := s.lock.LockContext(ctx); err != nil {
		return store.Receipt{}, nil, err
	}
	defer s.lock.Unlock()
	suspect := true
	for i := range messages {
		if i > 0 {
			id = identify(t, &messages[i], send.IsHalf)
		}
		suspect = suspect && len(id.key) > 0 && w.mayHave(t, id)
		w.filters[w.current.Load()].add(id.fingerprint)
	}
	if suspect {
		if originals, err := w.find(ctx, send, s.last); originals != nil || err != nil {
			return store.Receipt{}, originals, err
		}
	}
	receipt, err := submit()
	if err == nil {
		s.last = receipt
	}
	return receipt, nil, err
}

// mayHave goes by the key for the messages from before the start, until a look-up has read those.
func (w *Window) mayHave(t *store.Topic, id identity) bool {
	inherited := &w.filters[1]
	if !inherited.short.Load() {
		return w.filters[0].has(id.fingerprint) || inherited.has(id.fingerprint)
	}
	key := t.KeyHash(id.key)
	return inherited.has(key) && w.readTo.get(inTopic(t, key)) == 0 || w.filters[0].has(id.fingerprint)
}

// inTopic makes a key's hash fit for readTo, whose entries nothing confirms. The index's hash alone is not:
// its seeds for two topics differ in a few bits, so similar short keys of the two get the same hash.
func inTopic(t *store.Topic, keyHash uint64) uint64 {
	return keyHash + uint64(t.ID())*0x9E3779B97F4A7C15
}

// find first waits for the send that may be the original, since the index lacks what is not written.
func (w *Window) find(ctx context.Context, send store.Send, last store.Receipt) ([]store.Original, error) {
	if err := w.store.Await(ctx, last); err != nil {
		return nil, err
	}
	var originals []store.Original
	for i := range send.Messages {
		original, found, err := w.original(ctx, &send, i)
		if !found || err != nil {
			return nil, err
		}
		originals = append(originals, original)
	}
	return originals, nil
}

func (w *Window) original(ctx context.Context, send *store.Send, index int) (o store.Original, found bool, err error) {
	t, since := send.Queue.Topic(), w.start()
	id := identify(t, &send.Messages[index], send.IsHalf)
	if at := w.newest.get(id.fingerprint); at != 0 {
		if o, found, err = send.OriginalAt(ctx, index, since, at); found && err == nil {
			return o, true, nil
		}
	}
	at, readAll, err := w.readNew(ctx, t, id, since)
	if err != nil || at == 0 && readAll {
		return o, false, err
	}
	if at = max(at, w.newest.get(id.fingerprint)); at != 0 {
		if o, found, err = send.OriginalAt(ctx, index, since, at); !errors.Is(err, store.ErrOtherMessage) {
			return o, found, err
		}
	}
	return send.Original(ctx, index, since)
}

// readNew reads the messages with a key that no look-up has read yet, and returns where the newest with the fingerprint is, or 0.
func (w *Window) readNew(ctx context.Context, t *store.Topic, id identity, since int64) (at int64, readAll bool, err error) {
	key := inTopic(t, t.KeyHash(id.key))
	after := w.readTo.get(key)
	newest := after
	err = t.SendsWithKey(ctx, id.key, since, after, func(r record.Record, isHalf bool) {
		m := r.Message()
		fingerprint := identify(t, &m, isHalf).fingerprint
		w.filters[w.current.Load()].add(fingerprint)
		w.newest.raise(fingerprint, r.LogOffset())
		newest = max(newest, r.LogOffset())
		if fingerprint == id.fingerprint {
			at = max(at, r.LogOffset())
		}
	})
	if err == nil {
		w.readTo.raise(key, max(newest, 1))
	}
	return at, after == 0, err
}
