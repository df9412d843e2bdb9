package store

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/wait"
)

// A StateBuffer gathers changes of state, the last for each key, until they can be submitted.
// So a table in memory can change at once, whatever the disk does.
type StateBuffer struct {
	catalog *Catalog

	mu       sync.Mutex
	buffered map[*Topic]map[string]Change

	// flushMu keeps the changes in the log in the order in which they were added.
	flushMu wait.SlowLock
	last    Receipt
}

// NewStateBuffer returns an empty buffer.
func (c *Catalog) NewStateBuffer() *StateBuffer {
	return &StateBuffer{catalog: c, buffered: map[*Topic]map[string]Change{}}
}

// Add takes a change to the state of a topic or, given nil, of none.
func (b *StateBuffer) Add(t *Topic, change Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffered[t] == nil {
		b.buffered[t] = map[string]Change{}
	}
	b.buffered[t][change.Key] = change
}

// Flush submits the changes, first those of no topic. The receipt covers every
// Add before the call. What fails stays in the buffer, unless its topic is deleted.
func (b *StateBuffer) Flush(ctx context.Context) (Receipt, error) {
	if err := b.flushMu.LockContext(ctx); err != nil {
		return Receipt{}, err
	}
	defer b.flushMu.Unlock()
	b.mu.Lock()
	taken := b.buffered
	b.buffered = map[*Topic]map[string]Change{}
	b.mu.Unlock()

	for _, t := range slices.SortedFunc(maps.Keys(taken), func(a, b *Topic) int { return int(a.idOrZero()) - int(b.idOrZero()) }) {
		receipt, err := b.catalog.ChangeState(ctx, t, slices.Collect(maps.Values(taken[t]))...)
		if err == nil {
			b.last = receipt
		} else if t == nil || t.Err() == nil {
			b.putBack(taken)
			return Receipt{}, err
		}
		delete(taken, t)
	}
	return b.last, nil
}

func (b *StateBuffer) putBack(taken map[*Topic]map[string]Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for t, changes := range taken {
		maps.Copy(changes, b.buffered[t])
		b.buffered[t] = changes
	}
}
