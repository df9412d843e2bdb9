package engine_test

import (
	"bytes"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/test/harness"
)

func eachSetting(t *testing.T, test func(*testing.T, engine.Options)) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		for _, mode := range modes {
			t.Run(string(mode), func(t *testing.T) {
				// With this interval, only a reader's own demand can bring a sync about.
				test(t, engine.Options{IO: engine.Backend(backend), Flush: mode, FlushInterval: time.Hour})
			})
		}
	})
}

func TestMessagesSurviveRolloverAndRestart(t *testing.T) {
	eachSetting(t, func(t *testing.T, options engine.Options) {
		f := newFixture(t, options)
		f.fill(0, 1000)
		f.expectAll(1000)
		if stats := f.Stats(); stats.Backend != options.IO || stats.TailReads == 0 || stats.MappedReads+stats.CachedReads == 0 || stats.UnsyncedBytes != 0 {
			t.Errorf("the tail and the backlog were not both read: %+v", stats)
		}
		f.close()
		f.options.SegmentSize *= 2
		if recovery := f.open().Recovery(); recovery.ReplayedBytes != 0 || recovery.TornBytes != 0 || recovery.Rebuilt {
			t.Errorf("after a clean stop: %+v", recovery)
		}
		f.expectAll(1000)
		if f.Stats().DirectReads == 0 {
			t.Errorf("the active segment was not read from the device: %+v", f.Stats())
		}
		f.fill(1000, 1500)
		f.expectAll(1500)
	})
}

func TestConcurrentProducersAndATailingConsumer(t *testing.T) {
	eachSetting(t, func(t *testing.T, options engine.Options) {
		const producers, each = 16, 50
		f := newFixture(t, options)
		ctx, q := t.Context(), f.queues[0]
		var acked [producers * each]string
		var running sync.WaitGroup
		for producer := range producers {
			running.Go(func() {
				for n := range int64(each) {
					offset, err := q.Append(ctx, numbered(producer, n))
					if err != nil {
						t.Error(err)
						return
					}
					acked[offset] = label(producer, n)
				}
			})
		}
		var seen []string
		var records engine.Records
		defer records.Release()
		for next := int64(0); next < producers*each; next = records.Next() {
			must(t, q.Wait(ctx, next))
			must(t, q.Read(ctx, next, engine.ReadOptions{}, &records))
			for r := range records.All() {
				seen = append(seen, r.Keys()[0])
			}
		}
		running.Wait()
		if !slices.Equal(seen, acked[:]) {
			t.Error("the consumer saw other messages than were acknowledged at those offsets")
		}
	})
}

func TestTheLargestMessages(t *testing.T) {
	f := newFixture(t, engine.Options{SegmentSize: 16 << 20})
	body := bytes.Repeat([]byte("0123456789abcdef"), 4<<20/16)
	for range 5 {
		_, err := f.queues[0].Append(t.Context(), engine.Message{Body: body}, engine.Message{})
		must(t, err)
	}
	f.close()
	f.open()
	var records engine.Records
	defer records.Release()
	for from := int64(0); from < 10; from = records.Next() {
		must(t, f.queues[0].Read(t.Context(), from, engine.ReadOptions{}, &records))
		for r := range records.All() {
			if want := body[:len(body)*int(1-r.Offset()%2)]; !bytes.Equal(r.Body(), want) || records.Len() != 1 {
				t.Fatalf("offset %d has %d bytes, among %d records", r.Offset(), len(r.Body()), records.Len())
			}
		}
	}
}

func TestBadInputStoresNothing(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx := t.Context()
	for _, c := range []struct {
		message engine.Message
		kind    error
		words   string
	}{
		{engine.Message{Body: make([]byte, 7<<20+1)}, engine.ErrTooLarge, "body"},
		{engine.Message{Body: make([]byte, 200<<10)}, engine.ErrTooLarge, "segment size"},
		{engine.Message{Tag: strings.Repeat("t", 32<<10)}, engine.ErrTooLarge, "properties"},
		{engine.Message{Tag: "a\x02b"}, engine.ErrInvalid, "tag"},
		{engine.Message{Keys: []string{"a b"}}, engine.ErrInvalid, "space"},
		{engine.Message{Properties: []engine.Property{{Name: "TAGS"}}}, engine.ErrInvalid, "TAGS"},
		{engine.Message{Properties: []engine.Property{{Name: "p", Value: "\x01"}}}, engine.ErrInvalid, "0x01"},
	} {
		_, err := f.queues[0].Append(ctx, numbered(0, 0), c.message)
		wantError(t, err, c.kind, c.words)
	}
	_, err := f.queues[0].Append(ctx)
	wantError(t, err, engine.ErrInvalid, "at least one")
	_, err = f.CreateTopic(ctx, "../escape", 1)
	wantError(t, err, engine.ErrInvalid, "illegal character")
	_, err = f.CreateTopic(ctx, "none", 0)
	wantError(t, err, engine.ErrInvalid, "queues")
	_, err = f.topic.Queue(fixtureQueues)
	wantError(t, err, engine.ErrNotFound, "queues 0 to 1")
	f.expect(0)

	for words, options := range map[string]engine.Options{
		"flush mode": {Flush: "often"}, "backend": {IO: "magic"}, "segment size": {SegmentSize: 1000}, "retention size": {RetentionSize: 1 << 30},
	} {
		_, err := engine.Open(filepath.Join(f.dir, "new"), options)
		wantError(t, err, engine.ErrInvalid, words)
	}
}

func TestReadOptions(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx, q := t.Context(), f.queues[0]
	for _, tag := range []string{"Aa", "BB", "中", "", "Aa"} { // the first two share a tag code
		_, err := q.Append(ctx, engine.Message{Body: make([]byte, 1000), Tag: tag})
		must(t, err)
	}
	var records engine.Records
	defer records.Release()
	for _, c := range []struct {
		options engine.ReadOptions
		want    []int64
		next    int64
	}{
		{engine.ReadOptions{MaxCount: 2}, []int64{0, 1}, 2},
		{engine.ReadOptions{MaxBytes: 1}, []int64{0}, 1},
		{engine.ReadOptions{MaxBytes: 3500}, []int64{0, 1, 2}, 3},
		{engine.ReadOptions{Tags: []string{"Aa", "中"}}, []int64{0, 2, 4}, 5},
		{engine.ReadOptions{Tags: []string{"absent"}}, nil, 5},
	} {
		must(t, q.Read(ctx, 0, c.options, &records))
		if !slices.Equal(offsetsOf(&records), c.want) || records.Next() != c.next {
			t.Errorf("%+v: got %v and next %d", c.options, offsetsOf(&records), records.Next())
		}
	}
	for from, nearest := range map[int64]int64{-1: 0, 6: 5} {
		wantError(t, q.Read(ctx, from, engine.ReadOptions{}, &records), engine.ErrOutOfRange, "between 0 and 5")
		if records.Next() != nearest {
			t.Errorf("from %d the nearest offset is not %d", from, records.Next())
		}
	}
}

func TestSearchAndQueryByTime(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx, q := t.Context(), f.queues[0]
	var times []time.Time
	var records engine.Records
	defer records.Release()
	for i := range 3 {
		time.Sleep(3 * time.Millisecond)
		offset, err := q.Append(ctx, engine.Message{Keys: []string{"k", "k"}}, engine.Message{Keys: []string{"other", "k"}})
		must(t, err)
		must(t, q.Read(ctx, offset, engine.ReadOptions{MaxCount: 1}, &records))
		for r := range records.All() {
			times = append(times, r.StoreTime())
		}
		if i == 1 { // the first two go to a file of the index, the last stays in memory
			f.close()
			q = f.open().queues[0]
		}
	}
	for at, want := range map[time.Time]int64{{}: 0, times[1]: 2, times[1].Add(time.Millisecond): 4, times[2].Add(time.Hour): 6} {
		if got, err := q.Search(ctx, at); err != nil || got != want {
			t.Errorf("search for %v: got %d, %v; want %d", at, got, err, want)
		}
	}
	for query, want := range map[engine.KeyQuery][]int64{
		{Key: "k"}:                               {5, 4, 3, 2, 1, 0},
		{Key: "k", MaxCount: 3}:                  {5, 4, 3},
		{Key: "k", From: times[1], To: times[1]}: {3, 2},
		{Key: "other", From: times[1]}:           {5, 3},
		{Key: "K"}:                               nil,
	} {
		if got := f.query(query); !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", query, got, want)
		}
	}
}

func TestReadAtTakesOnlyRealOffsets(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx, q := t.Context(), f.queues[0]
	f.fill(0, 1)
	// The second body is a copy of the log so far, frame headers and all.
	path, _ := f.locate(0, 0)
	_, err := q.Append(ctx, engine.Message{Body: []byte(harness.Files(t, f.dir)[path][4096:5000]), Properties: []engine.Property{{Name: "p", Value: "v"}}})
	must(t, err)
	var records engine.Records
	defer records.Release()
	var found []string
	for logOffset := int64(4000); logOffset < 6000; logOffset++ {
		if err := f.ReadAt(ctx, logOffset, &records); err != nil {
			wantError(t, err, engine.ErrNotFound, "no message")
		}
		for r := range records.All() {
			found = append(found, r.Topic()+label(r.Queue(), r.Offset())+maps.Collect(r.Properties())["p"])
		}
	}
	if want := []string{"t<0/0>", "t<1/0>", "t<0/1>v"}; !slices.Equal(found, want) {
		t.Errorf("found %v, want %v", found, want)
	}
}

func TestADeletedTopicDoesNotReturnUnderItsName(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx, old := t.Context(), f.queues[0]
	f.fill(0, 50)
	waited := make(chan error)
	go func() { waited <- old.Wait(ctx, 50) }()
	must(t, f.DeleteTopic(ctx, "t"))
	wantError(t, <-waited, engine.ErrNotFound, "deleted")
	_, err := f.CreateTopic(ctx, "t", 1)
	must(t, err)
	_, err = old.Append(ctx, numbered(0, 0))
	wantError(t, err, engine.ErrNotFound, "deleted")
	f.close()
	f.open().expect(0)
	if f.query(engine.KeyQuery{Key: label(0, 1)}) != nil || len(f.Topics()) != 1 {
		t.Error("the old topic's messages are found under the new one")
	}
}

func TestHeldRecordsDelayNothingAndStayValid(t *testing.T) {
	f := newFixture(t, engine.Options{RetentionSize: 1 << 20})
	held := make([]engine.Records, 40)
	for i := range held {
		from := int64(i) * 100
		f.fill(from, from+100)
		// Every other read reaches back beyond the buffer, into a segment that will be reused.
		oldest, _, err := f.queues[0].Bounds(t.Context())
		must(t, err)
		if err := f.queues[0].Read(t.Context(), []int64{from + 90, oldest}[i%2], engine.ReadOptions{}, &held[i]); err != nil {
			wantError(t, err, engine.ErrOutOfRange, "") // retention was quicker
		}
	}
	f.close()
	checked := 0
	for i := range held {
		for r := range held[i].All() {
			checked++
			if !bytes.Equal(r.Body(), numbered(0, r.Offset()).Body) {
				t.Fatalf("a held record changed to %.20q", r.Body())
			}
		}
		held[i].Release()
	}
	if checked < 200 {
		t.Errorf("only %d records were held", checked)
	}
}

func TestOneProcessAtATimeAndNothingAfterClose(t *testing.T) {
	f := newFixture(t, engine.Options{})
	ctx, s, q := t.Context(), f.Store, f.queues[0]
	_, err := engine.Open(f.dir, f.options)
	wantError(t, err, engine.ErrLocked, f.dir)

	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	wantError(t, q.Wait(brief, 0), context.DeadlineExceeded, "")
	waited := make(chan error)
	go func() { waited <- q.Wait(ctx, 0) }()
	f.close()
	_, err = q.Append(ctx, engine.Message{})
	for _, err := range []error{<-waited, err, q.Read(ctx, 0, engine.ReadOptions{}, new(engine.Records)), s.Close()} {
		wantError(t, err, engine.ErrClosed, "")
	}
}

func TestAnotherModuleCanImportIt(t *testing.T) {
	root, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":  "module example.com/app\ngo 1.26.0\n",
		"go.work": "go 1.26.0\nuse .\nuse \"" + root + "\"\n",
		"main.go": `package main
import ("context"; "fmt"; "github.com/uringmq/uringmq/engine")
func main() {
	s, err := engine.Open("data", engine.Options{Flush: engine.FlushAsync, SegmentSize: 1 << 20, AllowVolatile: true})
	if err != nil { panic(err) }
	topic, _ := s.CreateTopic(context.Background(), "t", 3)
	fmt.Println(topic.Queues(), s.Close())
}`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run := exec.CommandContext(t.Context(), "go", "run", ".")
	run.Dir = dir
	if output, err := run.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "3 <nil>\n") {
		t.Errorf("%v: %s", err, output)
	}
}
