package mapped

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/test/harness"
)

func TestAMappingOutlivesItsEvictionAndItsFaultsAreErrors(t *testing.T) {
	const size = 1 << 17
	dir := t.TempDir()
	d, _, err := disk.Open(dir, disk.PageCache)
	harness.Must(t, err)
	cache := NewCache(d, 1, size)
	defer cache.Close()
	var files []*File
	for _, name := range []string{"a", "b"} {
		harness.Must(t, os.WriteFile(filepath.Join(dir, name), bytes.Repeat([]byte(name), size), 0o600))
		f, err := cache.Acquire(filepath.Join(dir, name), size)
		harness.Must(t, err)
		defer f.Release()
		files = append(files, f)
	}
	count := 0
	read := func() { count = bytes.Count(files[0].Bytes(), []byte("a")) }
	if err := Guard(read); err != nil || count != size || cache.all.Len() != 1 {
		t.Errorf("read %d bytes with %d mappings cached: %v", count, cache.all.Len(), err)
	}
	harness.Must(t, os.Truncate(filepath.Join(dir, "a"), 0))
	if err := Guard(read); !errors.Is(err, ErrFault) {
		t.Errorf("reading a file that was cut gave %v", err)
	}
}

func TestTheCacheKeepsWhatIsUsedAgain(t *testing.T) {
	fs := simdisk.New(1).Boot()
	cache := NewCache(fs, 2, disk.BlockSize)
	defer cache.Close()
	for _, path := range []string{"/a", "/b", "/a", "/c"} {
		harness.Must(t, disk.With(fs, path, disk.Create, func(disk.File) error { return nil }))
		f, err := cache.Acquire(path, disk.BlockSize)
		harness.Must(t, err)
		f.Release()
	}
	for path, want := range map[string]bool{"/a": true, "/b": false, "/c": true} {
		f := cache.TryAcquire(path)
		if f != nil {
			f.Release()
		}
		if kept := f != nil; kept != want {
			t.Errorf("%s is kept: %v", path, kept)
		}
	}
}
