package simdisk

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// A file is an open disk.File.
type file struct {
	process *Process
	node    *inode
	path    string
	mode    disk.OpenMode
}

func (f *file) do(op string, effect func(outcome) error) error {
	return f.process.do(Call{op, f.path}, effect)
}

func nothing(outcome) error { return nil }

func (f *file) Name() string { return f.path }
func (*file) Close() error   { return nil }
func (f *file) Lock() error  { return f.do("lock", nothing) }

func (f *file) WriteOut(int64, int64) error { return f.do("writeout", nothing) }

func (f *file) Size() (size int64, err error) {
	err = f.do("stat", func(outcome) error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *file) checkAligned(b []byte, offset int64) error {
	if f.mode&disk.Direct != 0 && (offset%sectorSize != 0 || len(b)%sectorSize != 0) {
		return syscall.EINVAL
	}
	return nil
}

func (f *file) read(b []byte, offset int64) (n int, err error) {
	err = f.do("read", func(outcome) error {
		n = copy(b, f.node.data[min(int(offset), len(f.node.data)):])
		return f.checkAligned(b, offset)
	})
	return n, err
}

func (f *file) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.read(b, offset)
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(b []byte, offset int64) (int, error) {
	if err := f.write(b, offset, false); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (f *file) write(b []byte, offset int64, durable bool) error {
	device := f.process.device
	w := device.beginWrite(f.node, span{int(offset), int(offset) + len(b)}, f.mode&disk.Direct != 0)
	defer device.endWrite(f.node, w)
	return f.process.doAt(Call{"write", f.path}, offset, func(o outcome) error {
		switch err := f.checkAligned(b, offset); {
		case err != nil:
			return err
		case f.mode&(disk.Writable|disk.Create) == 0:
			return syscall.EBADF
		case o.full && int(offset)+len(b) > len(f.node.data):
			return syscall.ENOSPC
		}
		f.node.write(b, int(offset), func(at int) bool { return o.happens() && !w.isUndoneAt(at) })
		if durable && o.err == nil {
			f.node.syncRange(int(offset), len(b))
		}
		return nil
	})
}

func (f *file) Sync() error {
	return f.do("sync", func(o outcome) error {
		if errors.Is(o.err, syscall.EIO) || errors.Is(o.err, syscall.ENOSPC) {
			f.process.device.counts.FailedSyncs++
			f.node.forget(o.Rand)
		} else if o.happens() {
			f.node.sync()
		}
		return nil
	})
}

func (f *file) Allocate(size int64) error { return f.resize("allocate", size) }
func (f *file) Truncate(size int64) error { return f.resize("truncate", size) }

func (f *file) resize(op string, size int64) error {
	return f.do(op, func(o outcome) error {
		if o.full && op != "truncate" && int(size) > len(f.node.data) { // a hole takes no room
			return syscall.ENOSPC
		}
		if o.happens() {
			f.node.resize(int(size))
		}
		return nil
	})
}

func (f *file) DropCache() error {
	return f.do("fadvise", func(o outcome) error {
		if o.happens() {
			f.node.dropCache()
		}
		return nil
	})
}

func (f *file) Map(length int) (disk.Region, error) {
	r := &region{file: f}
	err := f.do("mmap", func(outcome) error {
		f.node.data = slices.Grow(f.node.data, max(0, length-len(f.node.data)))
		r.bytes = f.node.data[:length]
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

type region struct {
	file  *file
	bytes []byte
}

func (r *region) Bytes() []byte    { return r.bytes }
func (*region) Close() error       { return nil }
func (*region) ReadAhead(int, int) {}
func (*region) UseHugePages()      {}

func (*region) Resident(int, int) bool { return false }

func (r *region) Prefault(offset, length int) error {
	return r.file.do("prefault", func(outcome) error {
		if offset+length > len(r.file.node.data) {
			return syscall.EFAULT
		}
		return nil
	})
}
