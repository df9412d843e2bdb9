package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/engine"
)

// story reads queue 0 to its end, and lists the offsets that it gets, with those reported lost in brackets.
func (f *fixture) story(from int64, options engine.ReadOptions) string {
	f.t.Helper()
	var records engine.Records
	defer records.Release()
	_, end, err := f.queues[0].Bounds(f.t.Context())
	must(f.t, err)
	var told []string
	for ; from < end; from = records.Next() {
		if err := f.queues[0].Read(f.t.Context(), from, options, &records); errors.Is(err, engine.ErrDamaged) {
			told = append(told, fmt.Sprintf("[%d]", records.Next()-1))
		} else {
			must(f.t, err)
		}
		for _, offset := range offsetsOf(&records) {
			told = append(told, fmt.Sprint(offset))
		}
	}
	return strings.Join(told, " ")
}

// spoil changes a byte of a message of queue 0, at a distance from its body.
func (f *fixture) spoil(offset, distance int64) {
	path, body := f.locate(0, offset)
	f.flip(path, body+distance)
}

// eachRecovery runs a test on the derived files as they are, and on ones that were rebuilt after the damage.
func eachRecovery(t *testing.T, test func(t *testing.T, lose func(*fixture))) {
	for name, lose := range map[string]func(*fixture){
		"derived files kept": func(*fixture) {},
		"log replayed":       (*fixture).removeDerivedFiles,
		"replayed twice":     func(f *fixture) { f.removeDerivedFiles(); f.open().close() },
		"queue repaired":     func(f *fixture) { must(f.t, os.RemoveAll(f.dir+"/consumequeue")) },
	} {
		t.Run(name, func(t *testing.T) { test(t, lose) })
	}
}

func TestAReaderIsToldOfEachLostMessageAndCanGoOn(t *testing.T) {
	eachRecovery(t, func(t *testing.T, lose func(*fixture)) {
		for _, distance := range []int64{1, 5 - bodyAt} { // in the body, and in the frame's header
			f := newFixture(t, engine.Options{})
			f.fill(0, 5)
			var records engine.Records
			must(t, f.queues[0].Read(t.Context(), 2, engine.ReadOptions{MaxCount: 1}, &records))
			logOffset := slices.Collect(records.All())[0].LogOffset()
			records.Release()
			f.close()
			f.spoil(2, distance)
			f.spoil(4, distance)
			lose(f)
			f.open()

			if got := f.story(0, engine.ReadOptions{}); got != "0 1 [2] 3 [4]" {
				t.Errorf("the reader got %s", got)
			}
			if got := f.story(0, engine.ReadOptions{Tags: []string{"even"}}); got != "0 [2] [4]" {
				t.Errorf("the reader of a tag got %s", got)
			}
			wantError(t, f.ReadAt(t.Context(), logOffset, &records), engine.ErrDamaged, fmt.Sprint(logOffset))
			wantError(t, f.ReadAt(t.Context(), logOffset-1, &records), engine.ErrNotFound, "no message")
			if stats := f.Stats(); stats.DamagedReads != 5 || stats.DamagedRanges == 0 {
				t.Errorf("the figures are %+v", stats)
			}
		}
	})
}

func TestTheGapsOfAnImportAreNoDamage(t *testing.T) {
	eachRecovery(t, func(t *testing.T, lose func(*fixture)) {
		f := importedFixture(t, 9, map[int64]bool{1: true, 2: true, 6: true, 8: true})
		f.spoil(4, 1)
		lose(f)
		if got := f.open().story(0, engine.ReadOptions{}); got != "0 3 [4] 5 7" {
			t.Errorf("the reader got %s", got)
		}
	})
}

func TestAQueryIsToldOfDamageAndGetsTheRest(t *testing.T) {
	f := newFixture(t, engine.Options{})
	for offset := range int64(3) {
		_, err := f.queues[0].Append(t.Context(), engine.Message{Body: []byte(label(0, offset)), Keys: []string{"k"}})
		must(t, err)
	}
	f.close()
	f.spoil(1, 1)
	var records engine.Records
	defer records.Release()
	wantError(t, f.open().topic.Query(t.Context(), engine.KeyQuery{Key: "k"}, &records), engine.ErrDamaged, "1 cannot be read")
	if got := offsetsOf(&records); !slices.Equal(got, []int64{2, 0}) || f.Stats().DamagedReads != 1 {
		t.Errorf("got the offsets %v, and %+v", got, f.Stats())
	}
}

func TestDamageAtOpenIsLoggedByDefault(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 5)
	f.close()
	f.spoil(2, 1)
	f.removeDerivedFiles()
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged) // which slog.Default writes to
	f.options.Logger = nil
	ranges := f.open().Stats().DamagedRanges
	f.close()
	if text := logged.String(); ranges != 1 || !strings.Contains(text, "lost to damage") || strings.Contains(text, "INFO") {
		t.Errorf("%d ranges are counted, and the log is:\n%s", ranges, text)
	}
}
