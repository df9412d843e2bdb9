package store

import "maps"

// minSubmittedSweep spares a small submittedState its sweeps.
const minSubmittedSweep = 64

// submittedState has the changes of state that updates have submitted, at least until they are committed.
// The catalog's table shows a change only once it is applied, and does not say whether it is durable.
type submittedState struct {
	byKey map[stateKey]submittedChange
	// sweepAt is the size at which the committed changes are next dropped.
	sweepAt int
}

type stateKey struct {
	topic uint32
	key   string
}

type submittedChange struct {
	Change
	// end is the log offset at which its reservation ends.
	end int64
}

func (s *submittedState) add(t *Topic, change Change, end int64) {
	if s.byKey == nil {
		s.byKey = map[stateKey]submittedChange{}
	}
	s.byKey[stateKey{t.idOrZero(), change.Key}] = submittedChange{change, end}
}

// sweep runs only when the map has doubled, so its cost for each change is constant.
func (s *submittedState) sweep(isCommitted func(end int64) bool) {
	if len(s.byKey) >= s.sweepAt {
		maps.DeleteFunc(s.byKey, func(_ stateKey, c submittedChange) bool { return isCommitted(c.end) })
		s.sweepAt = 2*len(s.byKey) + minSubmittedSweep
	}
}

// latest returns a key as it will be once all updates are applied. A key that has no value counts as deleted. It needs the lock.
func (c *Catalog) latest(t *Topic, key string) submittedChange {
	if change, ok := c.submitted.byKey[stateKey{t.idOrZero(), key}]; ok {
		return change
	}
	value, ok := c.table.stateValue(t, key)
	return submittedChange{Change: Change{Key: key, Value: value, Delete: !ok}}
}
