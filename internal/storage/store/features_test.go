package store

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/lease"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

var writeGolden = flag.String("write-golden", "", "write a golden store with extended frames to this new directory")

var (
	goldenOptions = Options{SegmentSize: 64 << 10}
	goldenWindow  = []lease.Change{
		lease.Finish(0, 1),
		{Op: lease.Set, Range: lease.Range{From: 1, To: 2, Lease: lease.Lease{LeasedAt: 1000, Deadline: 2000, Attempts: 3}}},
		lease.Finish(2, 3),
		lease.Restart(3)[0],
	}
)

func writeExtendedStore(t *testing.T, dir string) {
	s, err := Open(dir, goldenOptions)
	must(t, err)
	topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
	must(t, err)
	q := topic.Queues()[0]
	_, err = q.Submit(t.Context(), slices.Repeat([]record.Message{{Body: []byte("b")}}, 4))
	must(t, err)
	timer := record.Message{Body: []byte("b"), Properties: record.AppendProperty(nil, record.PropertyUniqueKey, "u")}
	_, err = q.Schedule(t.Context(), &timer, time.Now().AddDate(100, 0, 0).UnixMilli())
	must(t, errors.Join(err, s.Sync(t.Context())))
	if s.Replication().IsExtended() {
		t.Error("a store without leases or recalls is extended")
	}
	_, err = s.Leases().Submit(t.Context(), "g", q, goldenWindow...)
	must(t, err)
	_, err = s.Timers().Recall(t.Context(), topic, []byte("u"), func(all []Timer) ([]Timer, error) { return all, nil })
	must(t, errors.Join(err, s.Close()))
}

// Each directory under testdata is a store that an earlier build wrote. None may ever be changed.
func TestGoldenStoresKeepTheirLeasesAndRecalls(t *testing.T) {
	if *writeGolden != "" {
		writeExtendedStore(t, *writeGolden)
	}
	stores, err := filepath.Glob("testdata/format-*")
	if len(stores) == 0 {
		t.Fatalf("there is no golden store (%v)", err)
	}
	fresh := t.TempDir()
	writeExtendedStore(t, fresh)
	for _, golden := range append(stores, fresh) {
		for _, lost := range []string{"", checkpointName, segment.ManifestName} {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(golden)))
			if lost != "" {
				must(t, os.Remove(filepath.Join(dir, lost)))
			}
			if lost == segment.ManifestName {
				_, err := Rebuild(t.Context(), dir, goldenOptions, nil)
				must(t, err)
			}
			s, err := Open(dir, goldenOptions)
			must(t, err)
			windows := s.Leases().Windows()
			timers, err := s.Timers().Find(t.Context(), s.Topics()[0], []byte("u"))
			if len(windows) != 1 || !slices.Equal(windows[0].Changes, goldenWindow) || len(timers) != 1 || timers[0].State != TimerRecalled || !s.Replication().IsExtended() {
				t.Errorf("%s without %q has the windows %v and the timers %v, and is extended: %v", golden, lost, windows, timers, s.Replication().IsExtended())
			}
			must(t, errors.Join(err, s.Close()))
		}
	}
}

func TestNoExtendedFrameIsWrittenWhileAReplicaCouldNotReadIt(t *testing.T) {
	options, tooOld := goldenOptions, errors.New("too old")
	options.AdmitExtended = func() error { return tooOld }
	s, err := Open(t.TempDir(), options)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
	must(t, err)
	_, leaseErr := s.Leases().Submit(t.Context(), "g", topic.Queues()[0], goldenWindow...)
	_, topicErr := s.Catalog().CreateTopic(t.Context(), record.PopRetryTopic("g", "t"), 1, nil)
	if !errors.Is(leaseErr, tooOld) || !errors.Is(topicErr, tooOld) || s.Replication().IsExtended() {
		t.Errorf("a lease got %v, and a retry topic %v", leaseErr, topicErr)
	}
}
