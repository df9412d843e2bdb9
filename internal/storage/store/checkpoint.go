package store

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/queue"
)

const (
	checkpointName = "checkpoint"
	// checkpointMagic ends in the version of all the views. Those of another are rebuilt.
	checkpointMagic   = "URMQVIEW\x00\x00\x00\x02"
	maxCheckpointSize = 1 << 30
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A checkpoint is the views at one log offset: what is in memory, and the
// lengths and checksums of what is in files. In the file a checkpointHead is
// followed by each topic, and each topic by a queue.State for each queue.
type checkpointHead struct {
	StoreID     [16]byte
	Offset      int64
	LastTopicID uint32
	StoreTime   int64
	Newest      []segmentTime
	TimeSteps   []timeStep
	HeldTime    int64
	Clock       *clock.State
	State       map[uint32]map[string]string
	Index       index.State
	Agenda      timerindex.State
	Halves      []timerindex.Entry
	LargestHeld int
	Tenures     []Tenure
	Headless    bool
	Topics      int
}

type checkpointTopic struct {
	ID       uint32
	Name     string
	Settings []byte
	Queues   int
	Timers   Held
}

func (s *Store) checkpointPath() string { return filepath.Join(s.dir, checkpointName) }

// checkpoint returns the log offset that it covers, and the file's size.
func (s *Store) checkpoint(last bool) (offset, size int64, err error) {
	head := checkpointHead{StoreID: s.log.StoreID()}
	var catalog catalogCopy
	var cut index.Cut
	var timers timerindex.Cut
	s.pipeline.Frozen(func(applied int64) {
		head.Clock = new(s.dateSegments())
		head.Offset, head.Newest = applied, slices.Clone(s.views.newest)
		head.TimeSteps, head.HeldTime = s.views.timeSteps(), s.views.heldTime.Load()
		head.Tenures, head.Headless = slices.Clone(s.views.tenures), s.views.headless
		head.LargestHeld = s.views.largestHeld
		catalog, cut = s.copyCatalog(), s.index.Cut(applied, last)
		timers, head.Halves = s.agenda.Cut(s.log.Start()), s.halvesWhere(func(timerindex.Entry) bool { return true })
	})
	head.LastTopicID, head.StoreTime, head.State, head.Topics = catalog.lastID, catalog.storeTime, catalog.state, len(catalog.topics)
	if head.Index, err = s.index.State(cut); err != nil {
		return 0, 0, err
	}
	if head.Agenda, err = s.agenda.State(timers); err != nil {
		return 0, 0, err
	}
	if err := s.queues.Sync(); err != nil {
		return 0, 0, err
	}
	// A view must never be ahead of the committed log.
	if err := s.awaitAgreed(head.Offset); err != nil {
		return 0, 0, err
	}
	if s.log.Witnessed() < head.Offset {
		if err := s.log.Witness(head.Offset); err != nil {
			return 0, 0, err
		}
	}
	err = disk.Replace(s.disk, s.checkpointPath(), func(w io.Writer) error {
		summed := &summingWriter{w: w}
		if err := encodeCheckpoint(summed, &head, catalog.inOrder()); err != nil {
			return err
		}
		size = summed.size
		_, err := w.Write(be.AppendUint32(nil, summed.sum))
		return err
	})
	return head.Offset, size, err
}

type summingWriter struct {
	w    io.Writer
	sum  uint32
	size int64
}

func (s *summingWriter) Write(b []byte) (int, error) {
	s.sum, s.size = crc32.Update(s.sum, castagnoli, b), s.size+int64(len(b))
	return s.w.Write(b)
}

func encodeCheckpoint(w io.Writer, head *checkpointHead, topics []topicCopy) error {
	if _, err := io.WriteString(w, checkpointMagic); err != nil {
		return err
	}
	encoder := gob.NewEncoder(w)
	if err := encoder.Encode(head); err != nil {
		return err
	}
	for _, t := range topics {
		if err := encoder.Encode(checkpointTopic{t.id, t.name, t.spec.settings, len(t.ends), t.timers}); err != nil {
			return err
		}
		for id, end := range t.ends {
			if err := encoder.Encode(t.Queues()[id].entries.State(end)); err != nil {
				return err
			}
		}
	}
	return nil
}

var errCheckpointDamaged = errors.New("the checkpoint fails its checksum")

// readCheckpoint returns the head, and the decoder of what follows it.
func (s *Store) readCheckpoint() (head checkpointHead, rest *gob.Decoder, err error) {
	data, err := disk.ReadFile(s.disk, s.checkpointPath(), maxCheckpointSize)
	if err != nil {
		return head, nil, err
	}
	end := len(data) - 4
	if end < len(checkpointMagic) || crc32.Checksum(data[:end], castagnoli) != be.Uint32(data[end:]) {
		return head, nil, errCheckpointDamaged
	}
	body, ok := bytes.CutPrefix(data[:end], []byte(checkpointMagic))
	if !ok {
		return head, nil, errors.New("the checkpoint is of another version")
	}
	rest = gob.NewDecoder(bytes.NewReader(body))
	err = rest.Decode(&head)
	return head, rest, err
}

// loadCheckpoint restores the views and returns the log offset to replay from.
// If it fails, it has restored nothing.
func (s *Store) loadCheckpoint() (int64, error) {
	head, decoder, err := s.readCheckpoint()
	if err != nil {
		return 0, err
	}
	if head.StoreID != s.log.StoreID() || head.Offset < s.log.Start() || head.Offset > s.log.Witnessed() {
		return 0, fmt.Errorf("the checkpoint, at log offset %d, is not inside this log", head.Offset)
	}
	topics, queues := make([]checkpointTopic, head.Topics), make([][]queue.State, head.Topics)
	for i := range topics {
		if err := decoder.Decode(&topics[i]); err != nil {
			return 0, err
		}
		queues[i] = make([]queue.State, topics[i].Queues)
		for id := range queues[i] {
			if err := decoder.Decode(&queues[i][id]); err != nil {
				return 0, err
			}
		}
	}

	for i, t := range topics {
		s.putTopic(t.ID, topicSpec{t.Name, t.Queues, t.Settings}, queues[i])
		s.catalog.countTimers(t.ID, t.Timers)
	}
	for _, e := range head.Halves {
		s.catalog.putHalf(e)
	}
	for id, state := range head.State {
		for key, value := range state {
			s.catalog.change(id, Change{Key: key, Value: value})
		}
	}
	s.catalog.lastID, s.views.storeTime, s.views.newest = head.LastTopicID, head.StoreTime, head.Newest
	s.views.steps.Store(&head.TimeSteps)
	s.views.heldTime.Store(head.HeldTime)
	s.views.savedClock = head.Clock
	s.index.Restore(head.Index)
	s.agenda.Restore(head.Agenda)
	s.views.largestHeld = head.LargestHeld
	s.views.tenures, s.views.committed, s.views.headless = head.Tenures, head.Offset, head.Headless
	return head.Offset, nil
}
