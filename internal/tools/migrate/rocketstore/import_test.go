package rocketstore_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/migrate/rocketstore"
	"github.com/uringmq/uringmq/test/harness"
)

// The stores here are made up, to be faulty. Package compat imports those that Apache's brokers write.

var must = harness.Must

const first = "00000000000000000000"

type source struct {
	t     *testing.T
	dir   string
	files map[string][]byte
}

func newSource(t *testing.T) *source {
	s := &source{t, t.TempDir(), map[string][]byte{
		"config/topics.json":         []byte(`{"topicConfigTable":{"t":{"topicName":"t","readQueueNums":2,"writeQueueNums":2,"perm":6}}}`),
		"config/consumerOffset.json": []byte(`{"offsetTable":{"t@g":{0:1}}}`),
	}}
	s.add(0, "a0")
	s.add(0, "a1")
	s.add(1, "b0")
	return s
}

func queueFile(id int) string { return fmt.Sprintf("consumequeue/t/%d/%s", id, first) }

func (s *source) add(queue int, body string) {
	host, log, entries := netip.MustParseAddrPort("127.0.0.1:1"), s.files["commitlog/"+first], s.files[queueFile(queue)]
	draft := record.Message{Body: []byte(body), BornHost: host, StoreHost: host}
	r := make([]byte, draft.Size("t"))
	draft.Encode(r, &record.Position{Topic: "t", QueueID: int32(queue), QueueOffset: int64(len(entries) / 20), LogOffset: int64(len(log)), StoreTime: 1})
	be := binary.BigEndian
	s.files["commitlog/"+first] = append(log, r...)
	s.files[queueFile(queue)] = be.AppendUint64(be.AppendUint32(be.AppendUint64(entries, uint64(len(log))), uint32(len(r))), 0)
}

func (s *source) importTo(ctx context.Context, dir string, allowLoss bool) (rocketstore.Report, error) {
	for name, data := range s.files {
		path := filepath.Join(s.dir, name)
		must(s.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
	}
	return rocketstore.Import(ctx, dir, rocketstore.Options{From: s.dir, AllowLoss: allowLoss, Store: store.Options{SegmentSize: 64 << 10}})
}

func expectUnfinished(t *testing.T, dir string) {
	if _, err := store.Open(dir, store.Options{}); err == nil || !strings.Contains(err.Error(), "uringmq import") {
		t.Fatalf("opening what a failed import left gave %v", err)
	}
}

func TestNothingIsLostWithoutConsent(t *testing.T) {
	for _, c := range []struct {
		words string
		harm  func(files map[string][]byte)
		kept  int64
	}{
		{"a queue's folder is missing", func(files map[string][]byte) { delete(files, queueFile(0)) }, 1},
		{"their queues do not list", func(files map[string][]byte) { delete(files, queueFile(1)) }, 2},
		{"topics.json does not list", func(files map[string][]byte) { files["config/topics.json"] = []byte(`{"topicConfigTable":{}}`) }, 0},
		{"fails its checksum", func(files map[string][]byte) { files["commitlog/"+first][88]++ }, 2},
		{"all consumer offsets", func(files map[string][]byte) { delete(files, "config/consumerOffset.json") }, 3},
	} {
		s, dir := newSource(t), t.TempDir()
		c.harm(s.files)
		if _, err := s.importTo(t.Context(), dir, false); !errors.Is(err, rocketstore.ErrLoss) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("got %v, want %q", err, c.words)
		}
		report, err := s.importTo(t.Context(), dir, true)
		must(t, err)
		if report.Messages != c.kept || !strings.Contains(fmt.Sprintf("%+v", report.Notes), "Lost:true") {
			t.Errorf("%s: got %+v", c.words, report)
		}
	}
}

func TestATopicThatWasMadeAgainKeepsOnlyItsNewMessages(t *testing.T) {
	s := newSource(t)
	delete(s.files, queueFile(0))
	delete(s.files, queueFile(1))
	s.add(1, "new")
	report, err := s.importTo(t.Context(), t.TempDir(), false)
	must(t, err)
	if report.Messages != 1 || len(report.Notes) != 1 || report.Notes[0].Count != 3 {
		t.Errorf("got %+v", report)
	}
}

func TestAnInterruptedImportOpensForNobodyAndCanRunAgain(t *testing.T) {
	s, dir := newSource(t), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.importTo(ctx, dir, false); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	expectUnfinished(t, dir)
	if report, err := s.importTo(t.Context(), dir, false); err != nil || report.Messages != 3 || report.Offsets != 1 {
		t.Errorf("got %+v, %v", report, err)
	}
}
