package store

import (
	"errors"
	"maps"
	"slices"

	"github.com/uringmq/uringmq/index"
	"github.com/uringmq/uringmq/internal/storage/runfile"
	"github.com/uringmq/uringmq/internal/storage/wait"
	"github.com/uringmq/uringmq/segment"
)

// keyIndex is the derived structure that finds records by key.
type keyIndex struct {
	*core
	damage    *damageTracker
	index     *index.Index
	rebuildMu wait.SlowLock
}

func newKeyIndex(c *core, damage *damageTracker, wake wait.Signal) *keyIndex {
	id := c.log.StoreID()
	seed := be.Uint64(id[:]) ^ uint64(c.log.Secrets().Seed)
	return &keyIndex{core: c, damage: damage, index: index.New(c.disk, c.dir, seed, c.options.IndexRunKeys, wake)}
}

func (*keyIndex) kinds() []segment.Kind { return []segment.Kind{kindTimer, kindHalf} }

func (k *keyIndex) apply(f *frame) error {
	k.index.Add(f.Topic(), &f.Labels, locationOf(f), f.StoreTime)
	return nil
}

func (k *keyIndex) applyMessages(messages []frame) {
	for i := range messages {
		f := &messages[i]
		k.index.Add(f.Topic(), &f.Labels, locationOf(f), f.StoreTime)
	}
}

func locationOf(f *frame) index.Location {
	return index.Location{LogOffset: f.record.LogOffset(), Size: len(f.Payload())}
}

// dropTopic leaves the keys to expire. No query can ask for them, since a topic's id is never used again.
func (*keyIndex) dropTopic(*Topic) {}

func (k *keyIndex) checkpoint(c *checkpoint) func() error {
	captured := k.index.Capture(c.Offset, c.last)
	return func() (err error) {
		c.Index, err = k.index.State(captured)
		return err
	}
}

func (k *keyIndex) restore(c *checkpoint) { k.index.Restore(c.Index) }

func (k *keyIndex) backlog() backlog { return backlogOf(k.index.Behind(), k.index.Overloaded()) }

func (k *keyIndex) flush(bool) (bool, error) { return false, k.index.Flush() }

func (*keyIndex) afterCheckpoint(func() bool) error { return nil }

func (k *keyIndex) trim(logStart int64, hurry func() bool) (bool, error) {
	return false, k.index.Trim(logStart, hurry)
}

func (k *keyIndex) reconcile() (func() error, error) {
	missing, err := k.index.RemoveUnknown()
	return func() (err error) {
		for _, firstOffset := range slices.Sorted(maps.Keys(missing)) {
			if err := k.rebuild(firstOffset); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func (k *keyIndex) verify(map[uint32]bool) (damage []segment.Damage, err error) {
	for _, f := range k.index.Files() {
		if f.LastOffset < k.log.Start() {
			continue
		}
		err := k.index.Check(f)
		if damaged, ok := errors.AsType[*runfile.DamagedError](err); ok {
			damage = append(damage, segment.Damage{File: damaged.Path, Length: int64(f.Size())})
		} else if err != nil {
			return nil, err
		}
	}
	return damage, nil
}

// read repeats a read of the index until it has rebuilt every damaged file in its way.
func (k *keyIndex) read(read func() error) error {
	return runfile.Retry(read, func(damaged *runfile.DamagedError) error { return k.rebuild(damaged.FirstOffset) })
}

// rebuild makes one run's file again, unless the run has expired or another query has rebuilt it.
func (k *keyIndex) rebuild(firstOffset int64) error {
	k.rebuildMu.Lock()
	defer k.rebuildMu.Unlock()
	runs := k.index.Files()
	i := slices.IndexFunc(runs, func(f index.FileState) bool { return f.FirstOffset == firstOffset })
	if i < 0 || runs[i].LastOffset < k.log.Start() {
		return nil
	}
	err := k.index.Check(runs[i])
	damaged, ok := errors.AsType[*runfile.DamagedError](err)
	if !ok {
		return err
	}
	k.logger.Warn("rebuilding a damaged index file from the log", "file", damaged.Path)
	return k.index.Rebuild(runs[i], func(add index.AddFunc) error {
		return scanRecords(k.core, k.damage, damaged.FirstOffset, damaged.LastOffset, func(f *frame) error {
			add(f.Topic(), &f.Labels, locationOf(f), f.StoreTime)
			return nil
		})
	})
}
