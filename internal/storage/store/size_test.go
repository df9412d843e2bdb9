package store

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// storeWithOffsets has 100 queues with a message each, in which each of the groups has offsets.
func storeWithOffsets(tb testing.TB, groups int) (*Store, *Topic) {
	s, err := Open("/", Options{Disk: simdisk.New(1).Boot().Disk(), SegmentSize: 16 << 20})
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	topic, err := s.Catalog().CreateTopic(tb.Context(), "t", 100, nil)
	must(tb, err)
	var offsets, listings []Change
	for _, q := range topic.Queues() {
		_, err := q.Submit(tb.Context(), []record.Message{{Body: []byte("b")}})
		must(tb, err)
		for g := range groups {
			offsets = append(offsets, Change{Key: q.OffsetKey(strconv.Itoa(g)), Value: "1"})
		}
	}
	for g := range groups {
		listings = append(listings, Change{Key: GroupKeyPrefix + strconv.Itoa(g), Value: "{}"})
	}
	change(tb, s, topic, offsets...)
	change(tb, s, nil, listings...)
	return s, topic
}

func change(tb testing.TB, s *Store, t *Topic, changes ...Change) {
	_, err := s.Catalog().ChangeState(tb.Context(), t, changes...)
	must(tb, err)
	must(tb, s.Sync(tb.Context()))
}

func TestACopyOfTheCatalogKeepsItsState(t *testing.T) {
	s, topic := storeWithOffsets(t, 1)
	var copied catalogCopy
	s.pipeline.Committer.WithApplyLock(func(int64) { copied = s.derived.catalog.copy() })
	key := topic.Queues()[0].OffsetKey("0")
	change(t, s, topic, Change{Key: key, Value: "2"})
	now := s.Catalog().State(topic)[key]
	must(t, s.Catalog().DeleteTopic(t.Context(), "t"))
	if got, _ := copied.state.get(topic.id, key); got != "1" || now != "2" {
		t.Errorf("the copy has %q, and the store had %q", got, now)
	}
}

func TestACopyOfTheCatalogKeepsItsTopicsAndEnds(t *testing.T) {
	simulate(t, Options{SegmentSize: 1 << 20}, func(r *rig) {
		copyNow := func() (copied catalogCopy) {
			r.pipeline.Committer.WithApplyLock(func(int64) { copied = r.derived.catalog.copy() })
			return copied
		}
		r.append(1, 1)
		before := copyNow()
		r.append(1, 1)
		_, err := r.Catalog().PutTopic(r.t.Context(), "t", 4, []byte("new"))
		must(r.t, err)
		grown := copyNow()
		must(r.t, r.Catalog().DeleteTopic(r.t.Context(), "t"))
		r.topic, err = r.Catalog().CreateTopic(r.t.Context(), "u", 5, nil) // It takes over the slots.
		must(r.t, err)
		r.append(2, 1)
		for want, copied := range map[string]catalogCopy{"t  [0 1 0]": before, "t new [0 2 0 0]": grown, "u  [0 0 1 0 0]": copyNow()} {
			topics := copied.topics()
			if got := fmt.Sprintf("%s %s %v", topics[0].spec.name, topics[0].spec.settings, topics[0].ends); got != want || len(topics) != 1 {
				r.t.Errorf("got %q of %d topics, want %q", got, len(topics), want)
			}
		}
		if slots := len(copyNow().ends); slots != 5 {
			r.t.Errorf("5 queues have %d slots", slots)
		}
	})
}

// BenchmarkCheckpointPause gives the time for which a checkpoint keeps batches from being applied.
func BenchmarkCheckpointPause(b *testing.B) {
	s, topic := storeWithOffsets(b, 2000)
	_, err := s.Catalog().CreateTopic(b.Context(), "wide", 100_000, nil)
	must(b, err)
	for range 100_000 {
		_, err := topic.Queues()[0].Prepare(b.Context(), &record.Message{}, 1)
		must(b, err)
	}
	must(b, s.Sync(b.Context()))
	for b.Loop() {
		s.pipeline.Committer.WithApplyLock(func(int64) {
			for _, structure := range s.derived.all {
				structure.checkpoint(new(checkpoint))
			}
		})
	}
}

func snapshot(s *Store) error {
	_, _, err := s.snapshotter.append(priorityLocked)
	return err
}

func TestOnlyRealChangesAreTaken(t *testing.T) {
	s, topic := storeWithOffsets(t, 2)
	s.Catalog().TakeChanges()
	key := topic.Queues()[0].OffsetKey("0")
	change(t, s, topic, Change{Key: key, Value: "2"}, Change{Key: key, Value: "3"})
	must(t, snapshot(s))
	if got := s.Catalog().TakeChanges(); got.TooMany || len(got.Topics) != 0 || len(got.State) != 1 || len(got.State[topic]) != 1 || got.State[topic][key].Value != "3" {
		t.Errorf("got %+v", got)
	}
	many := make([]Change, maxChanges+1)
	for i := range many {
		many[i].Key = strconv.Itoa(i)
	}
	change(t, s, nil, many...)
	if !s.Catalog().TakeChanges().TooMany || s.Catalog().TakeChanges().TooMany {
		t.Error("too many changes were not reported once")
	}
}

func TestOverdueGoesByTheTimeOfTheFirstCheck(t *testing.T) {
	s, topic := storeWithOffsets(t, 1)
	var want []int64
	for i := range int64(100) {
		checkAt := 1 + i*37%100
		receipt, err := topic.Queues()[0].Prepare(t.Context(), &record.Message{Body: []byte("b")}, checkAt)
		must(t, err)
		must(t, s.Await(t.Context(), receipt))
		if i%3 == 0 {
			_, err = s.Transactions().Settle(t.Context(), receipt.LogOffset, func(record.Record, *Queue) (Outcome, error) { return Outcome{Decided: true}, nil })
			must(t, err)
		} else if checkAt <= 40 {
			want = append(want, receipt.LogOffset)
		}
	}
	must(t, s.Sync(t.Context()))
	if got := s.Transactions().Overdue(40); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	must(t, s.Catalog().DeleteTopic(t.Context(), "t"))
	if got := s.Transactions().Overdue(math.MaxInt64); got != nil {
		t.Errorf("a deleted topic has left %v", got)
	}
}

// BenchmarkTenTimesTheState gives each task's time with 20,000 offsets, and how that grows with 200,000. Run it with -benchtime 1x.
func BenchmarkTenTimesTheState(b *testing.B) {
	usual, _ := storeWithOffsets(b, 200)
	large, _ := storeWithOffsets(b, 2000)
	for _, task := range []struct {
		name string
		run  func(*Store) error
	}{
		{"checkpoint", func(s *Store) error {
			captured, err := s.derived.capture(false)
			if err == nil {
				_, err = captured.write(s.disk, s.dir)
			}
			return err
		}},
		{"snapshot", snapshot},
		{"look for unread messages", func(s *Store) error {
			_, err := unreadBelow(s.derived.catalog, math.MaxInt64)
			return err
		}},
	} {
		b.Run(task.name, func(b *testing.B) {
			fastest := func(s *Store) float64 {
				least := math.Inf(1)
				for range 3 {
					began := time.Now()
					must(b, task.run(s))
					least = min(least, float64(time.Since(began)))
				}
				return least
			}
			took := fastest(usual)
			b.ReportMetric(took, "ns/op")
			b.ReportMetric(fastest(large)/took, "x-time")
		})
	}
}
