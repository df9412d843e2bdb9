package rocketstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sort"
	"strconv"

	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	entrySize = 20
	// entriesAhead is what each queue keeps in memory.
	entriesAhead = 128 * entrySize
	// blankSize marks the entries before a queue's first, in a file that was begun in the middle.
	blankSize = math.MaxInt32
	// maxExtAddress is the highest tag code that stands for an address in consumequeue_ext.
	maxExtAddress = math.MinInt32 - 1
)

var be = binary.BigEndian

type entry struct {
	logOffset int64
	size      int
	// tagCode is the time of delivery in the queues of delayed messages.
	tagCode int64
}

// A queue is one of RocketMQ's consume queues, with the import's position in it.
type queue struct {
	topic   string
	id      int
	fileSet *fileSet
	// The offsets from first to end have not expired.
	first, end int64
	// head is the entry at the offset next.
	next int64
	head entry

	// target is nil unless its messages are copied as they are.
	target *store.Queue
	// ext is opened when an entry first points there.
	ext *fileSet
}

func (q *queue) entry(offset int64, ahead int) (entry, error) {
	b, err := q.fileSet.read(offset*entrySize, entrySize, ahead)
	if err != nil {
		return entry{}, fmt.Errorf("entry %d of queue %d of topic %s: %w", offset, q.id, q.topic, err)
	}
	return entry{int64(be.Uint64(b)), int(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))}, nil
}

// search returns the first offset from start to end whose entry is beyond, or else end.
func (q *queue) search(start, end int64, beyond func(entry) bool) (offset int64, failure error) {
	found := sort.Search(int(end-start), func(i int) bool {
		e, err := q.entry(start+int64(i), 0)
		failure = cmp.Or(failure, err)
		return beyond(e)
	})
	return start + int64(found), failure
}

func openQueue(dir, topic string, id int, logStart int64) (q *queue, err error) {
	q = &queue{topic: topic, id: id}
	if q.fileSet, err = openFileSet(dir); err != nil {
		return nil, err
	}
	start, end := q.fileSet.bounds()
	if q.end, err = q.search(start/entrySize, end/entrySize, func(e entry) bool { return e.size == 0 }); err != nil {
		return nil, err
	}
	q.first, err = q.search(start/entrySize, q.end, func(e entry) bool { return e.size != blankSize && e.logOffset >= logStart })
	q.next = q.first
	if err == nil && q.first < q.end {
		q.head, err = q.entry(q.first, 0)
	}
	return q, err
}

// openQueues returns each topic's queues, by id.
func openQueues(root string, logStart int64) (map[string]map[int]*queue, error) {
	root = filepath.Join(root, "consumequeue")
	names, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all, count := map[string]map[int]*queue{}, 0
	for _, name := range names {
		if name.Type().IsRegular() {
			continue
		}
		topic := name.Name()
		ids, err := os.ReadDir(filepath.Join(root, topic))
		if err != nil {
			return nil, err
		}
		all[topic] = map[int]*queue{}
		for _, name := range ids {
			id, err := strconv.Atoi(name.Name())
			if err != nil || id < 0 { // RocketMQ passes over it too
				continue
			}
			count++
			if count > store.MaxQueues {
				return nil, fmt.Errorf("%s has more queues than the limit of %d", root, store.MaxQueues)
			}
			if all[topic][id], err = openQueue(filepath.Join(root, topic, name.Name()), topic, id, logStart); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// headCode is the head's tag code, which a broker with enableConsumeQueueExt keeps in another file.
func (q *queue) headCode(root string) (code int64, err error) {
	if q.head.tagCode > maxExtAddress {
		return q.head.tagCode, nil
	}
	dir := filepath.Join(root, "consumequeue_ext", q.topic, strconv.Itoa(q.id))
	if q.ext == nil {
		if q.ext, err = openFileSet(dir); err != nil {
			return 0, err
		}
	}
	unit, err := q.ext.read(q.head.tagCode&math.MaxInt64, 2+8, entriesAhead)
	if err != nil {
		return 0, fmt.Errorf("entry %d in %s: %w", q.next, dir, err)
	}
	return int64(be.Uint64(unit[2:])), nil
}

// A merge is a heap of queues, with the one whose head is earliest in the log on top.
type merge []*queue

func (m merge) Len() int           { return len(m) }
func (m merge) Less(i, j int) bool { return m[i].head.logOffset < m[j].head.logOffset }
func (m merge) Swap(i, j int)      { m[i], m[j] = m[j], m[i] }
func (m *merge) Push(q any)        { *m = append(*m, q.(*queue)) }

func (m *merge) Pop() any {
	q := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return q
}
