package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeDurableDir makes a directory on the real file system, and fsyncs the parent of each one that
// it makes: a power cut that took a store's own name would take every message with it.
func MakeDurableDir(dir string, mode fs.FileMode) error {
	dir = filepath.Clean(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MakeDurableDir(parent, mode); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	return SyncDir(parent)
}

// SyncDir fsyncs a directory on the real file system.
func SyncDir(dir string) error { return osFS{}.SyncDir(dir) }
