package engine_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	must  = harness.Must
	modes = []engine.FlushMode{engine.FlushSync, engine.FlushAsync, engine.FlushMemory}
)

const fixtureQueues = 2

// A fixture is a store with small segments and a small buffer, and one topic.
type fixture struct {
	*engine.Store
	t       testing.TB
	dir     string
	options engine.Options
	topic   *engine.Topic
	queues  []*engine.Queue
}

func newFixture(t testing.TB, options engine.Options) *fixture {
	if options.SegmentSize == 0 {
		options.SegmentSize, options.BufferSize = 256<<10, 1
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	f := &fixture{t: t, dir: t.TempDir(), options: options}
	t.Cleanup(func() {
		if f.Store != nil {
			f.close()
		}
	})
	return f.open()
}

func (f *fixture) open() *fixture {
	f.t.Helper()
	f.options.AllowVolatile = true // the temporary directory may be on tmpfs
	var err error
	f.Store, err = engine.Open(f.dir, f.options)
	must(f.t, err)
	f.topic, err = f.CreateTopic(f.t.Context(), "t", fixtureQueues)
	must(f.t, err)
	f.queues = make([]*engine.Queue, fixtureQueues)
	for id := range f.queues {
		f.queues[id], err = f.topic.Queue(id)
		must(f.t, err)
	}
	return f
}

func (f *fixture) close() {
	f.t.Helper()
	s := f.Store
	f.Store = nil
	must(f.t, s.Close())
}

func label(queue int, offset int64) string { return fmt.Sprintf("<%d/%d>", queue, offset) }

// numbered is the message that belongs at an offset. Its body starts with its label, which is also its key.
func numbered(queue int, offset int64) engine.Message {
	body := label(queue, offset) + strings.Repeat("x", int(offset%7)*300)
	return engine.Message{Body: []byte(body), Tag: []string{"even", "奇"}[offset%2], Keys: []string{label(queue, offset)}}
}

// fill appends the numbered messages [from, to) to every queue.
func (f *fixture) fill(from, to int64) {
	f.t.Helper()
	for offset := from; offset < to; offset++ {
		for id, q := range f.queues {
			ticket, err := q.Submit(f.t.Context(), numbered(id, offset))
			must(f.t, err)
			if ticket.Offset() != offset {
				f.t.Fatalf("got offset %d, want %d", ticket.Offset(), offset)
			}
			if offset%25 == 0 || offset == to-1 {
				must(f.t, f.Await(f.t.Context(), ticket))
			}
		}
	}
}

// expect checks that every queue holds the numbered messages below end, from
// its oldest on, and returns the labels of those that it steps over.
func (f *fixture) expect(end int64) (missing []string) {
	f.t.Helper()
	var records engine.Records
	defer records.Release()
	for id, q := range f.queues {
		oldest, last, err := q.Bounds(f.t.Context())
		must(f.t, err)
		if last != end {
			f.t.Fatalf("queue %d ends at %d, want %d", id, last, end)
		}
		found := map[int64]bool{}
		for from := oldest; from < end; from = records.Next() {
			if err := q.Read(f.t.Context(), from, engine.ReadOptions{}, &records); !errors.Is(err, engine.ErrDamaged) {
				must(f.t, err)
			}
			for r := range records.All() {
				if want := numbered(id, r.Offset()); !bytes.Equal(r.Body(), want.Body) || r.Tag() != want.Tag || !slices.Equal(r.Keys(), want.Keys) {
					f.t.Fatalf("%s holds %.20q", label(id, r.Offset()), r.Body())
				}
				found[r.Offset()] = true
			}
		}
		for offset := oldest; offset < end; offset++ {
			if !found[offset] {
				missing = append(missing, label(id, offset))
			}
		}
	}
	return missing
}

func (f *fixture) expectAll(end int64) {
	f.t.Helper()
	if f.expect(end) != nil {
		f.t.Fatalf("missing: %v", f.expect(end))
	}
	for _, offset := range []int64{end / 2, end - 1} {
		if got := f.query(engine.KeyQuery{Key: label(1, offset)}); !slices.Equal(got, []int64{offset}) {
			f.t.Fatalf("a query for %s found the offsets %v", label(1, offset), got)
		}
	}
}

func (f *fixture) query(query engine.KeyQuery) (offsets []int64) {
	f.t.Helper()
	var records engine.Records
	defer records.Release()
	if err := f.topic.Query(f.t.Context(), query, &records); !errors.Is(err, engine.ErrDamaged) {
		must(f.t, err)
	}
	return offsetsOf(&records)
}

func offsetsOf(records *engine.Records) (offsets []int64) {
	for r := range records.All() {
		offsets = append(offsets, r.Offset())
	}
	return offsets
}

// files lists the store's files whose paths contain part.
func (f *fixture) files(part string) []string {
	paths := slices.Sorted(maps.Keys(harness.Files(f.t, f.dir)))
	return slices.DeleteFunc(paths, func(path string) bool { return !strings.Contains(path[len(f.dir):], part) })
}

// locate finds where a numbered message's body is in the log.
func (f *fixture) locate(queue int, offset int64) (path string, position int64) {
	for path, data := range harness.Files(f.t, f.dir+"/commitlog") {
		if i := strings.Index(data, label(queue, offset)); i >= 0 {
			return path, int64(i)
		}
	}
	f.t.Fatalf("%s is not in the log", label(queue, offset))
	return "", 0
}

func wantError(t testing.TB, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q, mentioning %q", err, kind, words)
	}
}
