package engine_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

func (f *fixture) oldest() int64 {
	oldest, _, err := f.queues[0].Bounds(f.t.Context())
	must(f.t, err)
	return oldest
}

func TestRetentionBySizeReusesSegmentsAndSaysSo(t *testing.T) {
	var logged bytes.Buffer
	f := newFixture(t, engine.Options{RetentionSize: 1 << 20, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	quiet, err := f.CreateTopic(t.Context(), "quiet", 1)
	must(t, err)
	q, _ := quiet.Queue(0)
	_, err = q.Append(t.Context(), engine.Message{}, engine.Message{})
	must(t, err)
	first, err := os.Open(f.dir + "/commitlog/00000000000000000000") // held, so that its inode's number is not recycled
	must(t, err)
	defer func() { _ = first.Close() }()
	f.fill(0, 3000)
	f.close()

	if info, err := first.Stat(); err != nil || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		t.Errorf("the first segment's file was not reused (%v)", err)
	}
	if files := f.files("commitlog"); len(files) > 4 || !strings.Contains(logged.String(), "before their retention age") {
		t.Errorf("the log is %v, and the store said:\n%s", files, &logged)
	}
	f.removeDerivedFiles()
	f.open()
	var records engine.Records
	wantError(t, f.queues[0].Read(t.Context(), 0, engine.ReadOptions{}, &records), engine.ErrOutOfRange, "")
	if missing := f.expect(3000); missing != nil || records.Next() != f.oldest() || f.oldest() < 2500 || f.query(engine.KeyQuery{Key: label(0, 1)}) != nil {
		t.Errorf("the queue starts at %d, a reader is sent to %d, and %v are missing", f.oldest(), records.Next(), missing)
	}
	quiet, err = f.Topic("quiet")
	must(t, err)
	q, _ = quiet.Queue(0)
	if oldest, end, err := q.Bounds(t.Context()); oldest != 2 || end != 2 || err != nil {
		t.Errorf("a queue that retention emptied is %d to %d (%v)", oldest, end, err)
	}
}

func TestRetentionByAgeTrimsTheDerivedFilesToo(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 1000)
	f.close()
	oldIndex := f.files("index")[0]
	f.open().fill(1000, 1300)
	f.close()
	if f.open().oldest() != 0 {
		t.Fatal("young messages expired")
	}
	f.close()
	f.options.RetentionAge = time.Millisecond
	f.open()
	harness.Eventually(t, "the old files are gone", func() bool {
		segments, _ := os.ReadDir(f.dir + "/commitlog")
		_, err := os.Stat(oldIndex)
		return os.IsNotExist(err) && len(segments) <= 3 // the active one, the next, and a spare
	})
	if missing := f.expect(1300); missing != nil || f.oldest() < 1000 {
		t.Errorf("the queue starts at %d, and %v are missing", f.oldest(), missing)
	}
}
