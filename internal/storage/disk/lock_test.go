package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"golang.org/x/sys/unix"
)

// Byte-range locks behave on any file system as they do on NFS, where they are the only kind.
func TestAWritersLockAndAPinDoNotConflictOnNFS(t *testing.T) {
	synctest.Test(t, lockAndPinOnNFS) // the second writer waits out lockTimeout
}

func lockAndPinOnNFS(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "segment")
	check(os.WriteFile(path, nil, 0o600))
	d, _, err := Open(dir, PageCache)
	check(err)
	defer func() { check(d.Close()) }()
	lock := func() (*osFile, error) {
		f, err := osFS{PageCache}.open(path, Writable)
		check(err)
		return f, f.lockOn(unix.NFS_SUPER_MAGIC)
	}

	writer, err := lock()
	check(err)
	if d.Pinned(path) {
		t.Error("the writer's lock passes for a pin")
	}
	pinned, err := d.OpenPinned(path)
	check(err)
	second, err := lock()
	if !errors.Is(err, ErrLocked) {
		t.Errorf("a second writer got %v", err)
	}
	check(second.tryFlock()) // so the first holds none
	check(errors.Join(second.Close(), writer.Close()))

	writer, err = lock()
	check(err)
	if !d.Pinned(path) {
		t.Error("the pin is not seen")
	}
	check(errors.Join(writer.Close(), pinned.Close()))
}
