package rocketstore_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/migrate/rocketstore"
)

func TestBodiesAreImportedUpToTheCeiling(t *testing.T) {
	s := newSource(t)
	s.add(0, strings.Repeat("x", 7<<20))
	s.add(1, strings.Repeat("x", 7<<20+1))
	for name, data := range s.files {
		path := filepath.Join(s.dir, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
	}
	options := rocketstore.Options{From: s.dir, AllowLoss: true, Store: store.Options{SegmentSize: 16 << 20}}
	report, err := rocketstore.Import(t.Context(), t.TempDir(), options)
	must(t, err)
	if report.Messages != 4 || report.Bytes < 7<<20 || len(report.Notes) != 1 || !report.Notes[0].Lost || report.Notes[0].Count != 1 {
		t.Errorf("got %+v", report)
	}
}
