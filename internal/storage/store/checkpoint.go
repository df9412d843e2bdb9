package store

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/timerindex"
	"github.com/uringmq/uringmq/queue"
)

const (
	checkpointName = "checkpoint"
	// checkpointMagic ends in the version of all derived files. Those of another version are rebuilt.
	checkpointMagic   = "URMQVIEW\x00\x00\x00\x02"
	maxCheckpointSize = 1 << 30
)

var errCheckpointDamaged = errors.New("the checkpoint fails its checksum")

// A checkpoint is the derived structures at one log offset: what they have in memory,
// and the lengths and checksums of their files. Its file has the magic, then gob values,
// then a checksum. The values are the head, and for each topic a checkpointTopic
// followed by a queue.State for each of its queues.
type checkpoint struct {
	checkpointHead
	topics      []topicCopy
	timerCounts map[uint32]PendingCount
	// last says that the store is closing, so nothing is worth keeping in memory.
	last bool
}

// checkpointHead is stored by its fields' names, which therefore cannot change.
type checkpointHead struct {
	StoreID [16]byte
	Offset  int64

	// catalogTable
	LastTopicID uint32
	State       map[uint32]map[string]string
	Topics      int
	// queueTable.startExpired
	Headless bool
	// keyIndex
	Index index.State
	// timeline
	StoreTime int64
	Newest    []segmentTime
	TimeSteps []timeStep
	Clock     *clock.State
	// pendingTable
	HeldTime    int64
	LargestHeld int
	// timerTable
	Agenda  timerindex.State
	Recalls []recall
	// halfTable
	Halves []timerindex.Entry
	// leaseTable
	Leases []storedLeases
	// epochList
	Tenures []Epoch
}

type checkpointTopic struct {
	ID       uint32
	Name     string
	Settings []byte
	Queues   int
	Timers   PendingCount
}

func checkpointPath(dir string) string { return filepath.Join(dir, checkpointName) }

// write durably replaces the file, and returns its size. No queue may have been flushed since the checkpoint was captured.
func (c *checkpoint) write(files disk.FS, dir string) (size int64, err error) {
	err = disk.Replace(files, checkpointPath(dir), func(w io.Writer) error {
		summed := &summingWriter{w: w}
		if err := c.encode(summed); err != nil {
			return err
		}
		size = summed.size
		_, err := w.Write(be.AppendUint32(nil, summed.sum))
		return err
	})
	return size, err
}

func (c *checkpoint) encode(w io.Writer) error {
	if _, err := io.WriteString(w, checkpointMagic); err != nil {
		return err
	}
	encoder := gob.NewEncoder(w)
	if err := encoder.Encode(&c.checkpointHead); err != nil {
		return err
	}
	for _, t := range c.topics {
		if err := encoder.Encode(checkpointTopic{t.id, t.spec.name, t.spec.settings, t.spec.queues, c.timerCounts[t.id]}); err != nil {
			return err
		}
		for id, end := range t.ends {
			if err := encoder.Encode(t.topic.Queues()[id].entries.State(end)); err != nil {
				return err
			}
		}
	}
	return nil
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

// readCheckpointHead also returns the decoder of what follows the head.
func readCheckpointHead(c *core) (head checkpointHead, rest *gob.Decoder, err error) {
	data, err := disk.ReadFile(c.disk, checkpointPath(c.dir), maxCheckpointSize)
	if err != nil {
		return head, nil, err
	}
	body, ok := cutChecksum(data)
	if !ok || len(body) < len(checkpointMagic) {
		return head, nil, errCheckpointDamaged
	}
	body, ok = bytes.CutPrefix(body, []byte(checkpointMagic))
	if !ok {
		return head, nil, errors.New("the checkpoint is of another version")
	}
	rest = gob.NewDecoder(bytes.NewReader(body))
	err = rest.Decode(&head)
	return head, rest, err
}

// readCheckpoint fails unless the file is sound, and its offset is inside the durable log.
func readCheckpoint(c *core) (*checkpoint, error) {
	head, decoder, err := readCheckpointHead(c)
	if err != nil {
		return nil, err
	}
	if head.StoreID != c.log.StoreID() || head.Offset < c.log.Start() || head.Offset > c.log.Manifest.Durable() {
		return nil, fmt.Errorf("the checkpoint, at log offset %d, is not inside this log", head.Offset)
	}
	read := &checkpoint{checkpointHead: head, timerCounts: map[uint32]PendingCount{}}
	for range head.Topics {
		var t checkpointTopic
		if err := decoder.Decode(&t); err != nil {
			return nil, err
		}
		queues := make([]queue.State, t.Queues)
		for id := range queues {
			if err := decoder.Decode(&queues[id]); err != nil {
				return nil, err
			}
		}
		read.topics = append(read.topics, topicCopy{id: t.ID, spec: topicSpec{t.Name, t.Queues, t.Settings}, restored: queues})
		if t.Timers != (PendingCount{}) {
			read.timerCounts[t.ID] = t.Timers
		}
	}
	return read, nil
}

// dropCheckpointBeyond durably removes the checkpoint, unless it is sound and at or below a log offset.
func dropCheckpointBeyond(c *core, offset int64) error {
	if head, _, err := readCheckpointHead(c); err != nil || head.Offset > offset {
		if err := c.disk.RemoveAll(checkpointPath(c.dir)); err != nil {
			return err
		}
	}
	return c.disk.SyncDir(c.dir)
}
