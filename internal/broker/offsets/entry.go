package offsets

import "sync"

// An entry is one committed offset. A consumer commits with each of its fetches, and nearly all of those commits only
// move an unsaved offset on. So the table opens the entry to them, until anything else changes it or it is saved.
type entry struct {
	mu     sync.Mutex
	offset int64
	// limit is how far the offset may be moved on without the table's lock. It counts only while the entry is open.
	limit  int64
	isOpen bool
}

func (e *entry) get() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.offset
}

func (e *entry) open(limit int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.limit, e.isOpen = limit, true
}

// close returns the offset, which from now on changes only under the table's lock.
func (e *entry) close() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.isOpen = false
	return e.offset
}

// replace closes the entry too.
func (e *entry) replace(offset int64) (old int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	old, e.offset, e.isOpen = e.offset, offset, false
	return old
}

// advance reports false if the commit is for the table to decide.
func (e *entry) advance(offset int64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.isOpen || offset < e.offset || offset > e.limit {
		return false
	}
	e.offset = offset
	return true
}
