package offsets

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// maxListed keeps a list of positions within one message between nodes.
const maxListed = 8192

// A Place is a group in a queue, as another node knows it. The topic's id keeps
// it from applying to a later topic of the same name.
type Place struct {
	Group, Topic string
	TopicID      uint32
	Queue        int
}

// A Position is where a group stands there.
type Position struct {
	Place
	Offset int64
	// Rewind says that the group had read on from there, in a tail that the slave has since dropped.
	Rewind bool `json:",omitempty"`
}

func (k key) place() Place {
	return Place{k.group, k.queue.Topic().Name(), k.queue.Topic().ID(), k.queue.ID()}
}

// A Side is the positions that a slave has taken and its master has not yet. They
// are the one thing that is not in the log, to which a slave cannot add.
type Side struct {
	store *store.Store

	mu        sync.Mutex
	positions map[Place]Position
	unsaved   bool
}

// OpenSide reads the side file. Without it, consumers only repeat messages.
func OpenSide(s *store.Store, logger *slog.Logger) *Side {
	side := &Side{store: s, positions: map[Place]Position{}}
	var list []Position
	data, err := s.ReadSide()
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read the consumers' offsets that this slave took; they will repeat messages", "error", err)
		return side
	}
	for _, p := range list {
		q := p.queueIn(s)
		if q == nil {
			side.unsaved = true
			continue
		}
		// After a cut, other messages will get the offsets beyond a queue's end.
		if p.Offset > q.Visible() {
			p.Offset, p.Rewind, side.unsaved = q.Visible(), true, true
		}
		side.positions[p.Place] = p
	}
	if err := side.Save(); err != nil {
		logger.Warn("cannot save the consumers' offsets that this slave took", "error", err)
	}
	return side
}

// queueIn returns nil if the store does not have the queue.
func (p Place) queueIn(s *store.Store) *store.Queue {
	topic, err := s.Topic(p.Topic)
	if err != nil || topic.ID() != p.TopicID {
		return nil
	}
	q, _ := topic.Queue(p.Queue)
	return q
}

func (s *Side) get(k key) (position int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.positions[k.place()]
	return p.Offset, ok
}

func (s *Side) set(k key, position int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, known := s.positions[k.place()]
	if !known && len(s.positions) >= MaxPositions {
		return errFull
	}
	if !old.Rewind || position <= old.Offset {
		s.positions[k.place()] = Position{k.place(), position, old.Rewind}
		s.unsaved = s.unsaved || !known || old.Offset != position
	}
	return nil
}

// List returns some of the positions. Once those are forgotten, it returns others.
func (s *Side) List() []Position { return s.list(maxListed) }

func (s *Side) list(limit int) (list []Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.positions {
		list = append(list, p)
		if len(list) == limit {
			break
		}
	}
	return list
}

// Forget drops the positions that the master has committed, unless they have moved since.
func (s *Side) Forget(taken []Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range taken {
		if s.positions[p.Place] == p {
			delete(s.positions, p.Place)
			s.unsaved = true
		}
	}
}

// Save is for one goroutine.
func (s *Side) Save() error {
	if !s.markUnsaved(false) {
		return nil
	}
	data, err := json.Marshal(s.list(MaxPositions))
	if err == nil {
		err = s.store.WriteSide(data)
	}
	if err != nil {
		s.markUnsaved(true)
	}
	return err
}

func (s *Side) markUnsaved(unsaved bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, s.unsaved = s.unsaved, unsaved
	return was
}

// Adopt moves groups forward to where they stood on a slave, and returns once that is committed.
func (t *Table) Adopt(ctx context.Context, list []Position) error {
	if len(list) == 0 {
		return nil
	}
	for _, p := range list {
		if q := p.queueIn(t.store); q != nil {
			if err := t.adopt(key{p.Group, q}, p); err != nil {
				return err
			}
		}
	}
	if _, err := t.Save(ctx); err != nil {
		return err
	}
	return t.store.Sync(ctx)
}

func (t *Table) adopt(k key, p Position) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.redirectOf(k.group, "", k.queue) != nil {
		return nil
	}
	t.grant(k.group, k.queue.Topic()) // the slave has acknowledged the commit
	position := min(p.Offset, k.queue.Visible())
	if (p.Rewind || position < p.Offset) && !t.verified.hasAny(k) {
		_, err := t.move(k, min(position, k.queue.Recovered()))
		return err
	}
	t.verified.add(k, "") // its consumer may have pulled its way past this broker's start on the slave
	if old, known := t.positions[k]; known && (old >= position || p.Rewind) {
		return nil
	}
	return t.set(k, position)
}
