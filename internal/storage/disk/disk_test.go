package disk_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

// exercise writes and reads more operations than a queue is deep.
func exercise(t *testing.T, d *disk.Disk, path string) {
	const blocks, size = 200, 2 * disk.BlockSize
	written, read := disk.Aligned(blocks*size), disk.Aligned(blocks*size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(written)
	must(t, disk.With(d, path, disk.Create|disk.Direct, func(f disk.File) error {
		var writes []disk.Op
		for i := range blocks {
			kind := []disk.OpKind{disk.Write, disk.Write, disk.WriteDurable}[i%3]
			writes = append(writes, disk.Op{Kind: kind, File: f, Buf: written[i*size:][:size], Offset: int64(i * size)})
		}
		must(t, f.Allocate(blocks*size))
		d.Writes.Start(writes)
		return errors.Join(d.Writes.Wait(), d.Syncs.Do([]disk.Op{{Kind: disk.Sync, File: f}}))
	}))
	var reads []disk.Op
	for i := range blocks {
		reads = append(reads, disk.Op{Buf: read[i*size:][:size], Offset: int64(i * size)})
	}
	must(t, d.ReadBatch(path, reads))
	if !bytes.Equal(read, written) {
		t.Error("other bytes were read than were written")
	}
	if err := d.ReadBatch(path, []disk.Op{{Buf: read, Offset: size}}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a read beyond the end gave %v", err)
	}
	must(t, d.Close())
}

func TestBackends(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		dir := t.TempDir()
		d, fallback, err := disk.Open(dir, backend)
		must(t, err)
		if d.Backend() != backend || fallback != "" || len(harness.Files(t, dir)) > 0 {
			t.Errorf("got %s (%s), and the files %v", d.Backend(), fallback, harness.Files(t, dir))
		}
		exercise(t, d, filepath.Join(dir, "file"))
	})
}

func TestShortAndInterruptedTransfersAreFinished(t *testing.T) {
	device := simdisk.New(1)
	device.SetFaults(simdisk.Faults{Transient: 0.6})
	exercise(t, device.Boot().Disk(), "/file")
	if device.Counts().Transients == 0 {
		t.Error("nothing was interrupted")
	}
}

func TestFailuresNameTheFile(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EIO, syscall.EINTR} { // the second must not be tried for ever
		device := simdisk.New(1)
		d := device.Boot().Disk()
		f, err := d.Open("/file", disk.Create)
		must(t, err)
		device.SetFaults(simdisk.Faults{Hook: func(simdisk.Call) error { return errno }})
		err = d.Writes.Do([]disk.Op{{Kind: disk.Write, File: f, Buf: make([]byte, 10)}})
		if want := "write /file: " + errno.Error(); !errors.Is(err, errno) || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
