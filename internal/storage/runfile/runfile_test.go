package runfile

import (
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func TestRemoveUnknownKeepsTheKnownRunsAndNamesTheMissing(t *testing.T) {
	fs := simdisk.New(1).Boot()
	dir := NewDir(fs, "/runs")
	must(t, errors.Join(dir.Write(10, []byte("a")), dir.Write(20, []byte("b")), disk.ReplaceWith(fs, "/runs/other", nil)))
	missing, err := dir.RemoveUnknown([]int64{10, 30}, func() bool { return true })
	must(t, err)
	names, err := fs.List("/runs")
	must(t, err)
	if !slices.Equal(names, []string{disk.NumberedName(10)}) || !maps.Equal(missing, map[int64]bool{30: true}) {
		t.Errorf("the files are %v, and %v are missing", names, missing)
	}
}

func TestRetryRebuildsEachDamagedFileAndGivesUpOnOneThatStaysDamaged(t *testing.T) {
	const runs = 2 * maxRebuilds
	dir := NewDir(simdisk.New(1).Boot(), "/runs")
	rebuilds := 0
	err := Retry(func() (err error) {
		for first := int64(0); first <= runs && err == nil; first++ {
			err = dir.Read(first, first, func(f io.ReaderAt) error {
				if first == runs {
					return ErrChecksum
				}
				_, err := f.ReadAt(make([]byte, 1), 0)
				return err
			})
		}
		return err
	}, func(damaged *DamagedError) error {
		rebuilds++
		return dir.Write(damaged.FirstOffset, []byte("a"))
	})
	if damaged, ok := errors.AsType[*DamagedError](err); !ok || damaged.FirstOffset != runs || rebuilds != runs+maxRebuilds {
		t.Errorf("got %v after %d rebuilds", err, rebuilds)
	}
}
