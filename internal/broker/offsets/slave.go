package offsets

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/storage/store"
)

// pausePerOffset keeps the rewriting of a slave's file to about 2% of a core.
const pausePerOffset = 100 * time.Microsecond

// maxListed keeps a list of offsets within one message between nodes.
const maxListed = 8192

// A Key is a group in a queue, as another node knows it. The topic's id keeps
// it from applying to a later topic of the same name.
type Key struct {
	Group, Topic string
	TopicID      uint32
	Queue        int
}

// An Entry is where a group stands there.
type Entry struct {
	Key
	Offset int64
	// Rewind says that the group had read on from there, in a tail that the slave has since dropped.
	Rewind bool `json:",omitempty"`
}

func (k key) name() Key {
	return Key{k.group, k.queue.Topic().Name(), k.queue.Topic().ID(), k.queue.ID()}
}

// A Slave is the offsets that a slave has taken and its master has not yet. They
// are the one thing that is not in the log, to which a slave cannot add.
type Slave struct {
	store   *store.Store
	savedAt time.Time

	mu      sync.Mutex
	offsets map[Key]Entry
	unsaved bool
}

// OpenSlave reads the file in which a slave keeps them. Without that, consumers only repeat messages.
func OpenSlave(s *store.Store, logger *slog.Logger) *Slave {
	side := &Slave{store: s, offsets: map[Key]Entry{}}
	var list []Entry
	data, err := s.Files().ReadFollowerOffsets()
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
		side.offsets[p.Key] = p
	}
	if err := side.Save(); err != nil {
		logger.Warn("cannot save the consumers' offsets that this slave took", "error", err)
	}
	return side
}

// queueIn returns nil if the store does not have the queue.
func (p Key) queueIn(s *store.Store) *store.Queue {
	topic, err := s.Topic(p.Topic)
	if err != nil || topic.ID() != p.TopicID {
		return nil
	}
	q, _ := topic.Queue(p.Queue)
	return q
}

func (s *Slave) get(k key) (offset int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.offsets[k.name()]
	return p.Offset, ok
}

func (s *Slave) set(k key, offset int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, known := s.offsets[k.name()]
	if !known && len(s.offsets) >= MaxOffsets {
		return errFull
	}
	if !old.Rewind || offset <= old.Offset {
		s.offsets[k.name()] = Entry{k.name(), offset, old.Rewind}
		s.unsaved = s.unsaved || !known || old.Offset != offset
	}
	return nil
}

// List returns some of the offsets. Once those are forgotten, it returns others.
func (s *Slave) List() []Entry { return s.list(maxListed) }

func (s *Slave) list(limit int) (list []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.offsets {
		list = append(list, p)
		if len(list) == limit {
			break
		}
	}
	return list
}

// Forget drops the offsets that the master has committed, unless they have moved since.
func (s *Slave) Forget(taken []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range taken {
		if s.offsets[p.Key] == p {
			delete(s.offsets, p.Key)
			s.unsaved = true
		}
	}
}

// SaveIfDue is Save for a timer. Save rewrites the whole file, so this waits the longer the more offsets there are.
func (s *Slave) SaveIfDue() error {
	s.mu.Lock()
	pause := time.Duration(len(s.offsets)) * pausePerOffset
	s.mu.Unlock()
	if time.Since(s.savedAt) < pause {
		return nil
	}
	return s.Save()
}

// Save is for one goroutine.
func (s *Slave) Save() error {
	if !s.markUnsaved(false) {
		return nil
	}
	s.savedAt = time.Now()
	data, err := json.Marshal(s.list(MaxOffsets))
	if err == nil {
		err = s.store.Files().WriteFollowerOffsets(data)
	}
	if err != nil {
		s.markUnsaved(true)
	}
	return err
}

func (s *Slave) markUnsaved(unsaved bool) (was bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, s.unsaved = s.unsaved, unsaved
	return was
}

// Adopt moves groups forward to where they stood on a slave, and returns once that is committed.
func (t *Table) Adopt(ctx context.Context, list []Entry) error {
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

func (t *Table) adopt(k key, p Entry) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.redirects.find(k.group, "", k.queue) != nil {
		return nil
	}
	t.committed.grant(k.group, k.queue.Topic()) // The slave has acknowledged the commit.
	offset := min(p.Offset, k.queue.Visible())
	if (p.Rewind || offset < p.Offset) && !t.verified.hasAny(k) {
		_, err := t.move(k, min(offset, k.queue.Recovered()))
		return err
	}
	t.verified.add(k, "") // Its consumer may have pulled its way past this broker's start on the slave.
	if old, known := t.committed.get(k); known && (old >= offset || p.Rewind) {
		return nil
	}
	return t.committed.set(k, offset)
}
