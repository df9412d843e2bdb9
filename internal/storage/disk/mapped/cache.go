package mapped

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A Cache keeps mappings that were used recently. They hold no descriptors. A hit takes no lock.
type Cache struct {
	fs         disk.FS
	limit      int
	windowSize int
	created    time.Time
	byPath     sync.Map // of *File

	// mu is held for any change of byPath.
	mu  wait.SlowLock
	all list.List // of *File, the next to be evicted first
}

// NewCache returns a cache of up to limit mappings, beside those in use. Each is divided into windows of the given size.
// Windows of the size of a huge page are mapped as such, where the kernel can.
func NewCache(fs disk.FS, limit, windowSize int) *Cache {
	return &Cache{fs: fs, limit: limit, windowSize: windowSize, created: time.Now()}
}

// A File is a mapping that stays valid until it is released.
type File struct {
	disk.Region
	cache *Cache
	path  string
	entry *list.Element // in all

	// users counts the cache too, so it stays 0 once the file is unmapped.
	users atomic.Int32
	// used gives the file a second chance when its turn for eviction comes.
	used atomic.Bool
	// seen has for each window the tick at which it was last known to be in memory, or 0.
	seen []atomic.Uint32
}

// TryAcquire is Acquire that returns nil unless the file is mapped already. It never waits.
func (c *Cache) TryAcquire(path string) *File {
	f := c.find(path)
	if f == nil {
		return nil
	}
	for users := f.users.Load(); users > 0; users = f.users.Load() {
		if f.users.CompareAndSwap(users, users+1) {
			f.used.Store(true)
			return f
		}
	}
	return nil
}

func (c *Cache) find(path string) *File {
	found, _ := c.byPath.Load(path)
	f, _ := found.(*File)
	return f
}

// Acquire maps the first length bytes of path, which may be more than it has so far.
func (c *Cache) Acquire(path string, length int) (*File, error) {
	if f := c.TryAcquire(path); f != nil {
		return f, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.TryAcquire(path); f != nil {
		return f, nil
	}
	f := &File{cache: c, path: path, seen: make([]atomic.Uint32, length/c.windowSize+1)}
	err := disk.With(c.fs, path, 0, func(file disk.File) (err error) {
		f.Region, err = file.Map(length)
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.windowSize == disk.HugePageSize {
		f.UseHugePages()
	}
	if c.all.Len() >= c.limit {
		c.evict(c.victim())
	}
	f.users.Store(2)
	f.entry = c.all.PushBack(f)
	c.byPath.Store(path, f)
	return f, nil
}

// victim returns a file that has not been used since its last turn, or any after a whole round.
func (c *Cache) victim() *File {
	for range c.all.Len() {
		f := c.all.Front().Value.(*File)
		wasUsed := f.used.Swap(false)
		if !wasUsed {
			break
		}
		c.all.MoveToBack(f.entry)
	}
	return c.all.Front().Value.(*File)
}

// Retain adds a use to one that the caller has.
func (f *File) Retain() { f.users.Add(1) }

// Release ends one use of the mapping.
func (f *File) Release() {
	if f.users.Add(-1) == 0 {
		_ = f.Close() // it fails only for a range that is not mapped
	}
}

// Forget drops the mapping of a file that was renamed, replaced or removed.
func (c *Cache) Forget(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(path); f != nil {
		c.evict(f)
	}
}

// Close drops all the mappings. Those in use last until they are released.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.all.Len() > 0 {
		c.evict(c.all.Front().Value.(*File))
	}
}

func (c *Cache) evict(f *File) {
	c.all.Remove(f.entry)
	c.byPath.Delete(f.path)
	f.Release()
}
