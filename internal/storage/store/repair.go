package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

const (
	// A range that could not be mended is asked for again after a pause that doubles up to one of these.
	maxWaitingBackoff = 2 * time.Second
	maxLostBackoff    = 10 * time.Minute
	minBackoff        = 250 * time.Millisecond
)

// A Want asks another copy for a range that is damaged in this one.
type Want struct {
	segment.Range
	// Anchor is a frame at or before the range.
	Anchor  int64
	History History
	// Doubtful says that the damage may have hidden the start of a tenure.
	Doubtful bool
}

// A Peer is another copy of the store.
type Peer struct {
	Name string
	// Ask returns what that copy's Lend does. An error means that it is unknown what it has.
	Ask func(context.Context, Want) ([]byte, error)
}

// DamageCounts are totals that outlast an Open.
type DamageCounts struct {
	// Found and Mended count ranges.
	Found, Mended, MendedBytes atomic.Int64
	ScrubbedBytes, ScrubPasses atomic.Int64
}

// Lend returns the first bytes of the wanted range as this copy has them, sound
// or not. It returns none unless they are certain to be of the asker's history.
func (s *Store) Lend(w Want) ([]byte, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave()
	b, err := s.log.ReadRaw(segment.Range{From: w.From, To: min(w.To, s.lendableEnd(w))})
	if errors.Is(err, segment.ErrExpired) {
		return nil, nil
	}
	return b, err
}

func (s *Store) lendableEnd(w Want) int64 {
	own := s.History()
	shared, _ := own.SharedWith(w.History)
	if own.Origin != w.History.Origin {
		return 0
	}
	// A tenure that the other lacks may have begun inside the damage. Only what is committed is the same everywhere.
	if w.Doubtful && w.History.mayHaveLeft(w.From, shared) {
		shared = min(shared, own.Committed)
	}
	if s.flaws.viewsInDoubt.Load() && own.mayHaveLeft(w.From, shared) {
		shared = min(shared, w.History.Committed)
	}
	return min(shared, s.pipeline.Durable())
}

// mayHaveLeft reports whether the first tenure that begins after offset is beyond what is shared.
func (h History) mayHaveLeft(offset, shared int64) bool {
	i := slices.IndexFunc(h.Tenures, func(t Tenure) bool { return t.Start > offset })
	return i >= 0 && h.Tenures[i].Start >= shared && h.Tenures[i].Start < h.End
}

// MendForLending has this copy mended first, for an asker that cannot reach the others. It fails while that is undecided.
func (s *Store) MendForLending(ctx context.Context, w Want) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if w.Anchor > w.From || w.From >= w.To || w.To > s.lendableEnd(w) {
		return nil
	}
	holes, err := s.holesIn(w.Anchor, w.Range)
	for _, hole := range holes {
		s.noteDamage(hole, byScan)
	}
	for i := 0; i < len(holes) && (err == nil || errors.Is(err, errMended)); i++ {
		err = s.awaitMend(ctx, holes[i], noTimeout)
	}
	if errors.Is(err, errMended) {
		return nil
	}
	return err
}

// holesIn reads a range from the device, and lists what is damaged and has not expired.
func (s *Store) holesIn(anchor int64, r segment.Range) ([]segment.Range, error) {
	// From any other frame, a scan would take zeros up to a block's end for padding.
	if anchor < r.From && !s.hasStampAt(anchor) {
		anchor = r.From
	}
	for {
		holes, _, err := s.log.Check(s.background, segment.Range{From: max(anchor, s.log.Start()), To: r.To}, r.To)
		if !errors.Is(err, segment.ErrExpired) {
			return slices.DeleteFunc(holes, func(h segment.Range) bool { return !h.Overlaps(r) }), err
		}
	}
}

func (s *Store) hasStampAt(offset int64) bool {
	b, err := s.log.ReadRaw(segment.Range{From: offset, To: offset + segment.StampSize})
	for _, f := range s.log.SoundFrames(b, offset) {
		return err == nil && f.Kind() == segment.KindStamp
	}
	return false
}

func (s *Store) runMender() {
	l := &s.flaws
	defer l.changes.Fail(context.Canceled)
	mending := trouble{logger: s.logger, job: "mend the log"}
	for pause := time.Duration(0); s.rest(l.wake, pause); pause = minBackoff {
		due := l.due()
		if len(due) == 0 {
			continue
		}
		round := mendRound{store: s, peers: s.options.Peers(), absent: map[string]error{}}
		var failure error
		for _, f := range due {
			failure = errors.Join(failure, round.mend(f))
			l.changes.Advance(l.changes.Load() + 1)
		}
		if s.background.Err() != nil {
			return
		}
		mending.note(errors.Join(failure, s.saveDamageFile()))
		l.mu.Lock()
		stale := l.saved.StaleFrom != nil
		l.mu.Unlock()
		if stale {
			l.staleOnce.Do(func() { close(l.stale) })
		}
	}
}

func (l *flawList) due() (due []*flaw) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.flaws {
		if !time.Now().Before(f.retryAt) {
			due = append(due, f)
		}
	}
	return due
}

// RetryMending asks for all known damage again soon, because a replica has come or gone.
func (s *Store) RetryMending() {
	l := &s.flaws
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.flaws {
		f.retryAt, f.backoff = time.Time{}, 0
	}
	l.wake.Raise()
}

// A mendRound asks a replica that has failed it no second time.
type mendRound struct {
	store  *Store
	peers  []Peer
	absent map[string]error
}

func (r *mendRound) mend(f *flaw) error {
	s := r.store
	holes, err := s.holesIn(f.Anchor, f.Range)
	var absent error
	for _, peer := range r.peers {
		if err != nil || len(holes) == 0 {
			break
		}
		var wrote bool
		if wrote, err = r.fill(f, holes, peer); wrote && err == nil {
			before := lengthOf(holes)
			if holes, err = s.holesIn(f.Anchor, f.Range); err == nil {
				s.noteMended(f, before-lengthOf(holes), len(holes) == 0, peer)
			}
		}
		if failure := r.absent[peer.Name]; failure != nil {
			absent = fmt.Errorf("the replica %s may have a sound copy, but cannot be asked (%w): start it, or retire it with `uringmq cluster --forget`", peer.Name, failure)
		}
	}
	if s.background.Err() != nil {
		return nil
	}
	s.judge(f, holes, absent, err)
	return err
}

func lengthOf(ranges []segment.Range) (size int64) {
	for _, r := range ranges {
		size += r.To - r.From
	}
	return size
}

// fill writes what one replica has of the holes.
func (r *mendRound) fill(f *flaw, holes []segment.Range, peer Peer) (wrote bool, err error) {
	s := r.store
	s.flaws.mu.Lock()
	w := Want{Doubtful: f.InViews}
	s.flaws.mu.Unlock()
	w.History = s.History()
	for _, hole := range holes {
		for w.Range, w.Anchor = hole, f.Anchor; w.From < w.To && r.absent[peer.Name] == nil; {
			b, err := peer.Ask(s.background, w)
			if r.absent[peer.Name] = err; err != nil || len(b) == 0 {
				break
			}
			b = b[:min(int64(len(b)), w.To-w.From)]
			next := w.From + int64(len(b))
			soundEnd, lastStamp, inViews := s.examine(b, w.From)
			if soundEnd > w.From {
				if err := s.overwrite(b, w.From, w.Doubtful || !inViews); errors.Is(err, segment.ErrExpired) {
					break
				} else if err != nil {
					return wrote, err
				}
				wrote = true
			}
			// The answer's limit may have cut a frame in two.
			if len(b) == segment.MaxBatchSize && next < w.To {
				next = max(soundEnd, w.From+segment.MaxBatchSize/4)
			}
			// From padding or from inside a frame, the lender's scan would take its own log for damaged.
			w.From, w.Anchor = next, max(w.Anchor, lastStamp)
		}
	}
	return wrote, nil
}

// examine returns the end of the last sound frame in another copy's bytes, the last stamp, and whether the queues know all their
// messages. They do not if `uringmq rebuild`, or a broker without replicas, has stepped over the damage.
func (s *Store) examine(b []byte, offset int64) (soundEnd, lastStamp int64, inViews bool) {
	soundEnd, inViews = offset, true
	for at, f := range s.log.SoundFrames(b, offset) {
		soundEnd = at + int64(len(f))
		if f.Kind() == segment.KindStamp {
			lastStamp = at
		}
		t := s.topicByID(f.Topic())
		if f.Kind() != kindMessage || t == nil || !inViews {
			continue
		}
		r := record.Record(f.Payload())
		if q, err := t.Queue(int(r.QueueID())); err == nil && r.QueueOffset() < q.Visible() {
			// Entries that cannot be read are made again from the log anyway.
			_ = q.entries.Scan(r.QueueOffset(), r.QueueOffset()+1, func(_ int64, e queue.Entry) bool {
				inViews = !e.IsGap()
				return false
			})
		}
	}
	return soundEnd, lastStamp, inViews
}

// overwrite records first that the views are stale, since afterwards nothing else would show it.
func (s *Store) overwrite(b []byte, offset int64, viewsLackIt bool) error {
	if l := &s.flaws; viewsLackIt {
		l.mu.Lock()
		if l.saved.StaleFrom == nil || offset < *l.saved.StaleFrom {
			l.saved.StaleFrom = &offset
			l.changed()
		}
		l.mu.Unlock()
		if err := s.saveDamageFile(); err != nil {
			return err
		}
	}
	if s.log.Witnessed() < offset+int64(len(b)) {
		if err := s.log.Witness(s.pipeline.Durable()); err != nil {
			return err
		}
	}
	return s.log.Mend(b, offset)
}

func (s *Store) noteMended(f *flaw, bytes int64, whole bool, peer Peer) {
	d := f.place
	s.options.Damage.MendedBytes.Add(bytes)
	if whole {
		s.options.Damage.Mended.Add(1)
	}
	s.logger.Warn("mended damaged data from a replica", "file", d.File, "offset", d.Position, "bytes", bytes, "replica", peer.Name, "whole", whole)
}

// judge records what a round has made of a flaw.
func (s *Store) judge(f *flaw, holes []segment.Range, absent, failure error) {
	l, d := &s.flaws, f.place
	l.mu.Lock()
	defer l.mu.Unlock()
	was, limit := f.State, maxWaitingBackoff
	switch {
	case failure != nil:
		if was != lost {
			f.State = untried
		}
	case len(holes) == 0:
		l.flaws = slices.DeleteFunc(l.flaws, func(other *flaw) bool { return other == f })
		s.damage.forget(d)
		l.changed()
		return
	case absent != nil && was != lost:
		f.State, f.holes, f.absent = waiting, holes, absent
	default:
		f.State, f.holes, limit = lost, holes, maxLostBackoff
	}
	f.backoff = min(max(2*f.backoff, minBackoff), limit)
	if f.retryAt = time.Now().Add(f.backoff); f.State == was {
		return
	}
	l.changed()
	switch f.State {
	case waiting:
		s.logger.Error("damaged data cannot be mended yet", "file", d.File, "offset", d.Position, "bytes", lengthOf(holes), "cause", absent)
	case lost:
		s.logger.Error("no replica has a sound copy of damaged data; it is stepped over", "file", d.File, "offset", d.Position, "bytes", lengthOf(holes))
	case untried:
	}
}
