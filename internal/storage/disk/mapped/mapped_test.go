package mapped

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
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
