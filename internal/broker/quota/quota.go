// Package quota counts the memory of the state that outlasts a request, such as topics,
// offsets and group members. Each table adds an estimate for every entry, and
// asks before it takes an entry that it may refuse.
package quota

import (
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// A Priority is how many quarters of a quota may be in use once an entry is added.
// So entries of a lower priority always leave room for those of a higher one.
type Priority int64

// The priorities.
const (
	Low    Priority = 2
	Normal Priority = 3
	High   Priority = 4
)

// A Quota is a share of the process's memory. A nil Quota has no limit.
// Entries that are checked at the same moment can together pass the limit.
type Quota struct {
	what  string
	limit int64
	used  atomic.Int64
	// excess is how far the state that was loaded at the start is beyond Normal.
	excess int64
	// Reserved, if it is set before the first check, is memory that is promised and not yet added.
	Reserved func() int64
}

// New returns a quota for the state that what describes.
func New(what string, limit int64) *Quota { return &Quota{what: what, limit: limit} }

// Add counts bytes whether or not they fit or, if they are negative, gives them back.
func (q *Quota) Add(bytes int64) {
	if q != nil {
		q.used.Add(bytes)
	}
}

// Used includes what is reserved.
func (q *Quota) Used() int64 {
	switch {
	case q == nil:
		return 0
	case q.Reserved == nil:
		return q.used.Load()
	}
	return q.used.Load() + q.Reserved()
}

// Limit is the size of the share.
func (q *Quota) Limit() int64 {
	if q == nil {
		return math.MaxInt64
	}
	return q.limit
}

// Loaded keeps a quarter free for High, however much has been added so far, and
// reports whether that passes the limit. It must come before any concurrent use.
func (q *Quota) Loaded() (over bool) {
	q.excess = max(q.Used()-q.ceiling(Normal), 0)
	return q.excess > 0
}

func (q *Quota) ceiling(p Priority) int64 {
	if p == High {
		return q.limit + q.excess
	}
	return q.limit / 4 * int64(p)
}

// Fits reports whether there is room for more bytes. There always is for none.
func (q *Quota) Fits(bytes int64, p Priority) bool {
	return q == nil || bytes <= 0 || q.Used()+bytes <= q.ceiling(p)
}

// Check is Fits with an error that names the limit.
func (q *Quota) Check(bytes int64, p Priority) error {
	if q.Fits(bytes, p) {
		return nil
	}
	return fmt.Errorf("it needs %s, and %s take %s of the %s allowed", size(bytes), q.what, size(q.Used()), size(q.ceiling(p)))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
