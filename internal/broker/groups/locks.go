package groups

import (
	"container/list"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// LockLease is RocketMQ's. Clients renew a lock every 20 s, and trust it for 30.
	LockLease = 60 * time.Second
	// maxLocks bounds the pairs of group and queue that are locked.
	maxLocks = 1 << 19
	// lockPrefix starts a topic's keys "lock/<group>/<queue id>", whose values are client ids.
	lockPrefix = "lock/"
	// lockCost is the memory of a lock, with its copy in the store, without its names. A group's first lock takes groupCost more.
	lockCost      = 384
	firstLockCost = 640
)

type lock struct {
	clientID string
	until    time.Time
	// confirmed says that the log has its holder.
	confirmed bool
	// renewal is its element of the table's list.
	renewal *list.Element
}

type lockKey struct {
	group string
	queue *store.Queue
}

func lockSize(group, clientID string) int64 { return int64(lockCost + 2*(len(group)+len(clientID))) }

// A LockTable gives each queue to one client of a group at a time, for ordered consumption.
//
// A lock belongs to a client id and not to a connection: a client that has lost its connection goes on consuming
// for as long as it trusts its lock. It does so while the broker restarts too, so each lock's holder is kept in the log.
// Changes are in memory at once, and in the log after Save.
type LockTable struct {
	// changes is nil on a slave.
	changes *store.StateBuffer
	memory  *quota.Quota

	mu     sync.Mutex
	groups map[string]map[*store.Queue]lock
	// renewals has the locks' keys, the next to run out first.
	renewals list.List
}

// LoadLocks gives each lock in the log a whole lease, since renewals are not stored.
func LoadLocks(s *store.Store, now time.Time, memory *quota.Quota) *LockTable {
	t := &LockTable{memory: memory, groups: map[string]map[*store.Queue]lock{}}
	for _, topic := range s.Topics() {
		for key, clientID := range s.Catalog().State(topic) {
			rest, isLock := strings.CutPrefix(key, lockPrefix)
			group, queueID, _ := strings.Cut(rest, "/")
			if id, err := strconv.Atoi(queueID); isLock && err == nil && id < len(topic.Queues()) {
				t.put(group, topic.Queues()[id], clientID, now)
			}
		}
	}
	if !s.Options().Follows {
		t.changes = s.Catalog().NewStateBuffer()
	}
	return t
}

// Save submits the changes to the log. The receipt covers every Lock before the call.
func (t *LockTable) Save(ctx context.Context) (store.Receipt, error) {
	if t.changes == nil {
		return store.Receipt{}, nil
	}
	return t.changes.Flush(ctx)
}

func (t *LockTable) record(group string, q *store.Queue, clientID string) {
	if t.changes != nil {
		t.changes.Add(q.Topic(), store.Change{Key: lockPrefix + group + "/" + strconv.Itoa(q.ID()), Value: clientID, Delete: clientID == ""})
	}
}

// Lock takes or renews a lock. It reports whether the client has it, and fails if there is no room for it.
func (t *LockTable) Lock(group string, q *store.Queue, clientID string, now time.Time, p quota.Priority) (granted bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held, known := t.groups[group][q]
	switch {
	case known && held.clientID != clientID && now.Before(held.until):
		return false, nil
	case known:
		err = t.memory.Check(lockSize(group, clientID)-lockSize(group, held.clientID), p)
	case t.renewals.Len() >= maxLocks:
		err = fmt.Errorf("the broker holds %d locks, which is the limit", maxLocks)
	default:
		err = t.memory.Check(lockSize(group, clientID), p)
	}
	if err != nil {
		return false, err
	}
	t.put(group, q, clientID, now)
	return true, nil
}

func (t *LockTable) put(group string, q *store.Queue, clientID string, now time.Time) {
	if t.groups[group] == nil {
		t.groups[group] = map[*store.Queue]lock{}
		t.memory.Add(firstLockCost)
	}
	held, known := t.groups[group][q]
	if known {
		t.renewals.MoveToBack(held.renewal)
		t.memory.Add(-lockSize(group, held.clientID))
	} else {
		held.renewal = t.renewals.PushBack(lockKey{group, q})
	}
	t.memory.Add(lockSize(group, clientID))
	t.groups[group][q] = lock{clientID, now.Add(LockLease), held.confirmed && held.clientID == clientID, held.renewal}
	if held.clientID != clientID {
		t.record(group, q, clientID)
	}
}

// IsConfirmed reports whether a lock would outlast a crash.
func (t *LockTable) IsConfirmed(group string, q *store.Queue) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.groups[group][q].confirmed
}

// Confirm follows the acknowledgement of a Save that came after the client took these locks.
func (t *LockTable) Confirm(group string, queues []*store.Queue, clientID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range queues {
		if held := t.groups[group][q]; held.clientID == clientID {
			held.confirmed = true
			t.groups[group][q] = held
		}
	}
}

// Unlock frees a lock, if it is the client's.
func (t *LockTable) Unlock(group string, q *store.Queue, clientID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held, known := t.groups[group][q]; known && held.clientID == clientID {
		t.remove(group, q)
	}
}

func (t *LockTable) remove(group string, q *store.Queue) {
	t.record(group, q, "")
	held := t.groups[group][q]
	t.renewals.Remove(held.renewal)
	t.memory.Add(-lockSize(group, held.clientID))
	delete(t.groups[group], q)
	if len(t.groups[group]) == 0 {
		delete(t.groups, group)
		t.memory.Add(-firstLockCost)
	}
}

// HoldsAny reports whether a group has a live lock, which marks it as consuming in order.
func (t *LockTable) HoldsAny(group string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, held := range t.groups[group] {
		if now.Before(held.until) {
			return true
		}
	}
	return false
}

// Expire frees the memory of the locks that have run out.
func (t *LockTable) Expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.renewals.Len() > 0 {
		k := t.renewals.Front().Value.(lockKey)
		if now.Before(t.groups[k.group][k.queue].until) {
			return
		}
		t.remove(k.group, k.queue)
	}
}
