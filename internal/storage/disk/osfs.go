package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/uring"
)

// osFS is the real file system under one backend.
type osFS struct{ backend Backend }

func (o osFS) Open(path string, mode OpenMode) (File, error) { return o.open(path, mode) }

func (o osFS) open(path string, mode OpenMode) (*osFile, error) {
	flags := unix.O_RDONLY | unix.O_CLOEXEC
	if mode&(Writable|Create) != 0 {
		flags |= unix.O_RDWR
	}
	if mode&Create != 0 {
		flags |= unix.O_CREAT | unix.O_TRUNC
	}
	if mode&Direct != 0 && o.backend != PageCache {
		flags |= unix.O_DIRECT
	}
	// os.OpenFile would spend five more system calls on finding that files cannot be polled.
	var fd int
	err := call("open", path, func() (err error) {
		fd, err = unix.Open(path, flags, 0o640)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &osFile{File: os.NewFile(uintptr(fd), path), fd: fd, writable: flags&unix.O_RDWR != 0, direct: flags&unix.O_DIRECT != 0}, nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (osFS) MkdirAll(dir string) error    { return os.MkdirAll(dir, 0o750) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) RemoveAll(path string) error  { return os.RemoveAll(path) }
func (o osFS) SyncDir(dir string) error   { return o.callOn(dir, "fsync", unix.Fsync) }
func (o osFS) SyncAll(dir string) error   { return o.callOn(dir, "syncfs", unix.Syncfs) }

func (o osFS) callOn(path, name string, syscall func(fd int) error) error {
	f, err := o.open(path, 0)
	if err != nil {
		return err
	}
	return errors.Join(call(name, path, func() error { return syscall(f.fd) }), f.Close())
}

func (o osFS) Lock(path string) (io.Closer, error) {
	f, err := o.open(path, 0)
	if err != nil {
		return nil, err
	}
	if err := f.Lock(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (o osFS) NewDriver(depth int) (Driver, error) {
	if o.backend != Uring || depth == syncDepth {
		return &syscallDriver{}, nil
	}
	ring, err := uring.New(depth)
	if err != nil {
		return nil, err
	}
	return &ringDriver{ring: ring, completions: make([]uring.Completion, depth)}, nil
}

// call repeats a system call that a signal interrupts, and names it in its error.
func call(name, path string, syscall func() error) error {
	for {
		switch err := syscall(); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: name, Path: path, Err: err}
		}
	}
}

type osFile struct {
	*os.File
	fd               int
	writable, direct bool
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *osFile) WriteOut(offset, length int64) error {
	err := call("sync_file_range", f.Name(), func() error {
		return unix.SyncFileRange(f.fd, offset, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return nil // some sandboxes lack the call, and Sync does all that is needed
	}
	return err
}

func (f *osFile) Allocate(size int64) error {
	// On ext4 an fallocate that is too large takes all free space before it fails, so the space is checked first.
	var file unix.Stat_t
	var space unix.Statfs_t
	if unix.Fstat(f.fd, &file) == nil && unix.Fstatfs(f.fd, &space) == nil && space.Blocks > 0 &&
		size-file.Blocks*512 > BlockBytes(&space, space.Bavail) {
		return &fs.PathError{Op: "fallocate", Path: f.Name(), Err: unix.ENOSPC}
	}
	err := call("fallocate", f.Name(), func() error { return unix.Fallocate(f.fd, 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.Truncate(size)
	}
	return err
}

func (f *osFile) DropCache() error {
	return call("fadvise", f.Name(), func() error { return unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED) })
}

func (f *osFile) Map(length int) (Region, error) {
	b, err := unix.Mmap(f.fd, 0, length, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return osRegion(b), nil
}

type osRegion []byte

func (r osRegion) Bytes() []byte { return r }
func (r osRegion) Close() error  { return unix.Munmap(r) }

func (r osRegion) pages(offset, length int) []byte {
	return r[offset&^(os.Getpagesize()-1) : offset+length]
}

func (r osRegion) Prefault(offset, length int) error {
	err := call("madvise", "mapping", func() error { return unix.Madvise(r.pages(offset, length), unix.MADV_POPULATE_READ) })
	if errors.Is(err, unix.EINVAL) {
		return nil // Before Linux 5.14 the pages come in as they are touched.
	}
	return err
}

func (r osRegion) ReadAhead(offset, length int) {
	// The kernel cuts each request down to the device's read-ahead size, which may be this small.
	const step = 128 << 10
	for end := offset + length; offset < end; offset += step {
		_ = unix.Madvise(r.pages(offset, min(step, end-offset)), unix.MADV_WILLNEED) // only a hint
	}
}

func (r osRegion) Resident(offset, length int) bool {
	b := r.pages(offset, length)
	pages := (len(b)-1)/os.Getpagesize() + 1
	present := slices.Grow(make([]byte, 0, HugePageSize/BlockSize), pages)[:pages] // the usual size stays on the stack
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(unsafe.Pointer(&present[0])))
	return errno == 0 && !slices.ContainsFunc(present, func(page byte) bool { return page&1 == 0 })
}

func (r osRegion) UseHugePages() {
	// Both are only hints. Without the second, a fault would read the next huge page too.
	if unix.Madvise(r, unix.MADV_HUGEPAGE) == nil {
		_ = unix.Madvise(r, unix.MADV_RANDOM)
	}
}
