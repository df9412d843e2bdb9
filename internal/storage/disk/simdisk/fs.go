package simdisk

import (
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

func components(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

// find returns the inode at path, or nil.
func (p *Process) find(path string) *inode {
	n := p.device.root
	for _, name := range components(path) {
		if n = n.entries[name]; n == nil {
			return nil
		}
	}
	return n
}

// on is do for a call that needs path to exist.
func (p *Process) on(op, path string, effect func(fate, *inode) error) error {
	return p.do(Call{op, path}, func(f fate) error {
		if n := p.find(path); n != nil {
			return effect(f, n)
		}
		return syscall.ENOENT
	})
}

// Open implements disk.FS.
func (p *Process) Open(path string, mode disk.OpenMode) (disk.File, error) {
	opened := &file{process: p, path: path, mode: mode}
	err := p.do(Call{"open", path}, func(f fate) error {
		dir := p.find(filepath.Dir(path))
		opened.node = p.find(path)
		switch create := mode&disk.Create != 0; {
		case dir == nil || opened.node == nil && !create:
			return syscall.ENOENT
		case !create || !f.happens():
		case opened.node != nil:
			opened.node.resize(0)
		case f.full:
			return syscall.ENOSPC
		default:
			opened.node = newFile()
			dir.change(change{to: filepath.Base(path), node: opened.node})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// List implements disk.FS.
func (p *Process) List(dir string) (names []string, err error) {
	err = p.on("list", dir, func(f fate, n *inode) error {
		if f.err == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return nil
	})
	return names, err
}

// MkdirAll implements disk.FS.
func (p *Process) MkdirAll(dir string) error {
	return p.do(Call{"mkdir", dir}, func(f fate) error {
		n := p.device.root
		for _, name := range components(dir) {
			if n.entries[name] == nil {
				if f.full || !f.happens() {
					return syscall.ENOSPC
				}
				n.change(change{to: name, node: newDirectory()})
			}
			n = n.entries[name]
		}
		return nil
	})
}

// Rename implements disk.FS, within one directory.
func (p *Process) Rename(from, to string) error {
	return p.on("rename", from, func(f fate, n *inode) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		if f.happens() {
			p.find(filepath.Dir(from)).change(change{filepath.Base(from), filepath.Base(to), n})
		}
		return nil
	})
}

// RemoveAll implements disk.FS.
func (p *Process) RemoveAll(path string) error {
	var remove func(f fate, dir *inode, name string) bool
	remove = func(f fate, dir *inode, name string) bool {
		n := dir.entries[name]
		for _, child := range slices.Sorted(maps.Keys(n.entries)) {
			if !remove(f, n, child) {
				return false
			}
		}
		if !f.happens() {
			return false
		}
		dir.change(change{from: name, node: n})
		return true
	}
	return p.do(Call{"remove", path}, func(f fate) error {
		if p.find(path) != nil {
			remove(f, p.find(filepath.Dir(path)), filepath.Base(path))
		}
		return nil
	})
}

// SyncDir implements disk.FS.
func (p *Process) SyncDir(dir string) error {
	return p.on("syncdir", dir, func(f fate, n *inode) error {
		if f.happens() {
			n.sync()
		}
		return nil
	})
}

// SyncAll implements disk.FS.
func (p *Process) SyncAll(dir string) error {
	return p.on("syncfs", dir, func(f fate, _ *inode) error {
		if f.happens() {
			p.device.root.syncTree()
		}
		return nil
	})
}

// Lock implements disk.FS. Only one process is ever alive.
func (p *Process) Lock(path string) (io.Closer, error) { return p.Open(path, 0) }

// NewDriver implements disk.FS.
func (p *Process) NewDriver(int) (disk.Driver, error) { return &driver{process: p}, nil }

type file struct {
	process *Process
	node    *inode
	path    string
	mode    disk.OpenMode
}

func (f *file) do(op string, effect func(fate) error) error {
	return f.process.do(Call{op, f.path}, effect)
}

func nothing(fate) error { return nil }

func (f *file) Name() string { return f.path }
func (*file) Close() error   { return nil }
func (f *file) Lock() error  { return f.do("lock", nothing) }

func (f *file) WriteOut(int64, int64) error { return f.do("writeout", nothing) }

func (f *file) Size() (size int64, err error) {
	err = f.do("stat", func(fate) error {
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
	err = f.do("read", func(fate) error {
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
	return f.do("write", func(fate fate) error {
		switch err := f.checkAligned(b, offset); {
		case err != nil:
			return err
		case f.mode&(disk.Writable|disk.Create) == 0:
			return syscall.EBADF
		case fate.full && int(offset)+len(b) > len(f.node.data):
			return syscall.ENOSPC
		}
		if f.node.write(b, int(offset), fate.happens); durable && fate.err == nil {
			f.node.syncRange(int(offset), len(b))
		}
		return nil
	})
}

func (f *file) Sync() error {
	return f.do("sync", func(fate fate) error {
		if errors.Is(fate.err, syscall.EIO) || errors.Is(fate.err, syscall.ENOSPC) {
			f.process.device.counts.FailedSyncs++
			f.node.forget(fate.Rand)
		} else if fate.happens() {
			f.node.sync()
		}
		return nil
	})
}

func (f *file) Allocate(size int64) error { return f.resize("allocate", size) }
func (f *file) Truncate(size int64) error { return f.resize("truncate", size) }

func (f *file) resize(op string, size int64) error {
	return f.do(op, func(fate fate) error {
		if fate.full && op != "truncate" && int(size) > len(f.node.data) { // a hole takes no room
			return syscall.ENOSPC
		}
		if fate.happens() {
			f.node.resize(int(size))
		}
		return nil
	})
}

func (f *file) DropCache() error {
	return f.do("fadvise", func(fate fate) error {
		if fate.happens() {
			f.node.dropCache()
		}
		return nil
	})
}

func (f *file) Map(length int) (disk.Region, error) {
	r := &region{file: f}
	err := f.do("mmap", func(fate) error {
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

func (*region) Resident(int, int) bool { return false }

func (r *region) Prefault(offset, length int) error {
	return r.file.do("prefault", func(fate) error {
		if offset+length > len(r.file.node.data) {
			return syscall.EFAULT
		}
		return nil
	})
}
