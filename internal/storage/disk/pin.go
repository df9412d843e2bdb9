package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A pin tells another process that a file must keep its contents, though it may lose
// its name. It is a read lock of fcntl's, which needs no right to write, ends with
// its holder, and covers a byte that File.Lock leaves free.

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
	if err = errors.Join(err, heldErr, namedErr); err == nil && !os.SameFile(held, named) {
		err = &fs.PathError{Op: "pin", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Pinned reports whether a file may be pinned. Ask once it has lost the name under which others would pin it.
func (d *Disk) Pinned(path string) bool {
	host, ok := d.FS.(osFS)
	if !ok {
		return false
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: pinByte, Len: 1}
	return host.callOn(path, "fcntl", func(fd int) error {
		if unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) != nil {
			lock.Type = unix.F_UNLCK // where there are no such locks, nobody has one
		}
		return nil
	}) != nil || lock.Type != unix.F_UNLCK
}
