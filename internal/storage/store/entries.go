package store

import "github.com/uringmq/uringmq/queue"

// Entries returns up to count of the queue's entries from an offset on, which must be within its Bounds.
func (q *Queue) Entries(from int64, count int) (entries []queue.Entry, err error) {
	err = q.retry(func() error {
		entries = entries[:0]
		return q.entries.Scan(from, min(from+int64(count), q.Visible()), func(_ int64, e queue.Entry) bool {
			entries = append(entries, e)
			return true
		})
	})
	return entries, err
}
