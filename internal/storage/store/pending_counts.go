package store

// Pending counts the topic's timers and its undecided transactions.
func (t *Topic) Pending() (timers, halves int64) {
	return t.store.derived.timers.countOf(t.id), t.store.derived.halves.countOf(t.id)
}

func (t *timerTable) countOf(topic uint32) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byTopic[topic].Count
}

func (t *halfTable) countOf(topic uint32) int64 {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return int64(len(t.byTopic[topic]))
}
