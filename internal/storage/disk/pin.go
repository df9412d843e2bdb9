package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A pin tells another process that a file must keep its contents, though it may be renamed
// or unlinked. It is an fcntl read lock, so it needs no write permission and ends
// with its holder. It covers a byte that File.Lock leaves free.

// OpenPinned opens a file on the real disk for direct reads, pinned until it is closed.
// It returns fs.ErrNotExist if the file lost its name before the pin held.
func (d *Disk) OpenPinned(path string) (File, error) {
	f, err := osFS{d.backend}.open(path, Direct)
	if err != nil {
		return nil, err
	}
	err = f.tryLockByte(unix.F_RDLCK, pinByte)
	held, heldErr := f.Stat()
	named, namedErr := os.Stat(path)
	err = errors.Join(err, heldErr, namedErr)
	if err == nil && !os.SameFile(held, named) {
		err = &fs.PathError{Op: "pin", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Pinned reports whether a file may be pinned. Rename the file first, so that nobody can pin it after the check.
func (d *Disk) Pinned(path string) bool {
	host, ok := d.FS.(osFS)
	if !ok {
		return false
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: pinByte, Len: 1}
	err := host.callOn(path, "fcntl", func(fd int) error {
		if unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) != nil {
			lock.Type = unix.F_UNLCK // where there are no such locks, nobody has one
		}
		return nil
	})
	return err != nil || lock.Type != unix.F_UNLCK
}
