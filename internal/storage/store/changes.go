package store

// maxChanges bounds what waits for TakeChanges.
const maxChanges = 1 << 16

// Changes are what the log has done to the topics and the state. A slave's tables follow them.
type Changes struct {
	// TooMany means that they were not kept: anything may have changed.
	TooMany bool
	// Topics were made, changed or deleted. State can come before its topic or its queue, so theirs must be read anew.
	Topics map[*Topic]bool
	// State has the last change of each key, by the topic that it goes with or by nil.
	State map[*Topic]map[string]Change

	count int
}

// TakeChanges returns those since its last call. They are kept only from its first call on.
func (s *Store) TakeChanges() Changes {
	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := Changes{TooMany: true}
	if c.changes != nil {
		taken = *c.changes
	}
	c.changes = &Changes{Topics: map[*Topic]bool{}, State: map[*Topic]map[string]Change{}}
	return taken
}

// admit reports whether another change is to be kept.
func (c *Changes) admit() bool {
	if c != nil && c.count >= maxChanges {
		*c = Changes{TooMany: true}
	}
	return c != nil && !c.TooMany
}

func (c *Changes) noteTopic(t *Topic) {
	if c.admit() && !c.Topics[t] {
		c.Topics[t] = true
		c.count++
	}
}

func (c *Changes) noteState(t *Topic, change Change) {
	if !c.admit() {
		return
	}
	if c.State[t] == nil {
		c.State[t] = map[string]Change{}
	}
	if _, known := c.State[t][change.Key]; !known {
		c.count++
	}
	c.State[t][change.Key] = change
}
