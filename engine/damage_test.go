package engine_test

import (
	"bytes"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

// bodyAt is where the body starts in a message's frame.
const bodyAt = 16 + 88

func (f *fixture) flip(path string, position int64) {
	data, err := os.ReadFile(path)
	must(f.t, err)
	harness.Patch(f.t, path, position, []byte{^data[position]})
}

func (f *fixture) verify() engine.Report {
	report, err := engine.Verify(f.t.Context(), f.dir)
	must(f.t, err)
	return report
}

func (f *fixture) removeDerivedFiles() { must(f.t, os.Remove(filepath.Join(f.dir, "checkpoint"))) }

func TestAChangedByteAnywhereInARecordIsNeverServed(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 300)
	f.close()
	// Offset 7 is in a sealed segment, and 294 in the active one. Both are short.
	for _, offset := range []int64{7, 294} {
		path, body := f.locate(0, offset)
		size := int64(bodyAt + 2*len(label(0, offset)) + len(numbered(0, offset).Tag) + 16)
		for at := offset % 3; at < size; at += 1 + 2*(offset/294) {
			f.flip(path, body-bodyAt+at)
			want := []engine.Damage{{File: path, Offset: body - bodyAt, Length: size}}
			if report := f.verify(); !slices.Equal(report.Damage, want) || report.Messages != 599 {
				t.Fatalf("byte %d: got %+v, want %+v", at, report, want)
			}
			if at%2 == 0 {
				f.removeDerivedFiles()
			}
			if missing := f.open().expect(300); !slices.Equal(missing, []string{label(0, offset)}) || f.query(engine.KeyQuery{Key: missing[0]}) != nil {
				t.Fatalf("byte %d: the readers stepped over %v", at, missing)
			}
			f.close()
			f.flip(path, body-bodyAt+at)
			f.removeDerivedFiles()
			f.open().close()
		}
	}
}

func TestDamageCostsOnlyTheMessagesThatItTouches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 12 {
		var logged bytes.Buffer
		f := newFixture(t, engine.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		f.fill(0, 300)
		f.close()
		path, at := f.locate(0, random.Int64N(280))
		before := harness.Files(t, f.dir)[path]
		junk := make([]byte, min(1+random.Int64N(40_000), int64(len(before))-at))
		if random.IntN(2) == 0 {
			_, _ = rand.NewChaCha8([32]byte{}).Read(junk)
		}
		harness.Patch(t, path, at, junk)
		if random.IntN(2) == 0 {
			f.removeDerivedFiles()
		}
		touched := before[at : at+int64(len(junk))+bodyAt+10]
		missing := f.open().expect(300)
		for _, label := range missing {
			if !strings.Contains(touched, label) {
				t.Errorf("%s is missing, though its bytes are whole", label)
			}
		}
		f.fill(300, 310)
		f.close()
		if len(missing) == 0 || !strings.Contains(logged.String(), "file="+path+" offset=") || len(f.verify().Damage) == 0 {
			t.Errorf("missing %v, and the damage is not reported:\n%s", missing, &logged)
		}
	}
}

func TestDamagedHeadersCostNothing(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 300)
	f.close()
	segment, manifest := f.files("commitlog")[1], f.files("MANIFEST")[0]
	f.flip(segment, 20)
	f.flip(segment, 4096+30) // the first batch header
	f.flip(manifest, 60)
	if damage := f.verify().Damage; len(damage) != 3 || damage[0].File != manifest || damage[1].File != segment || damage[2].Offset != 4096 {
		t.Errorf("got %+v", damage)
	}
	f.removeDerivedFiles()
	f.open().expectAll(300)
}

func TestDerivedFilesAreRebuiltWithTheSameOffsets(t *testing.T) {
	harms := map[string]func(path string, size int64) error{
		"deleted": func(path string, _ int64) error { return os.Remove(path) },
		"emptied": func(path string, _ int64) error { return os.Truncate(path, 0) },
		"zeroed":  func(path string, size int64) error { return os.WriteFile(path, make([]byte, size), 0o600) },
		"changed": func(path string, size int64) error { harness.Patch(t, path, size-1, []byte{0x55}); return nil },
	}
	for name, harm := range harms {
		for _, part := range []string{"consumequeue/t/1", "consumequeue", "index", "checkpoint"} {
			t.Run(name+"/"+part, func(t *testing.T) {
				f := newFixture(t, engine.Options{})
				f.fill(0, 300)
				f.close()
				before, paths := harness.Files(t, f.dir), f.files(part)
				for _, path := range paths {
					must(t, harm(path, int64(len(before[path]))))
				}
				if report := f.verify(); len(report.Damage) > 0 || len(report.ViewDamage) != len(paths) && name+part != "deletedcheckpoint" {
					t.Errorf("after harm to %v: %+v", paths, report)
				}
				f.open().expectAll(300)
				f.close()
				for _, path := range f.files("consumequeue") {
					if harness.Files(t, f.dir)[path] != before[path] || len(before[path]) != 300*20 {
						t.Errorf("%s is not as it was", path)
					}
				}
			})
		}
	}
}

func TestQueueFilesHarmedUnderARunningStore(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 300)
	f.close()
	f.open().expectAll(300) // the files are mapped and checked now
	paths := f.files("consumequeue")
	must(t, os.Truncate(paths[0], 0))
	harness.Patch(t, paths[1], 20*100, []byte(harness.Files(t, f.dir)[paths[1]][:40]))
	f.expectAll(300)
	must(t, os.RemoveAll(filepath.Join(f.dir, "consumequeue")))
	f.fill(300, 400)
	f.close()
	f.open().expectAll(400)
}

func TestStoresThatMustBeRejectedUntouched(t *testing.T) {
	other := newFixture(t, engine.Options{})
	other.fill(0, 300)
	other.close()
	for _, c := range []struct {
		name  string
		harm  func(f *fixture, segment string) error
		kind  error
		words string
	}{
		{"a missing segment", func(_ *fixture, segment string) error { return os.Remove(segment) }, engine.ErrCorrupt, "00000000000000262144 is missing"},
		{"a short segment", func(_ *fixture, segment string) error { return os.Truncate(segment, 100<<10) }, engine.ErrCorrupt, "prepared with 262144"},
		{"a foreign segment", func(_ *fixture, segment string) error {
			return os.WriteFile(segment, []byte(harness.Files(t, other.dir)[other.files("commitlog")[1]]), 0o600)
		}, engine.ErrIncompatible, "another store"},
		{"no manifest", func(f *fixture, _ string) error { return os.Remove(f.files("MANIFEST")[0]) }, engine.ErrIncompatible, "rebuild"},
		{"an empty manifest", func(f *fixture, _ string) error { return os.Truncate(f.files("MANIFEST")[0], 0) }, engine.ErrCorrupt, "both copies"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, engine.Options{})
			f.fill(0, 300)
			f.close()
			must(t, c.harm(f, f.files("commitlog")[1]))
			before := harness.Files(t, f.dir)
			_, err := engine.Open(f.dir, f.options)
			wantError(t, err, c.kind, c.words)
			if !maps.Equal(before, harness.Files(t, f.dir)) {
				t.Error("the store was changed")
			}
		})
	}
}

// This is the remedy that docs/operations.md gives for a segment that is gone for good.
func TestAnEmptyFileStandsInForALostSegment(t *testing.T) {
	f := newFixture(t, engine.Options{})
	f.fill(0, 300)
	f.close()
	must(t, os.WriteFile(f.files("commitlog")[1], make([]byte, f.options.SegmentSize), 0o600))
	if missing := f.open().expect(300); len(missing) < 200 || len(missing) > 260 {
		t.Errorf("%d messages are missing", len(missing))
	}
}
