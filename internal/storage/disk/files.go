package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
)

// TempSuffix marks a file that is not finished. One that a crash left behind can be deleted.
const TempSuffix = ".tmp"

// NumberedName is the 20-digit name of the file that starts at n.
func NumberedName(n int64) string { return fmt.Sprintf("%020d", n) }

// ParseNumberedName reverses NumberedName.
func ParseNumberedName(name string) (int64, bool) {
	n, err := strconv.ParseUint(name, 10, 63)
	return int64(n), err == nil && len(name) == 20
}

// With opens a file for the length of one call.
func With(fs FS, path string, mode OpenMode, use func(File) error) error {
	f, err := fs.Open(path, mode)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// Size returns the size of the file at path.
func Size(fs FS, path string) (size int64, err error) {
	err = With(fs, path, 0, func(f File) error {
		size, err = f.Size()
		return err
	})
	return size, err
}

// ReadFile returns a whole file of at most limit bytes.
func ReadFile(fs FS, path string, limit int64) (data []byte, err error) {
	err = With(fs, path, 0, func(f File) error {
		size, err := f.Size()
		if err != nil {
			return err
		}
		if size > limit {
			return fmt.Errorf("%s has %d bytes, more than the limit of %d", path, size, limit)
		}
		data = make([]byte, size)
		_, err = f.ReadAt(data, 0)
		return err
	})
	return data, err
}

// Replace durably gives path new contents. A crash leaves the old or the new.
func Replace(fs FS, path string, write func(io.Writer) error) error {
	temp := path + TempSuffix
	err := With(fs, temp, Create, func(f File) error {
		w := bufio.NewWriterSize(&ThrottledWriter{File: f}, pieceSize)
		if err := write(w); err != nil {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		err = fs.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fs.RemoveAll(temp))
	}
	return fs.SyncDir(filepath.Dir(path))
}

// ReplaceWith is Replace for contents that are in memory.
func ReplaceWith(fs FS, path string, data []byte) error {
	return Replace(fs, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
