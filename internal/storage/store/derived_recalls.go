package store

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/storage/timerindex"
)

// A recall is a timer that must not be delivered. The checkpoint stores its fields by name.
type recall struct{ Due, Handle, LogOffset int64 }

func recallOf(e timerindex.Entry) recall { return recall{e.Due, e.Handle, e.LogOffset} }

func (r recall) before(other recall) bool {
	return cmp.Or(cmp.Compare(r.Due, other.Due), cmp.Compare(r.Handle, other.Handle)) < 0
}

// recallSet has the recalled timers that are still in the timer index, whose files never change.
// One leaves the set when a delivered watermark passes it, or when its frame has expired.
type recallSet struct {
	mu   sync.Mutex
	tree *btree.BTreeG[recall]
	// lowest is a lower bound on their log offsets.
	lowest int64
}

func newRecallSet() *recallSet {
	return &recallSet{tree: newTree(recall.before), lowest: math.MaxInt64}
}

// add reports whether the recall is new.
func (s *recallSet) add(r recall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lowest = min(s.lowest, r.LogOffset)
	_, known := s.tree.Set(r)
	return !known
}

func (s *recallSet) has(e timerindex.Entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.tree.Get(recallOf(e))
	return found
}

func (s *recallSet) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Len()
}

func (s *recallSet) copy() *btree.BTreeG[recall] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Copy()
}

// dropThrough follows a delivery. That has seen every timer recalled before it, so the key alone decides.
func (s *recallSet) dropThrough(key timerindex.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := recall{Due: key.Due, Handle: key.Handle}
	for r, ok := s.tree.Min(); ok && !last.before(r); r, ok = s.tree.Min() {
		s.tree.PopMin()
	}
}

// dropExpired walks a copy, since applying a batch needs the lock.
func (s *recallSet) dropExpired(logStart int64) {
	s.mu.Lock()
	if s.lowest >= logStart {
		s.mu.Unlock()
		return
	}
	copied := s.tree.Copy()
	s.lowest = logStart
	s.mu.Unlock()
	for r := range copied.Scan {
		if r.LogOffset < logStart {
			s.mu.Lock()
			s.tree.Delete(r)
			s.mu.Unlock()
		}
	}
}

const recallSize = 28

// recallFrames has the due time, the handle, the log offset and the payload's size of each timer.
func recallFrames(entries []timerindex.Entry) (frames []control) {
	for _, e := range entries {
		frames = extend(frames, kindRecall, e.Topic, func(b []byte) []byte {
			b = be.AppendUint64(be.AppendUint64(b, uint64(e.Due)), uint64(e.Handle))
			return be.AppendUint32(be.AppendUint64(b, uint64(e.LogOffset)), uint32(e.Size))
		})
	}
	return frames
}

func parseRecalls(topic uint32, b []byte) (entries []timerindex.Entry, err error) {
	if len(b)%recallSize != 0 {
		return nil, errShortPayload
	}
	for item := range slices.Chunk(b, recallSize) {
		key := timerindex.Key{Due: int64(be.Uint64(item)), Handle: int64(be.Uint64(item[8:]))}
		entries = append(entries, timerindex.Entry{Key: key, LogOffset: int64(be.Uint64(item[16:])), Size: int32(be.Uint32(item[24:])), Topic: topic})
	}
	return entries, nil
}
