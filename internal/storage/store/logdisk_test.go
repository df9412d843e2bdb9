package store

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/test/harness"
)

func TestTheBackendIsChosenOnTheLogsDisk(t *testing.T) {
	plain, apart, memory := t.TempDir(), t.TempDir(), harness.MemoryDir(t)
	var own, other syscall.Stat_t
	must(t, syscall.Stat(apart, &own))
	must(t, syscall.Stat(memory, &other))
	if own.Dev == other.Dev {
		t.Skip("the temporary directory is on the same file system as the one in memory")
	}
	must(t, os.Mkdir(LogDir(plain), 0o750))
	must(t, os.Symlink(memory, LogDir(apart)))
	for dir, want := range map[string]string{plain: plain, apart: LogDir(apart), memory: memory} {
		if got := dirOnLogDisk(dir); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// fullDir is a file system that has no room for new files in one directory.
type fullDir struct {
	disk.FS
	dir string
}

func (f *fullDir) Open(path string, mode disk.OpenMode) (disk.File, error) {
	if filepath.Dir(path) == f.dir && mode&disk.Create == disk.Create {
		return nil, syscall.ENOSPC
	}
	return f.FS.Open(path, mode)
}

func TestSpaceIsProbedOnTheLogsDisk(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(LogDir(dir), 0o750))
	host, _, err := disk.Open(dir, disk.PageCache)
	must(t, err)
	defer func() { must(t, host.Close()) }()
	for full, want := range map[string]bool{LogDir(dir): false, dir: true} {
		files := SideFiles{&core{dir: dir, disk: &disk.Disk{FS: &fullDir{host.FS, full}}}}
		if got := files.HasSpace(); got != want {
			t.Errorf("with %s full, HasSpace is %v", full, got)
		}
	}
	if left := harness.Files(t, dir); len(left) > 0 {
		t.Errorf("the probes left %d files", len(left))
	}
}
