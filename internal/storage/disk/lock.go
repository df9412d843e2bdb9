package disk

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lockTimeout = time.Second
	lockRetry   = 10 * time.Millisecond
)

// Byte-range locks are taken on these bytes. They are beyond the end of any file, because SMB rejects I/O in a locked range.
const (
	writerByte = 1<<62 + iota
	pinByte
)

func (f *osFile) Lock() error {
	var mount unix.Statfs_t
	if err := call("fstatfs", f.Name(), func() error { return unix.Fstatfs(f.fd, &mount) }); err != nil {
		return err
	}
	return f.lockOn(uint32(mount.Type))
}

func (f *osFile) lockOn(fileSystem uint32) error {
	try := f.tryFlock
	if f.writable && emulatesFlock(fileSystem) {
		try = func() error { return f.tryLockByte(unix.F_WRLCK, writerByte) }
	}
	for waited := time.Duration(0); waited < lockTimeout; waited += lockRetry {
		// POSIX lets fcntl report a conflict with either error.
		if err := try(); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return err
		}
		time.Sleep(lockRetry)
	}
	return &fs.PathError{Op: "lock", Path: f.Name(), Err: ErrLocked}
}

// emulatesFlock is true where flock is a byte-range lock of the whole file, which would conflict with a pin.
func emulatesFlock(fileSystem uint32) bool {
	switch fileSystem {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC:
		return true
	}
	return false
}

func (f *osFile) tryFlock() error {
	return call("flock", f.Name(), func() error { return unix.Flock(f.fd, unix.LOCK_EX|unix.LOCK_NB) })
}

// tryLockByte takes a lock that belongs to the open file, as flock's does.
func (f *osFile) tryLockByte(kind int16, offset int64) error {
	return call("fcntl", f.Name(), func() error {
		return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
	})
}
