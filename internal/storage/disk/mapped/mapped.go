// Package mapped shares a bounded number of file mappings among readers, and
// turns the faults that a mapping can raise into errors.
package mapped

import (
	"container/list"
	"errors"
	"runtime/debug"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// ErrFault means that a mapped file was cut short or could not be read.
var ErrFault = errors.New("a mapped file could not be read")

// Guard runs read, and returns ErrFault where the process would die of SIGBUS.
func Guard(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(r)
		}
	}()
	read()
	return nil
}

// A Cache keeps the most recently used mappings. They hold no descriptors.
type Cache struct {
	fs    disk.FS
	limit int

	mu     wait.SlowLock
	byPath map[string]*File
	recent list.List // of *File, newest first
}

// A File is a mapping that stays valid until it is released.
type File struct {
	disk.Region
	cache *Cache
	path  string
	users int
	entry *list.Element // in recent, or nil once evicted
}

// NewCache returns a cache of up to limit mappings, beside those in use.
func NewCache(fs disk.FS, limit int) *Cache {
	return &Cache{fs: fs, limit: limit, byPath: map[string]*File{}}
}

// Acquire maps the first length bytes of path, which may be more than it has so far.
func (c *Cache) Acquire(path string, length int) (*File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.byPath[path]; f != nil {
		f.users++
		c.recent.MoveToFront(f.entry)
		return f, nil
	}
	f := &File{cache: c, path: path, users: 1}
	err := disk.With(c.fs, path, 0, func(file disk.File) (err error) {
		f.Region, err = file.Map(length)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.byPath[path], f.entry = f, c.recent.PushFront(f)
	if c.recent.Len() > c.limit {
		c.evict(c.recent.Back().Value.(*File))
	}
	return f, nil
}

// Release ends one use of the mapping.
func (f *File) Release() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.users--
	f.unmapIfUnused()
}

// Forget drops the mapping of a file that was renamed, replaced or removed.
func (c *Cache) Forget(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.byPath[path]; f != nil {
		c.evict(f)
	}
}

// Close drops all the mappings. Those in use last until they are released.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.byPath {
		c.evict(f)
	}
}

func (c *Cache) evict(f *File) {
	c.recent.Remove(f.entry)
	delete(c.byPath, f.path)
	f.entry = nil
	f.unmapIfUnused()
}

func (f *File) unmapIfUnused() {
	if f.users == 0 && f.entry == nil {
		_ = f.Close() // it fails only for a range that is not mapped
	}
}
