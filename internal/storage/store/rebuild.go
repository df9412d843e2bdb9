package store

import (
	"errors"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/queue"
	"github.com/uringmq/uringmq/segment"
)

const (
	// maxRepairMemory bounds the files that one pass over the log repairs.
	maxRepairMemory = 64 << 20
	// maxRememberedDamage bounds the damage that is listed, and not logged twice.
	maxRememberedDamage = 4096
)

// damageLog remembers what has been reported.
type damageLog struct {
	mu    sync.Mutex
	known []segment.Damage
	total int
}

func (l *damageLog) has(d segment.Damage) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.known, func(known segment.Damage) bool {
		return known.File == d.File && known.Position <= d.Position && d.Position < known.Position+known.Length
	})
}

func (l *damageLog) add(d segment.Damage) (total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total++; len(l.known) < maxRememberedDamage {
		l.known = append(l.known, d)
	}
	return l.total
}

// forget drops what begins inside a range that is sound again.
func (l *damageLog) forget(d segment.Damage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.known)
	l.known = slices.DeleteFunc(l.known, func(known segment.Damage) bool {
		return known.File == d.File && d.Position <= known.Position && known.Position < d.Position+d.Length
	})
	l.total -= before - len(l.known)
}

func (l *damageLog) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

func (l *damageLog) list() []segment.Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.known)
}

func (s *Store) reportDamage(d segment.Damage) {
	if !s.damage.has(d) {
		s.options.Damage.Found.Add(1)
		message := "damaged data is stepped over"
		if s.options.Peers != nil {
			message = "found damaged data"
		}
		// Once the list is full, a line for every read of the same damage would flood the log.
		if total := s.damage.add(d); total <= maxRememberedDamage || total%maxRememberedDamage == 0 {
			s.logger.Error(message, "file", d.File, "offset", d.Position, "bytes", d.Length)
		}
	}
}

// recordVisitor shows a function the frames of a scan that have records.
type recordVisitor struct {
	store *Store
	visit func(offset int64, f segment.Frame) error
}

func (v recordVisitor) Frame(offset int64, f segment.Frame) error {
	if !hasRecord(f.Kind()) {
		return nil
	}
	return v.visit(offset, f)
}

func (v recordVisitor) Damage(d segment.Damage, offset int64, _ []byte) {
	v.store.noteDamage(segment.Range{From: offset, To: offset + d.Length}, byViews)
}

// scanRecords visits the kept frames whose records' log offsets are in [first, last].
func (s *Store) scanRecords(first, last int64, visit func(segment.Frame) error) error {
	from := first - segment.FrameHeaderSize
	for {
		err := s.log.Scan(s.background, max(from, s.log.Start()), last, recordVisitor{s, func(offset int64, f segment.Frame) error {
			from = offset + int64(len(f))
			return visit(f)
		}})
		if !errors.Is(err, segment.ErrExpired) {
			return err
		}
	}
}

// repairQueues makes every damaged queue file of the topics again. One is rarely damaged
// alone, and one pass over the log serves many.
func (s *Store) repairQueues(topics []*Topic) error {
	s.repairMu.Lock()
	defer s.repairMu.Unlock()
	pass := repairPass{store: s}
	for _, t := range topics {
		for _, q := range t.Queues() {
			repairs, err := q.entries.Audit(s.log.Start())
			if err != nil {
				return err
			}
			for _, r := range repairs {
				if err := pass.add(q, r); err != nil {
					return err
				}
			}
		}
	}
	return pass.run()
}

type queueKey struct {
	topic uint32
	id    int
}

type repairPass struct {
	store       *Store
	all         []*queue.Repair
	byQueue     map[queueKey][]*queue.Repair
	memory      int64
	first, last int64
}

func (p *repairPass) add(q *Queue, r *queue.Repair) error {
	if len(p.all) == 0 {
		p.byQueue, p.first = map[queueKey][]*queue.Repair{}, r.FirstLogOffset
	}
	key := queueKey{q.topic.id, q.id}
	p.all, p.byQueue[key] = append(p.all, r), append(p.byQueue[key], r)
	p.first, p.last = min(p.first, r.FirstLogOffset), max(p.last, r.LastLogOffset)
	if p.memory += r.Memory(); p.memory >= maxRepairMemory {
		return p.run()
	}
	return nil
}

func (p *repairPass) run() error {
	if len(p.all) == 0 {
		return nil
	}
	p.store.logger.Warn("rebuilding damaged queue files from the log", "files", len(p.all), "first", p.all[0].Path)
	err := p.store.scanRecords(p.first, p.last, func(f segment.Frame) error {
		if f.Kind() != kindMessage {
			return nil
		}
		r := record.Record(f.Payload())
		labels := r.Properties().Labels()
		for _, repair := range p.byQueue[queueKey{f.Topic(), int(r.QueueID())}] {
			if err := repair.Put(r.QueueOffset(), entryOf(r, &labels)); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; err == nil && i < len(p.all); i++ {
		err = p.all[i].Commit()
	}
	*p = repairPass{store: p.store}
	return err
}

// repairRun makes one file of the index again.
func (s *Store) repairRun(f index.FileState) error {
	s.repairMu.Lock()
	defer s.repairMu.Unlock()
	if f.LastOffset < s.log.Start() || s.index.Check(f) == nil {
		return nil // it expired, or another query had it repaired
	}
	s.logger.Warn("rebuilding a damaged index file from the log", "file", s.index.Path(f))
	repair := s.index.Repair(f)
	err := s.scanRecords(f.FirstOffset, f.LastOffset, func(frame segment.Frame) error {
		if r := record.Record(frame.Payload()); frame.Kind() == kindMessage {
			repair.Add(frame.Topic(), new(r.Properties().Labels()), locationOf(frame), r.StoreTime())
		} else {
			repair.Add(frame.Topic(), heldLabels(frame), locationOf(frame), r.StoreTime())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return repair.Commit()
}

// repairMissing spares the first readers the wait for what Open knows is gone.
func (s *Store) repairMissing(topics map[string]bool, runs []index.FileState) {
	err := s.repairQueues(slices.DeleteFunc(s.Topics(), func(t *Topic) bool { return !topics[t.name] }))
	for i := 0; err == nil && i < len(runs); i++ {
		err = s.repairRun(runs[i])
	}
	if err != nil {
		s.logger.Warn("could not rebuild missing queue or index files; the first read will try again", "error", err)
	}
}
