package store

// maxChanges bounds what waits for TakeChanges.
const maxChanges = 1 << 16

// Changes are what the log has done to the topics and the state. A slave's tables follow them.
type Changes struct {
	// TooMany means that they were not kept: anything may have changed.
	TooMany bool
	// Topics were made, changed or deleted. State can come before its topic or its queue, so the state of these must be read anew.
	Topics map[*Topic]bool
	// State has the last change of each key, by the topic that it belongs to, or by nil.
	State map[*Topic]map[string]Change

	count int
}

// TakeChanges returns the changes since its last call. They are kept only from its first call on.
func (c *Catalog) TakeChanges() Changes {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := Changes{TooMany: true}
	if t.changes != nil {
		taken = *t.changes
	}
	t.changes = &Changes{Topics: map[*Topic]bool{}, State: map[*Topic]map[string]Change{}}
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
