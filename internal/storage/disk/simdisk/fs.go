package simdisk

import (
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
func (p *Process) on(op, path string, effect func(outcome, *inode) error) error {
	return p.do(Call{op, path}, func(o outcome) error {
		if n := p.find(path); n != nil {
			return effect(o, n)
		}
		return syscall.ENOENT
	})
}

// Open implements disk.FS.
func (p *Process) Open(path string, mode disk.OpenMode) (disk.File, error) {
	opened := &file{process: p, path: path, mode: mode}
	err := p.do(Call{"open", path}, func(o outcome) error {
		dir := p.find(filepath.Dir(path))
		opened.node = p.find(path)
		switch create := mode&disk.Create != 0; {
		case dir == nil || opened.node == nil && !create:
			return syscall.ENOENT
		case !create || !o.happens():
		case opened.node != nil:
			opened.node.resize(0)
		case o.full:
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
	err = p.on("list", dir, func(o outcome, n *inode) error {
		if o.err == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return nil
	})
	return names, err
}

// MkdirAll implements disk.FS.
func (p *Process) MkdirAll(dir string) error {
	return p.do(Call{"mkdir", dir}, func(o outcome) error {
		n := p.device.root
		for _, name := range components(dir) {
			if n.entries[name] == nil {
				if o.full || !o.happens() {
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
	return p.on("rename", from, func(o outcome, n *inode) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		if o.happens() {
			p.find(filepath.Dir(from)).change(change{filepath.Base(from), filepath.Base(to), n})
		}
		return nil
	})
}

// RemoveAll implements disk.FS.
func (p *Process) RemoveAll(path string) error {
	var remove func(o outcome, dir *inode, name string) bool
	remove = func(o outcome, dir *inode, name string) bool {
		n := dir.entries[name]
		for _, child := range slices.Sorted(maps.Keys(n.entries)) {
			if !remove(o, n, child) {
				return false
			}
		}
		if !o.happens() {
			return false
		}
		dir.change(change{from: name, node: n})
		return true
	}
	return p.do(Call{"remove", path}, func(o outcome) error {
		if p.find(path) != nil {
			remove(o, p.find(filepath.Dir(path)), filepath.Base(path))
		}
		return nil
	})
}

// SyncDir implements disk.FS.
func (p *Process) SyncDir(dir string) error {
	return p.on("syncdir", dir, func(o outcome, n *inode) error {
		if o.happens() {
			n.sync()
		}
		return nil
	})
}

// SyncAll implements disk.FS.
func (p *Process) SyncAll(dir string) error {
	return p.on("syncfs", dir, func(o outcome, _ *inode) error {
		if o.happens() {
			p.device.root.syncTree()
		}
		return nil
	})
}

// Lock implements disk.FS. Only one process is ever alive.
func (p *Process) Lock(path string) (io.Closer, error) { return p.Open(path, 0) }

// NewDriver implements disk.FS.
func (p *Process) NewDriver(int) (disk.Driver, error) { return &driver{process: p}, nil }
