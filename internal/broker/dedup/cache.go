package dedup

import "sync"

// cacheEntries is how many of its newest entries a cache is sure to keep.
const cacheEntries = 1 << 15

// A cache maps hashes to log offsets. When recent is full, it becomes older. The zero value is empty.
type cache struct {
	mu            sync.Mutex
	recent, older map[uint64]int64
}

// get returns 0 for a hash that it does not have.
func (c *cache) get(hash uint64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(c.recent[hash], c.older[hash])
}

// raise keeps the higher of the old offset and the new.
func (c *cache) raise(hash uint64, logOffset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	logOffset = max(logOffset, c.recent[hash], c.older[hash])
	if c.recent == nil || len(c.recent) >= cacheEntries {
		c.recent, c.older = map[uint64]int64{}, c.recent
	}
	c.recent[hash] = logOffset
}
