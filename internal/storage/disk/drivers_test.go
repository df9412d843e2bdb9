package disk

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/uringmq/uringmq/uring"
)

func TestABufferedWriteStaysOffTheRing(t *testing.T) {
	files := osFS{Uring}
	driver, err := files.NewDriver(writeDepth)
	if errors.Is(err, uring.ErrUnavailable) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	err = With(files, filepath.Join(t.TempDir(), "file"), Create, func(f File) error {
		added := driver.Add(Op{Kind: Write, File: f, Buf: make([]byte, BlockSize)}, 7)
		if driver.(*ringDriver).ring.Pending() > 0 {
			t.Error("the ring has the write")
		}
		results, err := driver.Finish(nil)
		if !slices.Equal(results, []Result{{Tag: 7, N: BlockSize}}) {
			t.Errorf("got %v", results)
		}
		return errors.Join(added, err)
	})
	if err := errors.Join(err, driver.Close()); err != nil {
		t.Fatal(err)
	}
}
