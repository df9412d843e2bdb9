package offsets

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// redirectPrefix starts the keys "redirect/<topic>/<queue id>/<group>/<member>". They go with
	// no topic, so that they outlive its deletion. A value is "<topic id> <offset>".
	redirectPrefix = store.RedirectKeyPrefix
	// nowhere is the offset of a redirect that applies only to later topics of the name.
	nowhere = -1
	// redirectCost is the memory of a redirect, with its copy in the store, without its names.
	redirectCost = 448
	// maxOrphanBytes bounds the redirects that outlive their topics, beyond those of the last deletion.
	maxOrphanBytes = 32 << 20
)

// A redirectKey has a member only for a broadcast group, whose members each keep their own offset.
type redirectKey struct {
	topic         string
	queue         int
	group, member string
}

func keyOf(group, member string, q *store.Queue) redirectKey {
	return redirectKey{q.Topic().Name(), q.ID(), group, member}
}

func (k redirectKey) String() string {
	return redirectPrefix + strings.Join([]string{k.topic, strconv.Itoa(k.queue), k.group, k.member}, "/")
}

func (k redirectKey) cost() int64 {
	return int64(redirectCost + 2*(len(k.topic)+len(k.group)+len(k.member)))
}

func (k redirectKey) compare(other redirectKey) int {
	return cmp.Or(cmp.Compare(k.topic, other.topic), cmp.Compare(k.queue, other.queue), cmp.Compare(k.group, other.group), cmp.Compare(k.member, other.member))
}

// A redirect moves a live consumer: after a reset, or off an offset from another history
// of its queue. The consumer goes on committing from where it was, so commits are ignored.
// Its next pull is told where to go, and the redirect ends with the pull after that:
// Java 4 and Go clients commit for 10 s between the two.
type redirect struct {
	redirectKey
	topicID uint32
	offset  int64
	// serial orders the redirects by when they were last needed. Those from before the start have none.
	serial int64

	told bool
	// toldAt is where the consumer was. Another pull from there has not heard.
	toldAt int64
	// ended is for a slave, which cannot take a redirect out of the log.
	ended bool
}

// target is the start of a topic that has replaced the redirect's own.
func (r *redirect) target(q *store.Queue) int64 {
	if q.Topic().ID() != r.topicID {
		return 0
	}
	return r.offset
}

// redirects has indexes, so that no change of a topic or a group looks at those of another.
type redirects struct {
	memory  *quota.Quota
	changes *store.StateBuffer
	onSlave bool

	byKey            map[redirectKey]*redirect
	byTopic, byGroup *btree.BTreeG[*redirect]
	// orphans are those whose topic may be gone, or whose member has yet to come to its successor. The oldest is first.
	orphans     *btree.BTreeG[*redirect]
	orphanBytes int64
	// made lets a connection skip Admit until there is another redirect.
	made atomic.Int64
}

func (all *redirects) init(memory *quota.Quota, changes *store.StateBuffer, onSlave bool) {
	orderedBy := func(compare func(a, b *redirect) int) *btree.BTreeG[*redirect] {
		less := func(a, b *redirect) bool { return cmp.Or(compare(a, b), a.compare(b.redirectKey)) < 0 }
		return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
	}
	all.memory, all.changes, all.onSlave, all.byKey = memory, changes, onSlave, map[redirectKey]*redirect{}
	all.byTopic = orderedBy(func(a, b *redirect) int { return cmp.Compare(a.topic, b.topic) })
	all.byGroup = orderedBy(func(a, b *redirect) int { return cmp.Compare(a.group, b.group) })
	all.orphans = orderedBy(func(a, b *redirect) int {
		return cmp.Or(cmp.Compare(a.serial, b.serial), cmp.Compare(a.topicID, b.topicID))
	})
}

// find returns the redirect that applies to a consumer now, or nil.
func (all *redirects) find(group, member string, q *store.Queue) *redirect {
	if len(all.byKey) == 0 {
		return nil
	}
	if r := all.byKey[keyOf(group, member, q)]; r != nil && !r.ended && r.target(q) != nowhere {
		return r
	}
	return nil
}

func (all *redirects) ofTopic(name string) []*redirect {
	return collect(all.byTopic, redirectKey{topic: name}, func(r *redirect) bool { return r.topic == name })
}

func (all *redirects) ofGroup(name string) []*redirect {
	return collect(all.byGroup, redirectKey{group: name}, func(r *redirect) bool { return r.group == name })
}

func collect(index *btree.BTreeG[*redirect], from redirectKey, while func(*redirect) bool) (found []*redirect) {
	index.Ascend(&redirect{redirectKey: from}, func(r *redirect) bool {
		wanted := while(r)
		if wanted {
			found = append(found, r)
		}
		return wanted
	})
	return found
}

func (all *redirects) put(k redirectKey, topicID uint32, offset int64) *redirect {
	r := &redirect{redirectKey: k, topicID: topicID, offset: offset, serial: all.made.Add(1)}
	all.insert(r)
	all.changes.Add(nil, store.Change{Key: k.String(), Value: fmt.Sprint(topicID, " ", offset)})
	return r
}

func (all *redirects) end(r *redirect) {
	if all.onSlave {
		r.ended = true
		return
	}
	all.remove(r.redirectKey)
	all.changes.Add(nil, store.Change{Key: r.String(), Delete: true})
}

func (all *redirects) insert(r *redirect) {
	all.remove(r.redirectKey)
	all.memory.Add(r.cost())
	all.byKey[r.redirectKey] = r
	all.byTopic.Set(r)
	all.byGroup.Set(r)
}

func (all *redirects) remove(k redirectKey) {
	if r := all.byKey[k]; r != nil {
		all.memory.Add(-r.cost())
		delete(all.byKey, k)
		all.byTopic.Delete(r)
		all.byGroup.Delete(r)
		all.adopt(r)
	}
}

// load takes in a change of the log's. A redirect that stays the same keeps its progress.
func (all *redirects) load(change store.Change) error {
	parts := append(strings.SplitN(strings.TrimPrefix(change.Key, redirectPrefix), "/", 4), "", "", "")
	r := &redirect{redirectKey: redirectKey{topic: parts[0], group: parts[2], member: parts[3]}}
	_, err := fmt.Sscan(parts[1], &r.queue)
	if err == nil && !change.Delete {
		_, err = fmt.Sscan(change.Value, &r.topicID, &r.offset)
	}
	switch old := all.byKey[r.redirectKey]; {
	case err != nil:
		return fmt.Errorf("the state %q: %w", change.Key, err)
	case change.Delete:
		all.remove(r.redirectKey)
	case old == nil || old.topicID != r.topicID || old.offset != r.offset:
		all.insert(r)
		all.orphan(r, false)
	}
	return nil
}

// orphan lets a redirect be evicted. One that is needed anew becomes the last to go.
func (all *redirects) orphan(r *redirect, isNeeded bool) {
	all.adopt(r)
	if isNeeded {
		r.serial = all.made.Load()
	}
	all.orphans.Set(r)
	all.orphanBytes += r.cost()
}

// adopt undoes orphan.
func (all *redirects) adopt(r *redirect) {
	if _, was := all.orphans.Delete(r); was {
		all.orphanBytes -= r.cost()
	}
}

// evictOrphans makes room, if they have more than their share, at the cost of the older half.
func (all *redirects) evictOrphans(s *store.Store) {
	limit := min(maxOrphanBytes, all.memory.Limit()/8)
	if all.orphanBytes <= limit {
		return
	}
	for all.orphanBytes > limit/2 {
		r, _ := all.orphans.Min()
		if topic, err := s.Topic(r.topic); err == nil && (r.member == "" || topic.ID() == r.topicID) {
			all.adopt(r) // The topic has been made again, or its deletion has failed.
		} else {
			all.end(r)
		}
	}
}
