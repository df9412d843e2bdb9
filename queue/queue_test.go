package queue

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func newSet() *Set {
	return NewSet(simdisk.New(1).Boot(), "/", Limits{FileEntries: 10, FlushSize: 5 * EntrySize, Memory: 4 << 10}, wait.NewSignal())
}

func entryAt(offset int64) Entry {
	return Entry{LogOffset: 100 * offset, Size: 91, TagCode: -int32(offset)}
}

func flushAll(t *testing.T, s *Set) {
	for more := true; more; {
		var err error
		more, err = s.Flush()
		must(t, err)
	}
}

// filled returns a queue of 27 entries: in three files, and a tail of 2.
func filled(t *testing.T, s *Set) *Queue {
	q := s.Add("t", 0, State{})
	for offset := range int64(27) {
		q.Append(entryAt(offset))
		flushAll(t, s)
	}
	return q
}

func scanAll(t *testing.T, q *Queue, from, to int64) (gaps int, err error) {
	next := from
	err = q.Scan(from, to, func(offset int64, e Entry) bool {
		if e.IsGap() {
			gaps++
		} else if e != entryAt(next) || offset != next {
			t.Errorf("at %d: got %d, %+v", next, offset, e)
		}
		next++
		return true
	})
	if err == nil && next != to {
		t.Errorf("the scan ended at %d", next)
	}
	return gaps, err
}

func TestFilesHoldRocketMQsEntries(t *testing.T) {
	s := newSet()
	filled(t, s)
	data, err := disk.ReadFile(s.fs, "/consumequeue/t/0/00000000000000000200", 200)
	if want := "\x00\x00\x00\x00\x00\x00\x03\xe8\x00\x00\x00\x5b\xff\xff\xff\xff\xff\xff\xff\xf6"; err != nil || string(data[:EntrySize]) != want {
		t.Errorf("got %x, %v", data, err)
	}
}

func TestOldestFollowsTheLogsStart(t *testing.T) {
	s := newSet()
	q := filled(t, s)
	for _, c := range [][2]int64{{0, 0}, {1, 1}, {1000, 10}, {1450, 15}, {2600, 26}, {9999, 27}} {
		if more, err := s.Trim(c[0], s.Behind); more || err != nil {
			t.Fatalf("got %v, %v", more, err)
		}
		if oldest, err := q.Oldest(c[0]); err != nil || oldest != c[1] {
			t.Fatalf("with the log from %d: got %d, %v", c[0], oldest, err)
		}
		_, err := scanAll(t, q, c[1], 27)
		must(t, err)
	}
	if names, _ := s.fs.List(q.dir()); len(names) > 0 || !errors.Is(q.Scan(0, 1, nil), ErrTrimmed) {
		t.Errorf("the files %v are left", names)
	}
}

func TestTrimGoesRoundTheQueuesInSteps(t *testing.T) {
	s := newSet()
	for id := range 3 * trimStep {
		s.Add("t", id, State{})
	}
	// fill gives each queue that has no file one that has already expired.
	fill := func() (made int) {
		for _, q := range s.queues() {
			if len(q.files) == 0 {
				q.Append(entryAt(0))
				must(t, q.flush(false))
				made++
			}
		}
		return made
	}
	fill()
	for range 3 {
		more, err := s.Trim(1, s.Behind)
		if removed := fill(); !more || err != nil || removed != trimStep {
			t.Fatalf("a step removed %d files: %v, %v", removed, more, err)
		}
	}
	for _, q := range s.queues() {
		if names, _ := s.fs.List(q.dir()); len(names) != 1 || q.first() != 1 {
			t.Fatalf("queue %d starts at %d, with the files %v", q.id, q.first(), names)
		}
	}
}

func TestARepairLeavesGapsForLostRecords(t *testing.T) {
	s := newSet()
	q := filled(t, s)
	must(t, s.fs.RemoveAll(q.files[1].path))
	if _, err := scanAll(t, q, 0, 27); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	rebuilds, err := q.Check(0)
	must(t, err)
	if len(rebuilds) != 1 {
		t.Fatalf("%d files need rebuild", len(rebuilds))
	}
	for offset := range int64(27) {
		if offset != 13 && offset != 19 {
			must(t, rebuilds[0].Put(offset, entryAt(offset)))
		}
	}
	must(t, rebuilds[0].Commit())
	if gaps, err := scanAll(t, q, 0, 27); gaps != 2 || err != nil {
		t.Errorf("got %d gaps, %v", gaps, err)
	}
}

func TestMemoryIsBoundedAcrossQueues(t *testing.T) {
	s := newSet()
	var queues []*Queue
	for id := range 500 {
		queues = append(queues, s.Add("t", id, State{}))
	}
	for offset := range int64(3) {
		for _, q := range queues {
			q.Append(entryAt(offset))
		}
		overloaded := s.Overloaded()
		flushAll(t, s)
		if !overloaded || s.memory.Load() > s.limits.Memory {
			t.Fatalf("overloaded before the flush: %v; bytes after it: %d", overloaded, s.memory.Load())
		}
	}
	for _, q := range queues {
		_, err := scanAll(t, q, 0, 3)
		must(t, err)
	}
}

func TestNoSyncFindsThousandsOfChangedFiles(t *testing.T) {
	s := newSet()
	s.limits.Memory = 1 << 20
	for id := range 4 * maxSingleSyncs {
		q := s.Add("t", id, State{})
		for offset := range int64(5) {
			q.Append(entryAt(offset))
		}
	}
	flushAll(t, s)
	if s.manyUnsynced() || len(s.withTails()[0].files) != 1 {
		t.Errorf("%d files are left for the checkpoint's sync", len(s.unsyncedFiles))
	}
}

func TestAScanThatMustNotWaitEndsAtTheFirstColdWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 2*windowEntries + 100
		s := NewSet(simdisk.New(1).Boot(), "/", Limits{FileEntries: count, FlushSize: count * EntrySize, Memory: 1 << 20}, wait.NewSignal())
		q := s.Add("t", 0, State{})
		for offset := range int64(count) {
			q.Append(entryAt(offset))
		}
		flushAll(t, s)
		tries := func(want int, wantErr error) {
			t.Helper()
			got := 0
			if err := q.TryScan(10, count, func(int64, Entry) bool { got++; return true }); got != want || !errors.Is(err, wantErr) {
				t.Errorf("it saw %d entries and got %v, want %d and %v", got, err, want, wantErr)
			}
		}
		scans := func(to int64) {
			_, err := scanAll(t, q, 10, to)
			must(t, err)
		}
		tries(0, wait.ErrWouldBlock)
		scans(11)
		tries(windowEntries-10, wait.ErrWouldBlock)
		scans(count)
		tries(count-10, nil)
		time.Sleep(time.Second) // the simulated page cache keeps nothing
		tries(0, wait.ErrWouldBlock)
	})
}
